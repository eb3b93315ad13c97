"""`disweep export`, on the folder that release 5454182 wrote and on a made-up run of the study's length."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny
from released_folder import SETTINGS, SUPERVISED, WITH_CURVES, unpack

import disweep
from disweep.cli import main
from disweep.metrics import catalog
from disweep.results import records
from disweep.results.folder import find_runs

STORED = Path(__file__).parents[1] / "releases/5454182"


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(unpack(STORED, tmp_path / "copy"))
    return Path("results")


def export(*flags, out="public"):
    return main(["export", "results", "--out", out, *flags])


def launch_into(out, *overrides):
    words = {word.partition("=")[0]: word for word in (*SETTINGS, *WITH_CURVES, f"out={out}", *overrides)}
    return main(["run", *words.values()])


def contents(root):
    return {path: path.read_bytes() for path in Path(root).rglob("*") if path.is_file()}


@pytest.mark.parametrize("flags", [[], ["--weights"]])
def test_an_export_has_the_same_numbers_and_no_path_user_or_host(study, flags):
    run = next(find_runs(study / "npz"))
    result = run.result()
    result["config"]["cluster"] = {"name": "slurm", "account": "alice", "setup": ["cd /home/alice"]}
    result["config"]["model"]["start_from"] = "/home/alice/my models/first.pt"
    result["config"]["dataset"]["mirror"] = "https://alice.lab.example/data/images.npz"
    result["warnings"] += ["Cannot read '/home/alice/a/b.csv' or /home/alice, so 1/2 is lost."]
    result["config"]["model"]["copied_from"] = "alice@cluster.example:/scratch/first.pt"
    result["provenance"]["later_key"] = "alice"
    run.write_result(result)
    assert export(*flags) == 0
    for path, content in contents("public").items():
        assert not [word for word in (b"/study", b'node"', b"node\\", b"alice") if word in content], path
    assert "Cannot read 'b.csv' or PATH, so 1/2 is lost." in tiny.results(Path("public"))[1]["warnings"]
    before, after = (disweep.load_results(name).runs.set_index("id") for name in (study, "public"))
    pd.testing.assert_frame_equal(*(runs.select_dtypes("number").sort_index() for runs in (before, after)))
    assert after["udr"].count() == 3
    page = Path("public/README.md").read_text()
    assert all(fact in page for fact in ("holds 5 runs", "s2_factor_vae", "1 run that had not finished"))


def test_its_runs_are_not_trained_again_and_gain_a_metric_only_with_weights(study, capsys):
    assert export() == export("--weights", out="whole") == 0
    before = contents("public")
    assert launch_into("public") == launch_into("public", "metrics=[mig,dci,gbt,mcc]") == 0
    said = capsys.readouterr().err
    assert "exported without weights cannot be scored for mcc" in said
    assert "is an export" not in said
    assert contents("public") == before
    with pytest.raises(disweep.InputError, match="--weights"):
        disweep.load_run(next(find_runs(Path("public"))).path)

    for out in ("whole", "results"):
        assert launch_into(out, "metrics=[mig,dci,gbt,mcc]", "seed=0") == 0
    assert re.findall(r"(\w+) is an export, but new runs record", capsys.readouterr().err) == ["whole"]
    added, expected = (tiny.results(Path(out))[1]["scores"]["mean"] for out in ("whole", "results"))
    assert added == expected
    assert any(key.startswith("mcc") for key in added)


def test_a_run_of_the_studys_length_with_every_score_zips_to_under_10_kb(study):
    run, random = next(find_runs(study / "npz")), np.random.default_rng(0)
    result, keys = run.result(), list(catalog.scores("all"))
    result["config"]["steps"] = 300_000
    for name, (spec, _) in catalog.select(["all"]).items():
        result["config"]["metrics"][name] = spec
        result["metrics"][name] = {
            **result["metrics"]["mig"],
            "settings": spec,
            "scores": catalog.declared_scores(spec),
        }
    result["scores"] = {name: {key: random.random() for key in keys} for name in ("mean", "sampled")}
    final = result["scores"]["mean"] | {f"sampled_{k}": v for k, v in result["scores"]["sampled"].items()}
    (run.path / records.SCORE_LOG).unlink()
    run.add_to_curves(*({"step": 10_000 * n} | {key: random.random() for key in final} for n in range(1, 30)))
    run.add_to_curves({"step": 300_000} | final)
    losses = pd.DataFrame(1000 * random.random((3000, 6)), columns=list("abcdef"))
    run.write_losses(losses.assign(step=range(100, 300_001, 100)).to_dict("records"))
    run.write_result(result)
    assert main(["export", str(run.path), "--out", "public"]) == 0
    assert Path(shutil.make_archive("public", "zip", "public")).stat().st_size < 10_000
    (copy,) = find_runs(Path("public"))
    assert copy.curves()[-1] == {"step": 300_000} | final
    assert copy.losses()[0] == pytest.approx({"step": 10_000, **losses[:100].mean()}, rel=1e-3)


def test_a_second_export_holds_just_the_runs_that_there_are_now(study, capsys):
    assert export("--weights") == 0
    shutil.rmtree(next(find_runs(study / "npz")).path)
    assert export() == 0
    assert len(list(find_runs(Path("public")))) == len(list(Path("public").glob("*/*/*"))) == 4
    assert not list(Path("public").rglob(records.WEIGHTS))
    assert json.loads(Path("public", records.SELECTION).read_text())["udr"] == {}
    assert "out of date" in capsys.readouterr().err


def test_a_copy_of_a_run_counts_once_unless_its_numbers_differ(study, capsys):
    shutil.copytree(study / "dsprites", study / "colleague/dsprites")
    assert export() == 0
    assert len(tiny.results(Path("public"))) == 5
    (copy,) = find_runs(study / "colleague")
    copy.write_result(copy.result() | {"scores": {"mean": {"mig": 0.9}}})
    assert export(out="other") == 2
    assert "with other numbers" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("results", "out", "cure"),
    [
        ("results", "results/public", "beside it"),
        ("results", ".", "beside it"),
        ("absent", "public", "no finished"),
    ],
)
def test_bad_input_gets_its_cure_and_writes_nothing(study, capsys, results, out, cure):
    before = sorted(Path().rglob("*"))
    assert main(["export", results, "--out", out]) == 2
    assert cure in capsys.readouterr().err
    assert sorted(Path().rglob("*")) == before


def test_settings_that_differ_in_a_folder_stay_two_and_a_run_stays_one(study, capsys):
    runs = list(find_runs(study / "npz"))
    for run, place in zip(runs, ["/models/small", "/models/large", "ana/models"], strict=False):
        result = run.result()
        for part in ("config", "identity"):
            result[part]["model"]["teacher"] = f"{place}/encoder.pt"
        run.write_result(result)
    assert export() == 0
    assert "'ana/models/encoder.pt'. Check" in capsys.readouterr().err
    before, after, both = (disweep.load_results(each).runs for each in (study, "public", [study, "public"]))
    assert after["variant"].nunique() == before["variant"].nunique() > 3
    assert len(both) == len(before)


def test_a_run_with_a_list_of_paths_is_one_with_its_export(study):
    for run in find_runs(study / "npz/beta_vae"):
        result = run.result()
        for part in ("config", "identity"):
            result[part]["model"]["teachers"] = ["/models/a/encoder.pt", "/models/b c/encoder.pt"]
        run.write_result(result)
    assert export() == 0
    before, both = (disweep.load_results(each).runs for each in (study, [study, "public"]))
    assert (len(both), both["variant"].nunique()) == (len(before), before["variant"].nunique())


def test_an_export_knows_its_missing_runs_until_they_are_trained(study):
    assert export() == 0
    before, after = (disweep.load_results(name) for name in (study, "public"))
    assert after.still_missing() == before.still_missing() != ""
    assert list(after.unfinished["id"]) == list(before.unfinished["id"])
    assert main(["run", *SETTINGS, *SUPERVISED, "seed=1", "out=public"]) == 0
    assert disweep.load_results("public").unfinished.empty


def test_selecting_in_an_export_without_weights_keeps_its_udr(study):
    assert export() == 0
    before = disweep.load_results("public").runs["udr"]
    assert launch_into("public", "seed=3") == 0
    assert main(["select", "public"]) == 0
    assert disweep.load_results("public").runs["udr"].dropna().tolist() == before.dropna().tolist() != []


def test_missing_runs_of_two_files_and_of_a_path_are_known_to_an_export(study):
    (conf := Path("conf/model")).mkdir(parents=True)
    Path("conf/taught.py").write_text(
        "from disweep.models.objectives import BetaVAE\n"
        "class Taught(BetaVAE):\n    def __init__(self, teacher): super().__init__(1)\n"
    )
    (conf / "taught.yaml").write_text("name: taught\n_target_: taught.Taught\nteacher: /home/ana/a/b.pt\n")
    with np.load("images.npz") as arrays:
        np.savez("other.npz", **{name: array[::-1] for name, array in arrays.items()})
    words = ["run", "--config-dir=conf", *(word for word in SETTINGS if "path" not in word), "model=taught"]
    words += ["strength=1", "dataset.path=images.npz,other.npz", "seed=0,1", "cluster.workers=1"]
    assert main([*words, "out=mine"]) == 0
    for folder in Path("mine").glob("*/*/*-seed1-*"):
        shutil.rmtree(folder)
    assert main(["export", "mine", "--out", "public"]) == 0
    public = disweep.load_results("public")
    for table in (public.runs, public.unfinished):
        assert list(table["dataset"]) == ["images", "other"]
    teachers = pd.concat([public.runs, public.unfinished])["settings"].str.extract(r"teacher=(b\.pt@\w+)")[0]
    assert (teachers.count(), teachers.nunique()) == (4, 1)
    assert len(disweep.load_results(["mine", "public"]).unfinished) == 2
    assert main([*words, "out=public"]) == 0
    for inputs in (["public"], ["mine", "public"], ["public", "mine"]):
        results = disweep.load_results(inputs)
        assert (list(results.runs["variant"]), len(results.unfinished)) == ([""] * 4, 0)
