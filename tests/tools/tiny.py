"""Runs that take a fraction of a second, and ways to read them."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

from disweep.cli import main
from disweep.results import records
from disweep.sweep.run.run import Run

MODELS = ["beta_vae", "annealed_vae", "factor_vae", "beta_tcvae", "dip_vae_i", "dip_vae_ii"]
PLUGINS = Path(__file__).parent / "plugins"
SETTINGS = {
    "dataset.size": "16",
    "dataset.factor_sizes": "[3,2,2,4,4]",
    "network.channels": "[16,16]",
    "network.kernels": "[4,2]",
    "network.hidden": "16",
    "batch_size": "20",
    "steps": "6",
    "eval_batches": "2",
    "metrics": "mig",
    "scoring.fit_rows": "300",
    "scoring.test_rows": "100",
}


def words(out, *overrides):
    given = {override.partition("=")[0] for override in overrides}
    tiny = [f"{key}={value}" for key, value in SETTINGS.items() if key not in given]
    return ["run", f"--config-dir={PLUGINS}", *tiny, f"out={out}", *overrides]


def run(out, *overrides):
    return main(words(out, *overrides))


def run_until(step, out, *overrides):
    """A run that gets a Ctrl-C after `step`."""
    advance = Run.advance

    def interrupt(run):
        advance(run)
        if run.step == step:
            signal.raise_signal(signal.SIGINT)

    with mock.patch.object(Run, "advance", interrupt):
        assert run(out, *overrides) == 130


def start(out, *overrides, **options):
    """The same in a process of its own, which can be sent signals."""
    return subprocess.Popen([sys.executable, "-m", "disweep", *words(out, *overrides)], text=True, **options)


def results(out):
    return [json.loads(path.read_text()) for path in sorted(out.glob(f"*/*/*/{records.METRICS}"))]


def only_folder(out):
    (folder,) = records.run_folders(out)
    return folder


def numbers(out):
    """All that must not depend on how the runs were scheduled or interrupted."""
    return {
        result["id"]: (
            {key: value for key, value in result["training"].items() if key != "seconds"},
            result["scores"],
            next(out.glob(f"*/*/*{result['id']}/{records.LOSS_LOG}")).read_text(),
        )
        for result in results(out)
    }


def status(out, capsys):
    capsys.readouterr()
    assert main(["status", str(out), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def wait_until(condition, seconds=240, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)
    return value
