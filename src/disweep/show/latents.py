"""What each latent of a run does, measured on a sample of its data."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from disweep import records
from disweep.datasets.base import ImageSet
from disweep.metrics.core.columns import ACTIVE_DEVIATION
from disweep.metrics.core.sample import Rows
from disweep.metrics.core.scoring import score_posterior
from disweep.models import evaluation
from disweep.models.batches import Images
from disweep.models.vae import kl_per_latent
from disweep.show.loading import LoadedRun

SAMPLE_SIZE = 2000
# A latent that is fading out passes the scores' rule long after the decoder has stopped using it.
_FAINT_KL = 0.05
MATRICES = {
    "mutual_information": {"_target_": "disweep.metrics.information.mig"},
    "dci_importance": {"_target_": "disweep.metrics.dci.dci"},
}


@dataclass(frozen=True)
class Latents:
    mean: Tensor
    factors: NDArray[Any] | None
    kl: Tensor

    @property
    def by_kl(self) -> Tensor:
        return self.kl.argsort(descending=True, stable=True)

    def is_active(self, latent: int) -> bool:
        """By the rule of the FactorVAE score and of `active_latents`."""
        return bool(self.mean[:, latent].std() >= ACTIVE_DEVIATION)

    def label(self, latent: int) -> str:
        kl = float(self.kl[latent])
        note = "\nnearly inactive" if kl < _FAINT_KL else ""
        return f"z{latent}  KL {kl:.2f}" + (note if self.is_active(latent) else "\ninactive")


def measure(run: LoadedRun, data: ImageSet, images: Images) -> Latents:
    rows = np.random.default_rng(0).permutation(len(data))[:SAMPLE_SIZE]
    mean, logvar = evaluation.encode(run.network, evaluation.rendered(images, rows, seed=0))
    return Latents(mean, None if data.factors is None else data.factors[rows], kl_per_latent(mean, logvar))


def matrices(run: LoadedRun, data: ImageSet, latents: Latents) -> dict[str, NDArray[Any]]:
    """Those that the run's scores were made from; where it has none, from the sample."""
    found = {}
    with suppress(OSError, ValueError, BadZipFile), np.load(run.folder / records.MATRICES) as stored:
        found = {name: stored[f"mean.{name}"] for name in MATRICES if f"mean.{name}" in stored}
    rows = np.arange(len(latents.mean))
    fitting = max(2, len(rows) * 3 // 4)
    for name, _, result in score_posterior(
        latents.mean.numpy(),
        torch.zeros_like(latents.mean).numpy(),
        latents.factors,
        Rows(rows, rows[:fitting], rows[fitting:]),
        factor_names=data.factor_names,
        categorical=data.categorical,
        seed=0,
        metrics={name: spec for name, spec in MATRICES.items() if name not in found},
        representations=["mean"],
    ):
        if name in result.matrices:
            found[name] = result.matrices[name]
    return {name: found[name] for name in MATRICES if name in found}
