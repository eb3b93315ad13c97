"""What the terminal shows while runs train."""

import sys
from typing import NoReturn

from tqdm import tqdm

from disweep.sweep.messages import say
from disweep.sweep.pack import Observer, Outcome
from disweep.sweep.run import Run

_LOSS_LINES = 20


def _bar(total: int, unit: str, initial: int = 0) -> "tqdm[NoReturn]":
    # In a log file, a bar that is redrawn ten times a second would bury everything else.
    interval = 0.1 if sys.stderr.isatty() else 30
    return tqdm(
        total=total, initial=initial, unit=unit, mininterval=interval, maxinterval=60, dynamic_ncols=True
    )


class OneRun(Observer):
    """A bar over the steps, under a log of the losses."""

    def __init__(self) -> None:
        self._bar: tqdm[NoReturn] | None = None

    def stepped(self, run: Run) -> None:
        assert run.training is not None
        step, history, steps = run.training.step, run.training.history, run.config["steps"]
        if self._bar is None:
            if step > 1:
                say(f"Resuming from step {step - 1:,}.")
            self._bar = _bar(steps, "step", initial=step - 1)
        self._bar.update()
        if history and history[-1]["step"] == step:
            losses = {name: f"{history[-1][name]:.2f}" for name in ("loss", "reconstruction", "kl")}
            self._bar.set_postfix(losses, refresh=False)
            if len(history) % max(1, steps // run.config["log_every"] // _LOSS_LINES) == 0 or step == steps:
                say(f"step {step:>7,}  " + "  ".join(f"{name} {value}" for name, value in losses.items()))

    def trained(self, run: Run) -> None:
        self.close()
        say("Evaluating and scoring." if run.config["metrics"] else "Evaluating.")

    def ended(self, outcome: Outcome) -> None:
        self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class ManyRuns(Observer):
    """A bar over the runs, under a line for each that ends."""

    def __init__(self, runs: int) -> None:
        self._bar = _bar(runs, "run")

    def ended(self, outcome: Outcome) -> None:
        self._bar.update()
        say(str(outcome))

    def close(self) -> None:
        self._bar.close()


class TaskLog(Observer):
    """A line in SLURM's log for each run that ends."""

    def ended(self, outcome: Outcome) -> None:
        say(str(outcome))
