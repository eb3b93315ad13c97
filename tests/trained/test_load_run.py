"""`disweep.load_run` and `disweep encode`, on made-up images."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from doc_examples import DOCS, run_examples
from PIL import Image

import disweep
from disweep.cli import main
from disweep.datasets.catalog import open_dataset
from disweep.results import records

pytestmark = pytest.mark.filterwarnings("ignore::disweep.ScoreWarning")

CHECKOUT = Path(__file__).parents[2]
FACTORS = np.indices((3, 4, 5)).reshape(3, -1).T
IMAGES = np.random.default_rng(0).integers(256, size=(60, 24, 20, 3), dtype=np.uint8) // 4
for image, (colour, y, x) in zip(IMAGES, FACTORS, strict=True):
    image[4 * y : 4 * y + 8, 3 * x : 3 * x + 8, colour] = 255


def train_on_npz(folder, *overrides):
    np.savez(folder / "mine.npz", images=IMAGES, factors=FACTORS, factor_names=["colour", "y", "x"])
    words = tiny.words(folder / "out", "dataset=npz", f"dataset.path={folder}/mine.npz", *overrides)
    assert main([word for word in words if "factor_sizes" not in word]) == 0
    return tiny.only_folder(folder / "out")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return train_on_npz(tmp_path_factory.mktemp("trained"), "latents=3")


@pytest.fixture(scope="module")
def codes(trained):
    """The means and log-variances of the images, as training renders them."""
    data = open_dataset("npz", path=trained.parents[3] / "mine.npz", size=16)
    images = data.renderer(torch.device("cpu"))(torch.from_numpy(np.array(data.stored)), None)
    with torch.no_grad():
        return disweep.load_run(trained).network.encode(images)


def test_a_run_has_its_config_and_scores(trained):
    run, stored = disweep.load_run(str(trained)), json.loads((trained / records.METRICS).read_text())
    assert (run.config, run.scores, run.step, run.shape) == (
        stored["config"],
        stored["scores"],
        6,
        (3, 16, 16),
    )
    assert not any(module.training for module in run.modules())


@pytest.mark.parametrize(
    "layout",
    [
        lambda images: images,
        lambda images: images / 255,
        lambda images: images.transpose(0, 3, 1, 2),
        lambda images: torch.from_numpy(images).permute(0, 3, 1, 2) / 255,
        lambda images: [Image.fromarray(image) for image in images],
        lambda images: np.concatenate([images, np.full_like(images[..., :1], 255)], axis=3),
    ],
    ids=["bytes", "floats", "channels first", "tensor", "pictures", "alpha"],
)
def test_images_in_any_layout_get_the_codes_of_training(trained, codes, layout):
    run = disweep.load_run(trained)
    torch.testing.assert_close(run.encode(layout(IMAGES)), codes, rtol=0, atol=1e-6)
    torch.testing.assert_close(run(layout(IMAGES)), codes[0], rtol=0, atol=1e-6)


def test_decoding_gives_pixels_with_a_gradient_only_when_asked(trained):
    run, z = disweep.load_run(trained), torch.randn(300, 3, generator=torch.Generator().manual_seed(0))
    pixels = run.decode(z.double().numpy()).numpy()
    np.testing.assert_allclose(pixels, run.network.decode(z).sigmoid().detach(), atol=1e-6)
    assert torch.func.jacrev(run.decode)(z[:1]).any()
    with pytest.raises(disweep.InputError, match=r"Give \(rows, 3\)"):
        run.decode(z[0])


@pytest.mark.parametrize("setting", ["dataset=color_sprites", "dataset=noisy_sprites", "model=rounded"])
def test_score_encoder_gives_the_runs_own_score(tmp_path, setting):
    assert tiny.run(tmp_path, setting, "seed=2") == 0
    run = disweep.load_run(tiny.only_folder(tmp_path), config_dir=tiny.PLUGINS)
    rows = {"metrics": "mig", "seed": 2, "fit_rows": 300, "test_rows": 100}
    for encoder, batch_size in ((run, 256), (lambda images: run(images), 50)):
        card = disweep.score_encoder(encoder, run.open_data(), batch_size=batch_size, **rows)
        assert card.scores["mig"] == pytest.approx(run.scores["mean"]["mig"])
    assert (run.encode(torch.rand(2, *run.shape))[1] is None) == (setting == "model=rounded")


def test_the_file_of_codes_is_one_that_score_reads(trained, codes, tmp_path, capsys):
    assert main(["encode", str(trained), "--out", str(tmp_path / "new/codes.npz")]) == 0
    with np.load(tmp_path / "new/codes.npz") as file:
        np.testing.assert_allclose([file["codes"], file["logvar"]], codes, atol=1e-6)
        assert file["factors"].tolist() == FACTORS.tolist()
        assert file["factor_names"].tolist() == ["colour", "y", "x"]
    capsys.readouterr()
    assert main(["score", str(tmp_path / "new/codes.npz"), "--metrics", "mig", "--json"]) == 0
    expected = disweep.score(codes[0], FACTORS, metrics="mig").scores["mig"]
    assert json.loads(capsys.readouterr().out)["scores"]["mig"] == pytest.approx(expected)


def test_a_folder_of_images_is_encoded_with_the_factors_of_its_table(trained, codes, tmp_path):
    names = [f"{row:02}.png" for row in range(len(IMAGES))]
    for name, image in zip(names, IMAGES, strict=True):
        Image.fromarray(image).save(tmp_path / name)
    pd.DataFrame({"file": names, "x": FACTORS[:, 2]})[::-1].to_csv(tmp_path / "labels.csv", index=False)
    given = ["--images", str(tmp_path), "--factors", str(tmp_path / "labels.csv")]
    assert main(["encode", str(trained), *given, "--out", str(tmp_path / "codes.npz")]) == 0
    with np.load(tmp_path / "codes.npz") as file:
        np.testing.assert_allclose(file["codes"], codes[0], atol=1e-6)
        assert (file["row_labels"].tolist(), file["factors"].tolist()) == (names, FACTORS[:, 2:].tolist())


def test_encoding_names_the_factors_that_its_file_would_show_as_ordered(trained, tmp_path, capsys):
    for name, image in zip("abcd", IMAGES, strict=False):
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    (tmp_path / "labels.csv").write_text("file,x,kind\na.png,0,cat\nb.png,1,dog\nc.png,2,owl\nd.png,3,cat\n")
    given = ["--images", str(tmp_path), "--factors", str(tmp_path / "labels.csv")]
    assert main(["encode", str(trained), *given, "--out", str(tmp_path / "codes.npz")]) == 0
    assert "the flag --categorical kind." in capsys.readouterr().err


def test_an_npz_of_grey_images_suits_a_colour_model(trained, tmp_path):
    np.savez(tmp_path / "grey.npz", imgs=IMAGES[..., 0])
    given = ["--images", str(tmp_path / "grey.npz"), "--out", str(tmp_path / "codes.npz")]
    assert main(["encode", str(trained), *given]) == 0
    expected, _ = disweep.load_run(trained).encode(IMAGES[..., :1].repeat(3, axis=3))
    np.testing.assert_allclose(np.load(tmp_path / "codes.npz")["codes"], expected, atol=1e-6)


def test_a_large_dataset_gives_the_scored_images_unless_all_are_asked_for(
    trained, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr("disweep.metrics.core.sample._WHOLE_DATASET", 10)
    monkeypatch.setattr("disweep.metrics.core.sample._SMALLEST_POOL", 0)
    folder = shutil.copytree(trained, tmp_path / "run")
    result = json.loads((folder / records.METRICS).read_text())
    result["config"]["scoring"] |= {"fit_rows": 20, "test_rows": 10, "disjoint": True}
    (folder / records.METRICS).write_text(json.dumps(result))
    for flags, rows in (([], 30), (["--all"], 60)):
        assert main(["encode", str(folder), "--out", str(tmp_path / "codes.npz"), *flags]) == 0
        with np.load(tmp_path / "codes.npz") as file:
            assert len(file["codes"]) == rows
            assert file["factors"].tolist() == FACTORS[file["row_labels"]].tolist()
        assert ("30 of 60 images" in capsys.readouterr().err) == (not flags)


def test_moved_data_is_found_as_advised_and_other_data_is_refused(tmp_path, capsys):
    encode = ["encode", str(train_on_npz(tmp_path, "metrics=none")), "--out", str(tmp_path / "codes.npz")]
    (tmp_path / "elsewhere").mkdir()
    moved = (tmp_path / "mine.npz").rename(tmp_path / "elsewhere/mine.npz")
    assert main(encode) == 2
    assert "--data-dir" in capsys.readouterr().err
    assert main([*encode, "--data-dir", str(moved.parent)]) == 0
    renamed = moved.rename(moved.with_name("renamed.npz"))
    assert main([*encode, "--data-dir", str(moved.parent)]) == 2
    assert main([*encode, "--data-dir", str(renamed)]) == 0
    np.savez(renamed, images=IMAGES[::-1], factors=FACTORS)
    assert main([*encode, "--data-dir", str(renamed)]) == 2
    assert "is not the data that the run was trained on" in capsys.readouterr().err


@pytest.mark.slow
def test_a_users_own_classes_load_in_a_new_process_without_the_data(tmp_path):
    method = shutil.copytree(CHECKOUT / "examples/my_method", tmp_path / "method")
    shutil.copy(tiny.PLUGINS / "rounded.py", method)
    shutil.copy(tiny.PLUGINS / "model/rounded.yaml", method / "model")
    np.savez(tmp_path / "mine.npz", images=IMAGES)
    settings = ["model=rounded", "network=dense", "dataset=npz", f"dataset.path={tmp_path}/mine.npz"]
    sizes = ["dataset.size=16", "steps=3", "eval_batches=1", "metrics=none", "optimizer.lr=0.01"]
    assert main(["run", f"--config-dir={method}", *settings, *sizes, f"out={tmp_path}/out"]) == 0
    folder = tiny.only_folder(tmp_path / "out")
    run = disweep.load_run(folder, config_dir=method)
    assert (run.objective.stretch != 100).all()
    expected = run(IMAGES[:2]).tolist()
    np.save(tmp_path / "two.npy", IMAGES[:2])
    (tmp_path / "mine.npz").unlink()
    program = (
        "import sys, disweep, numpy\n"
        "try: disweep.load_run(sys.argv[1])\n"
        "except disweep.InputError as error: print(error)\n"
        "print(disweep.load_run(sys.argv[1], config_dir='method')(numpy.load('two.npy')).tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, folder], cwd=tmp_path, text=True)
    refusal, found = printed.splitlines()
    assert "--config-dir" in refusal
    assert json.loads(found) == expected


def test_the_runs_of_the_first_release_load_finished_or_not(tmp_path):
    stored = CHECKOUT / "tests/releases/6556f25"
    runs = [disweep.load_run(folder) for folder in records.run_folders(stored / "results")]
    assert sorted(run.step for run in runs) == [3, 6, 6, 6]
    for run in (run for run in runs if run.result):
        rows = {"seed": run.config["seed"], "fit_rows": 200, "test_rows": 100}
        card = disweep.score_encoder(run, run.open_data(stored / "images.npz"), metrics="mig", **rows)
        assert card.scores["mig"] == pytest.approx(run.scores["mean"]["mig"], abs=1e-3)


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        ("{run}/.. --out {tmp}/a.npz", "Name one of the runs inside it"),
        ("{run}/metrics.json --out {tmp}/a.npz", "Name the folder that holds it"),
        ("{run} --out {tmp}/a.csv", "ends in .npz"),
        ("{run} --out {tmp}/a.npz --images {tmp}/absent", "a folder of images, or an npz"),
        ("{run} --out {tmp}/a.npz --images {tmp}", "holds no images"),
        ("{run} --out {tmp}/a.npz --factors labels.csv", "Add --images"),
        ("{run} --out {tmp}/a.npz --data-dir {tmp}/absent", "Check --data-dir"),
    ],
)
def test_bad_input_gets_its_cure_and_writes_nothing(trained, tmp_path, capsys, words, cure):
    assert main(["encode", *words.format(run=trained, tmp=tmp_path).split()]) == 2
    assert cure in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_pages_example_repeats_the_runs_score(tmp_path):
    shape, stored, repeated = run_examples(DOCS / "trained-runs.md", tmp_path)[-1].rsplit(maxsplit=2)
    assert (shape, float(repeated)) == ("(5, 1, 32, 32)", pytest.approx(float(stored), abs=1e-3))


def test_codes_never_take_the_place_of_images(trained, tmp_path, capsys):
    np.savez(path := tmp_path / "mine.npz", imgs=IMAGES)
    assert main(["encode", str(trained), "--images", str(path), "--out", str(path)]) == 2
    assert "was not written by disweep" in capsys.readouterr().err
    assert list(np.load(path)) == ["imgs"]


def test_a_float_tensor_far_outside_the_range_of_pixels_is_refused(trained):
    run = disweep.load_run(trained)
    images = torch.rand(3, *run.shape)
    torch.testing.assert_close(torch.func.vmap(run)(images[:, None])[:, 0], run(images), atol=1e-5, rtol=0)
    for wrong in (255 * images, 2 * images - 1):
        with pytest.raises(disweep.InputError, match="Rescale"):
            run(wrong)
