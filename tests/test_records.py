import json
import os
from pathlib import Path

import pandas as pd
import pytest

from disweep.results import records

PLAN = {"format": 1, "settings": [{"config": {}}], "runs": [{"folder": "x", "setting": 0, "seed": 3}]}


def launch(root, name, text):
    (root / "launches" / name).mkdir(parents=True)
    if text is not None:
        (root / "launches" / name / "plan.json").write_text(text)


@pytest.mark.parametrize(
    "damaged", [json.dumps(PLAN)[:30], "", "[]", '{"format": 1}', json.dumps(PLAN | {"settings": []})]
)
def test_a_damaged_plan_is_named_once_and_passed_over(tmp_path, capsys, damaged):
    for name, text in {"1": json.dumps(PLAN), "2": damaged, "3": None, "4": json.dumps(PLAN)}.items():
        launch(tmp_path, name, text)
    for _ in range(2):
        assert [folder.name for folder, _ in records.plans(tmp_path)] == ["1", "4"]
    (warning,) = capsys.readouterr().err.splitlines()
    assert str(tmp_path / "launches" / "2" / "plan.json") in warning


def test_a_plan_of_a_newer_release_is_not_taken_for_damaged(tmp_path):
    launch(tmp_path, "1", json.dumps(PLAN | {"format": 99}))
    with pytest.raises(records.NewerFormatError):
        list(records.plans(tmp_path))


def test_an_unreadable_folder_is_named_and_passed_over(tmp_path, capsys, monkeypatch):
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
    (warning,) = capsys.readouterr().err.splitlines()
    assert f"{tmp_path / 'closed'}: Permission denied" in warning


def test_twelve_of_the_pilots_runs_learned_nothing():
    runs = pd.read_csv(Path(__file__).parents[1] / "examples" / "pilot" / "runs.csv")
    flagged = [run["model"] for run in runs.to_dict("records") if records.learned_nothing(run)]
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
    assert records.learned_nothing(training) is flagged
