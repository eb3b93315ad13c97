import json
import os
from pathlib import Path

import pandas as pd
import pytest

from disweep.common.errors import InputError
from disweep.results import records
from disweep.results.folder import RunFolder
from disweep.results.result import learned_nothing, new_result

PLAN = {"format": 1, "settings": [{"config": {}}], "runs": [{"folder": "x", "setting": 0, "seed": 3}]}


def launch(root, name, text):
    (root / "launches" / name).mkdir(parents=True)
    if text is not None:
        (root / "launches" / name / "plan.json").write_text(text)


@pytest.mark.parametrize(
    "damaged", [json.dumps(PLAN)[:30], "", "[]", '{"format": 1}', json.dumps(PLAN | {"settings": []})]
)
def test_a_damaged_plan_is_named_once_and_passed_over(tmp_path, caplog, damaged):
    for name, text in {"1": json.dumps(PLAN), "2": damaged, "3": None, "4": json.dumps(PLAN)}.items():
        launch(tmp_path, name, text)
    for _ in range(2):
        assert [folder.name for folder, _ in records.plans(tmp_path)] == ["1", "4"]
    (warning,) = caplog.messages
    assert str(tmp_path / "launches" / "2" / "plan.json") in warning


def test_a_plan_of_a_newer_release_is_not_taken_for_damaged(tmp_path):
    launch(tmp_path, "1", json.dumps(PLAN | {"format": 99}))
    with pytest.raises(records.NewerFormatError):
        list(records.plans(tmp_path))


def test_an_unreadable_folder_is_named_and_passed_over(tmp_path, caplog, monkeypatch):
    for name in ("closed", "open"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "run.json").touch()

    # Permissions do not stop root, who may be running the tests.
    def scandir(path, allowed=os.scandir):
        if Path(path).name == "closed":
            raise PermissionError(13, "Permission denied", path)
        return allowed(path)

    monkeypatch.setattr(os, "scandir", scandir)
    assert list(records.run_folders(tmp_path)) == [tmp_path / "open"]
    assert list(records.plans(tmp_path)) == []
    (warning,) = caplog.messages
    assert f"{tmp_path / 'closed'}: Permission denied" in warning


def test_twelve_of_the_pilots_runs_learned_nothing():
    runs = pd.read_csv(Path(__file__).parents[1] / "examples" / "pilot" / "runs.csv")
    flagged = [run["model"] for run in runs.to_dict("records") if learned_nothing(run)]
    assert flagged == ["annealed_vae"] * 12


@pytest.mark.parametrize(
    ("loss", "of_mean", "least", "flagged"),
    [
        (2010, 2000, 1900, True),
        (1995, 2000, 1900, True),
        (1960, 2000, 1950, False),  # images of low contrast
        (8300, 8450, 5900, False),  # images that are mostly noise
        (8300, 8450, None, False),
        (8445, 8450, None, True),
        (8445, 8450, float("nan"), True),
        (None, 2000, 1900, False),
        (2000, None, None, False),
        (2000, float("nan"), None, False),
    ],
)
def test_learning_is_measured_against_what_the_data_allows(loss, of_mean, least, flagged):
    training = {"reconstruction": loss, "mean_image_reconstruction": of_mean, "least_reconstruction": least}
    assert learned_nothing(training) is flagged


def test_a_term_that_looks_like_a_formula_stays_text_and_reads_back(tmp_path):
    run, rows = RunFolder(tmp_path), [{"step": 20_000_001, "-elbo": 1.5, "=x": -2.0}]
    run.write_losses(rows)
    run.add_to_curves(*rows)
    for name in (records.LOSS_LOG, records.SCORE_LOG):
        assert (tmp_path / name).read_text().splitlines()[0] == "step,'-elbo,'=x"
    assert run.losses() == run.curves() == rows


@pytest.mark.parametrize(
    "text", ["\ufeffstep,loss\n2,1.5\n", "step,loss\r\n2,1.5\r\n\r\n", 'loss,"step"\n1.5,2\n']
)
def test_a_log_that_a_spreadsheet_saved_reads_the_same(tmp_path, text):
    (tmp_path / records.LOSS_LOG).write_bytes(text.encode())
    assert RunFolder(tmp_path).losses() == [{"step": 2, "loss": 1.5}]


@pytest.mark.parametrize(
    "content",
    [b"", b"\n", b"step,loss\n2,10.5\n4,1", b"step,loss\n", b"\0\xff,\n\0\0,a\n", b"step;loss\n2;1,5\n"],
)
def test_a_damaged_log_is_refused_by_name(tmp_path, content):
    (tmp_path / records.LOSS_LOG).write_bytes(content)
    with pytest.raises(InputError, match=r"log\.csv is damaged"):
        RunFolder(tmp_path).losses()


def test_a_curve_that_does_not_end_at_the_runs_score_is_named_and_left_out(tmp_path, caplog):
    run, result = RunFolder(tmp_path), new_result("id", {"steps": 4}, {}, {"kl": 2.0}, {}, {})
    result["scores"]["mean"] = {"mig": 0.3, "sap": 0.5}
    run.write_result(result)
    run.add_to_curves(*({"step": step, "kl": 2.0, "mig": 0.1, "sap": 0.5} for step in (2, 4)))
    assert run.curves() == [{"step": step, "kl": 2.0, "sap": 0.5} for step in (2, 4)]
    assert "a curve of mig from other settings" in caplog.text
