"""An objective that a test can pause, break or kill: through files, so that the run keeps its identity."""

import os
import signal
import time
from pathlib import Path

import torch

from disweep.models import Objective

PAUSE_STEP = 30


class Scripted(Objective):
    """A beta-VAE with a little noise from torch's own generator.

    In the folder $SCRIPT, `fail-B`, `nan-B` and `kill-B` do that to the run of strength B. `slow` makes each
    step from PAUSE_STEP on take a while, and the run then writes its process id to `pid`. `ecc-NODE`
    makes every step on that node fail as a broken GPU does.
    """

    def __init__(self, beta):
        super().__init__()
        self.beta = beta

    def regularizer(self, posterior):
        script = Path(os.environ["SCRIPT"])
        if (script / f"fail-{self.beta}").exists():
            raise RuntimeError("scripted failure")
        if (script / f"ecc-{os.environ.get('SLURMD_NODENAME')}").exists():
            raise RuntimeError("CUDA error: uncorrectable ECC error encountered")
        if (script / f"kill-{self.beta}").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        if (script / f"nan-{self.beta}").exists() and posterior.step >= 2:
            return posterior.kl * torch.nan
        if (script / "slow").exists() and posterior.step >= PAUSE_STEP:
            (script / "pid.new").write_text(str(os.getpid()))
            (script / "pid.new").replace(script / "pid")
            time.sleep(0.5)
        return self.beta * posterior.kl * (1 + 0.01 * torch.rand(()))


def broken_metric(codes, factors):
    raise RuntimeError("scripted metric failure")
