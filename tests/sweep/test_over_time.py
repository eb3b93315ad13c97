"""Scores during training, a longer run that starts from a shorter one, and TensorBoard's events."""

import errno
import signal

import pandas as pd
import pytest
import tiny
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from disweep.models import Draw
from disweep.results import records
from disweep.sweep.run import results
from disweep.sweep.run.run import Run

# The scripted objective draws from torch's own generator, which scoring must leave as it was.
SETTINGS = ("model=scripted", "device=cpu", "log_every=4")
pytestmark = pytest.mark.usefixtures("script")


def curves(folder):
    return pd.read_csv(folder / records.SCORE_LOG, dtype=str).astype(float).set_index("step")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCRIPT", str(tmp_path_factory.mktemp("script")))
        assert tiny.run(out, *SETTINGS, "score_every=2", "threads=1") == 0
    return out


def test_scores_during_training_change_nothing_and_are_those_of_shorter_runs(tmp_path, whole):
    assert tiny.run(tmp_path / "plain", *SETTINGS) == 0
    assert tiny.numbers(tmp_path / "plain") == tiny.numbers(whole)
    assert tiny.run(tmp_path / "short", *SETTINGS, "steps=2") == 0
    table = curves(tiny.only_folder(whole))
    assert list(table.index) == [2, 4, 6]
    for step, out in ((2, tmp_path / "short"), (6, whole)):
        (result,) = tiny.results(out)
        expected = (
            result["training"]["kl"],
            result["scores"]["mean"]["mig"],
            result["scores"]["sampled"]["mig"],
        )
        assert tuple(table.loc[step, ["kl", "mig", "sampled_mig"]]) == expected
    assert not list(whole.rglob("step-*"))


def test_scores_are_the_same_beside_training_and_after_a_stop_within_one(tmp_path, whole, monkeypatch):
    expected = curves(tiny.only_folder(whole))
    with monkeypatch.context() as patch:
        patch.setattr(results, "score_step", lambda *arguments: signal.raise_signal(signal.SIGTERM))
        assert tiny.run(tmp_path / "parts", *SETTINGS, "score_every=2", "threads=1") == 130
    assert tiny.run(tmp_path / "parts", *SETTINGS, "score_every=2", "threads=2") == 0
    pd.testing.assert_frame_equal(curves(tiny.only_folder(tmp_path / "parts")), expected, check_exact=True)
    assert tiny.numbers(tmp_path / "parts") == tiny.numbers(whole)


def test_one_curve_never_mixes_two_settings_of_a_metric(tmp_path, capsys):
    settings = (*SETTINGS, "score_every=2", "threads=1")
    tiny.run_until(3, tmp_path / "out", *settings)
    assert tiny.run(tmp_path / "out", *settings, "metrics.mig.bins=5") == 0
    assert "starts anew" in capsys.readouterr().err
    assert list(curves(tiny.only_folder(tmp_path / "out")).index) == [4, 6]


def test_a_curve_of_other_settings_is_set_aside_though_no_new_one_is_made(tmp_path):
    tiny.run_until(3, tmp_path / "out", *SETTINGS, "score_every=2", "threads=1")
    assert tiny.run(tmp_path / "out", *SETTINGS, "threads=1", "metrics.mig.bins=5") == 0
    assert [path.name for path in tmp_path.rglob("scores*.csv")] == ["scores.previous.csv"]


@pytest.mark.parametrize("steps", [3, 4])
def test_a_longer_run_starts_from_a_kept_checkpoint_and_ends_with_its_own_bits(
    tmp_path, whole, monkeypatch, steps
):
    out, settings = tmp_path / "out", (*SETTINGS, "score_every=2", "threads=1")
    assert tiny.run(out, *settings, f"steps={steps}", "keep_checkpoint=true") == 0
    made, advance = [], Run.advance
    monkeypatch.setattr(Run, "advance", lambda run: made.append(run.step) or advance(run))
    assert tiny.run(out, *settings) == 0
    assert made == list(range(steps, 6))
    ((identity, numbers),) = tiny.numbers(whole).items()
    assert tiny.numbers(out)[identity] == numbers
    (longer,) = out.glob(f"*/*/*{identity}")
    pd.testing.assert_frame_equal(curves(longer), curves(tiny.only_folder(whole)), check_exact=True)

    made.clear()
    assert tiny.run(out, *settings, "optimizer.lr=0.1") == 0
    assert made[0] == 0


