"""`disweep score`."""

import errno
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from made_up_codes import noisy
from numpy.lib import format as npy
from PIL import Image

from disweep import score
from disweep.cli import main

CODES, FACTORS = noisy()
CODE_TABLE = pd.DataFrame(CODES, columns=["z0", "z1", "z2"])
FACTOR_TABLE = pd.DataFrame({"shape": np.array(["a", "b", "c"])[FACTORS[:, 0]], "size": FACTORS[:, 1]})
BOTH = CODE_TABLE.join(FACTOR_TABLE)
EXPECTED = pytest.approx(score(CODES, FACTORS, metrics="mig,sap").scores)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    np.savez(folder / "table.npz", codes=CODES, factors=FACTORS, factor_names=["shape", "size"])
    np.savez(folder / "words.npz", codes=CODES, factors=FACTOR_TABLE.to_numpy().astype(str))
    np.savez(folder / "several.npz", mean=CODES, sampled=0 * CODES, labels=FACTORS)
    np.savez(folder / "lone.npz", CODES)
    np.savez(folder / "objects.npz", codes=CODES, factors=FACTOR_TABLE.to_numpy())
    np.savez(folder / "names.npz", codes=CODES, factors=FACTORS, factor_names=np.array(["a", "b"], object))
    np.save(folder / "codes.npy", CODES)
    np.save(folder / "factors.npy", FACTORS)
    np.save(folder / "both.npy", np.hstack([FACTORS, CODES]))
    CODE_TABLE.to_csv(folder / "codes.csv", index=False)
    FACTOR_TABLE.to_csv(folder / "factors.tsv", sep="\t")
    FACTOR_TABLE[:-3].to_csv(folder / "short.csv", index=False)
    BOTH.to_parquet(folder / "both.parquet")
    BOTH.assign(file="x.png").to_csv(folder / "extra.csv", index=False)
    BOTH.to_csv(folder / "bare.csv", index=False, header=False)
    spreadsheet = "Codes of model 3\n\n" + BOTH.to_csv(sep=";", decimal=",", lineterminator="\n") + "\n\n"
    (folder / "excel.csv").write_text(spreadsheet, encoding="utf-8-sig", newline="\r\n")
    for name in ("table.npz", "codes.npy"):
        (folder / f"cut_{name}").write_bytes((folder / name).read_bytes()[:900])
    with (folder / "twice.npy").open("wb") as npy_file, (folder / "twice.npz").open("wb") as npz_file:
        for rows in (slice(300), slice(300, None)):
            np.save(npy_file, CODES[rows])
            np.savez(npz_file, codes=CODES[rows], factors=FACTORS[rows])
    np.savez(folder / "values.npz", codes=CODES, latents_values=FACTORS / 7)
    np.savez(folder / "unread.npz", codes=CODES, factors=FACTORS, colours=FACTORS)
    with zipfile.ZipFile(folder / "huge.npz", "w") as archive, archive.open("codes.npy", "w") as member:
        npy.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": (10**9, 10)})
    return folder


@pytest.fixture
def run(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)

    def run(words):
        status = main(["score", *words.split()])
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "words",
    [
        "table.npz",
        "words.npz",
        "values.npz",
        "names.npz",
        "several.npz --codes-key mean --factors-key labels",
        "several.npz --codes-key mean --factors factors.tsv",
        "lone.npz --factors factors.npy",
        "codes.npy --factors table.npz",
        "codes.csv --factors extra.csv --factor-columns shape,size",
        "both.npy --factor-columns 0,1",
        "both.parquet --factor-columns s*",
        "extra.csv --factor-columns shape --factor-columns size --code-columns z*",
        "bare.csv --factor-columns 3,4",
        "excel.csv --factor-columns shape,size",
    ],
)
def test_every_layout_gives_the_same_scores(run, words):
    status, out, _ = run(f"{words} --metrics mig,sap --json")
    assert status == 0
    assert json.loads(out)["scores"] == EXPECTED


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.npz", "No such file"),
        ("absent.csv", "No such file"),
        ("cut_table.npz", "cut off"),
        ("cut_codes.npy", "cut off"),
        ("objects.npz", "pickle"),
        ("model.pkl", "pickle"),
        ("twice.npy", "saved to more than once"),
        ("twice.npz", "saved to more than once"),
        ("huge.npz", "over the limit"),
        ("several.npz", "Not read from several.npz: labels"),
        ("codes.csv", "--factors"),
        ("codes.csv --codes-key mean", "not one"),
        ("codes.csv --factors short.csv", "600 rows and the factors 597"),
        ("codes.csv --factors codes.csv", "--factor-columns"),
        ("extra.csv --factor-columns shape,size", "Column 'file'"),
        ("extra.csv --factor-columns shap", "Did you mean 'shape'"),
        ("table.npz --categorical size --continuous size", "Choose one"),
        ("table.npz --set bins=3", "METRIC.KEY=VALUE"),
        ("table.npz --set mig.bins=0", "at least 2"),
        ("table.npz --plot matrices.txt", ".png"),
    ],
)
def test_bad_input_gets_a_line_that_names_the_cause(run, words, message):
    status, out, err = run(words)
    assert (status, out) == (2, "")
    assert message in err
    assert len(err.splitlines()) == 1


