"""Scores during training, a longer run that starts from a shorter one, and TensorBoard's events."""

import signal

import pandas as pd
import pytest
import tiny
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from disweep.results import records
from disweep.sweep.run import results
from disweep.sweep.run.run import Run

# The scripted objective draws from torch's own generator, which scoring must leave as it was.
SETTINGS = ("model=scripted", "device=cpu", "log_every=4")
pytestmark = pytest.mark.usefixtures("script")


def curves(folder):
    return pd.read_csv(folder / records.SCORE_LOG, dtype=str).astype(float).set_index("step")


@pytest.fixture
def whole(tmp_path):
    assert tiny.run(tmp_path / "whole", *SETTINGS, "score_every=2", "threads=1") == 0
    return tmp_path / "whole"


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