def test_tensorboard_reads_back_the_losses_and_scores_of_a_resumed_run(tmp_path):
    settings = ("device=cpu", "log_every=2", "score_every=2", "threads=1", "tensorboard=true")
    tiny.run_until(3, tmp_path / "out", *settings)
    assert tiny.run(tmp_path / "out", *settings) == 0
    folder = tiny.only_folder(tmp_path / "out")
    events = EventAccumulator(str(folder / "tensorboard")).Reload()
    losses = pd.read_csv(folder / records.LOSS_LOG).set_index("step")
    for tag, column in (("loss/kl", losses["kl"]), ("score/mig", curves(folder)["mig"])):
        assert [event.step for event in events.Scalars(tag)] == [2, 4, 6]
        assert [event.value for event in events.Scalars(tag)] == pytest.approx(list(column), rel=1e-6)


def test_the_new_keys_reach_training_and_only_change_the_identity_when_used(tmp_path):
    def trained(*overrides):
        out = tmp_path / str(len(list(tmp_path.iterdir())))
        assert tiny.run(out, "metrics=none", *overrides) == 0
        (result,) = tiny.results(out)
        return result["id"], result["training"]["reconstruction"]

    runs = [
        trained(),
        trained("likelihood=gaussian"),
        trained("optimizer.weight_decay=10"),
        trained("optimizer._target_=torch.optim.SGD", "+optimizer.momentum=0.9"),
        trained("schedule._target_=torch.optim.lr_scheduler.ExponentialLR", "+schedule.gamma=0.5"),
    ]
    assert [len(set(values)) for values in zip(*runs, strict=True)] == [len(runs)] * 2
    assert trained("likelihood=bernoulli", "sampler=uniform", "optimizer.weight_decay=0.0") == runs[0]


def test_scoring_again_sets_aside_just_that_metrics_curve(tmp_path, capsys):
    out, settings = tmp_path / "out", (*SETTINGS, "score_every=2", "threads=1", "metrics=[mig,mcc]")
    assert tiny.run(out, *settings) == 0
    before = curves(folder := tiny.only_folder(out))
    assert tiny.run(out, *settings, "metrics.mig.bins=3") == 0
    assert "The curve of mig was made with other settings" in capsys.readouterr().err
    pd.testing.assert_frame_equal(curves(folder), before.drop(columns=["mig", "sampled_mig"]))
    aside = pd.read_csv(folder / records.PREVIOUS_SCORE_LOG, index_col="step")
    assert list(aside["mig"]) == pytest.approx(list(before["mig"]))


def test_a_run_that_is_stopped_while_it_is_scored_mixes_no_settings_either(tmp_path, monkeypatch):
    out, settings = tmp_path / "out", (*SETTINGS, "score_every=2", "threads=1")
    with monkeypatch.context() as patch:
        patch.setattr(Run, "encode", lambda run: signal.raise_signal(signal.SIGTERM))
        assert tiny.run(out, *settings) == 130
    assert tiny.run(out, *settings, "metrics.mig.bins=5") == 0
    assert list(curves(tiny.only_folder(out)).index) == [6]


@pytest.mark.parametrize("shorter", [["score_every=null"], ["score_every=2", "metrics.mig.bins=3"]])
def test_a_longer_run_says_which_rows_its_curves_lack(tmp_path, capsys, shorter):
    out = tmp_path / "out"
    assert tiny.run(out, *SETTINGS, "steps=3", "keep_checkpoint=true", "threads=1", *shorter) == 0
    assert tiny.run(out, *SETTINGS, "score_every=2", "threads=1") == 0
    assert "lack values at step 2." in capsys.readouterr().err
    (longer,) = (
        path.parent for path in out.rglob(records.WEIGHTS) if not (path.parent / records.CHECKPOINT).exists()
    )
    assert list(curves(longer)["mig"].dropna().index) == [4, 6]


def test_a_disk_too_full_for_tensorboard_stops_no_run(tmp_path, monkeypatch, capsys):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tensorboard.summary.writer.record_writer.RecordWriter.write", full)
    assert tiny.run(tmp_path / "out", "log_every=1", "tensorboard=true", "metrics=none") == 0
    assert capsys.readouterr().err.count("No space left") == 1


def test_scores_during_training_leave_a_sampler_with_a_cursor_alone(tmp_path, monkeypatch):
    def draw(sampler, size, step, generator):
        sampler.cursor = getattr(sampler, "cursor", 0) + size
        return Draw(sampler.rows[(sampler.cursor + torch.arange(size)) % len(sampler.rows)])

    monkeypatch.setattr("disweep.models.samplers.Uniform.draw", draw)
    assert tiny.run(tmp_path / "plain", *SETTINGS) == 0
    assert tiny.run(tmp_path / "curves", *SETTINGS, "score_every=2", "threads=1") == 0
    assert tiny.numbers(tmp_path / "plain") == tiny.numbers(tmp_path / "curves")