def test_options_reach_the_scores(run):
    flags = "--seed 4 --fit-rows 300 --test-rows 100 --standardise --binning quantile --set mig.bins=7"
    found = json.loads(run(f"table.npz --metrics mig,sap --continuous size {flags} --json")[1])
    options = {"seed": 4, "fit_rows": 300, "test_rows": 100, "standardise": True, "binning": "quantile"}
    settings, kinds = {"mig": {"bins": 7}}, {"1": "continuous"}
    expected = score(CODES, FACTORS, metrics="mig,sap", settings=settings, kinds=kinds, **options)
    assert found["scores"] == expected.scores != EXPECTED
    assert found["setup"] == expected.setup


def test_the_table_goes_to_stdout_and_warnings_to_stderr(run):
    status, out, err = run(
        "several.npz --codes-key sampled --factors factors.tsv --metrics mig,lr --baselines --interval"
    )
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert status == 0
    assert "shape categorical, 3 values - -" in lines
    assert "score value 95% interval shuffled perfect" in lines
    assert "No lr_accuracy_1000. Such a score needs 1,000 fitting rows, and there are only 400." in lines
    assert err == "warning: Every latent is constant, so the scores are 0 or chance.\n"


def test_arrays_that_are_not_read_are_named(run):
    err = run("unread.npz --metrics mig")[2]
    assert "Not read from unread.npz: colours." in err
    assert "latents_values" in err


def test_a_flag_settles_a_rare_word_and_unused_columns_are_not_judged(run, tmp_path):
    chromosomes = ["X" if row == 7 else row % 22 for row in range(600)]
    FACTOR_TABLE.assign(chromosome=chromosomes).to_csv(tmp_path / "labels.csv")
    words = f"codes.csv --factors {tmp_path}/labels.csv --metrics mig,sap --json"
    assert "--categorical" in run(words)[2]
    assert json.loads(run(f"{words} --factor-columns shape,size")[1])["scores"] == EXPECTED
    assert json.loads(run(f"{words} --categorical chromosome")[1])["factors"][2]["values"] == 23


def test_a_full_disk_is_a_line_after_the_scores(run, monkeypatch, tmp_path):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", full)
    status, out, err = run(f"table.npz --metrics mig --plot {tmp_path}/matrices.png")
    assert (status, "mig" in out) == (2, True)
    assert "matrices.png: No space left on device" in err


def test_the_later_studies_scores_tell_good_codes_from_shuffled_ones(run):
    card = json.loads(run("table.npz --metrics mcc,infomec,unfairness --baselines --json")[1])
    scores, shuffled = card["scores"], card["baselines"]["shuffled"]
    assert scores == score(CODES, FACTORS, metrics="mcc,infomec,unfairness").scores
    assert (
        min(scores["mcc"], scores["infoe"], scores["infoc"])
        > 0.7
        > 0.2
        > max(shuffled["mcc"], shuffled["infoe"])
    )
    assert card["baselines"]["perfect"]["unfairness"] == pytest.approx(0, abs=1e-9)


def test_label_free_scores_need_no_factors(run):
    assert json.loads(run("codes.npy --metrics unsupervised --json")[1])["scores"]["active_latents"] == 3


def test_names_are_drawn_as_text_however_many_latents_there_are(run, tmp_path):
    codes, factors = noisy(spare=60)
    np.savez(tmp_path / "wide.npz", codes=codes, factors=factors, factor_names=[r"$\oops$", "size"])
    assert run(f"{tmp_path}/wide.npz --metrics mig --plot {tmp_path}/new/matrices.png")[0] == 0
    with Image.open(tmp_path / "new" / "matrices.png") as picture:
        assert 500 < picture.height < 1_500


def test_a_researchers_own_files(run, shared):
    samples = shared / "samples"
    files = f"{samples}/shapes3d_codes.npz --codes-key mean --factors {samples}/shapes3d_factors.csv"
    found = json.loads(run(f"{files} --metrics mig --json")[1])
    expected = json.loads((shared / "reference/codes/shapes3d_mean.json").read_text())["scores"]["mig"]
    assert found["scores"]["mig"] == pytest.approx(expected, abs=0.01)
    assert [factor["latent"] for factor in found["factors"]] == list("012345")
