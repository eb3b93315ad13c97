"""What a run measures and draws of its weights, and the pool of codes that it hands to scoring."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from disweep import factory
from disweep.common.files import replacing
from disweep.common.seeding import stream_seed
from disweep.config import Config
from disweep.datasets.base import ImageSet
from disweep.models import evaluation, pictures
from disweep.models.few_labels import SemiSupervised
from disweep.models.samplers import Labelled
from disweep.models.training.batches import Batches, Images
from disweep.models.training.generators import seeded
from disweep.models.training.storage import Checkpoint
from disweep.models.vae import VAE
from disweep.results import records
from disweep.results.records import Json
from disweep.trained.pool import CodesAndLogvar, Pool, encode_pool, encoder_of, example_images, scored_rows

_IMAGES_SHOWN = 8
_IMAGES_FOR_KL = 128
_LATENTS_SHOWN = 10
_TRAVERSAL_STEPS = 7


class DivergedError(Exception):
    """The run's numbers stopped being finite. That is its result, not a failure."""


class Measurer:
    """Measures the models of a run with this `config` on its `data`, whose `images` are on its device."""

    def __init__(self, config: Config, data: ImageSet, images: Images) -> None:
        self.config, self.data, self.images = config, data, images

    def batches(self) -> Batches:
        """Return new batches. They have their own sampler, so measuring never moves that of the training."""
        config, sampler = self.config, factory.build_sampler(self.config, self.data)
        return Batches(self.images, sampler, config.batch_size, config.latents, config.likelihood)

    @contextmanager
    def measuring(self, weights: Checkpoint) -> Iterator[VAE]:
        """Yield the model of stored `weights`, so that a score added later is the one it would have been.

        The process's generators are put back afterwards, since training may be drawing from them.
        """
        vae = factory.trained_vae(self.config, weights).to(self.images.device)
        with seeded(self.config.seed, self.images.device):
            yield vae

    def training_values(self, vae: VAE, step: int) -> Json:
        """Return the losses of `vae`, which has had `step` updates, on fresh batches."""
        config, batches = self.config, self.batches()
        batches.seed(lambda name: stream_seed(config.seed, "evaluation", name))
        values = evaluation.average_losses(vae, batches, config.eval_batches, step)
        if config.holdout and vae.has_decoder:
            _, held_out = factory.split_rows(len(self.images), config.holdout)
            shown = evaluation.rendered(self.images, held_out, stream_seed(config.seed, "holdout"))
            values["reconstruction_error"] = evaluation.squared_error_per_pixel(vae, shown)
        if isinstance(vae.objective, SemiSupervised) and isinstance(batches.sampler, Labelled):
            rows, labels = batches.sampler.validation()
            shown = evaluation.rendered(self.images, rows.cpu().numpy(), stream_seed(config.seed, "labels"))
            values["validation_loss"] = vae.objective.validation_loss(vae.network, shown, labels)
        if not all(value is None or math.isfinite(value) for value in values.values()):
            raise DivergedError("the trained model's loss is not finite")
        return values

    @torch.no_grad()
    def save_pictures(self, vae: VAE, folder: Path) -> None:
        """Save small pictures of `vae` in `folder`, so that the report needs neither PyTorch nor the data."""
        if not vae.has_decoder or not self.data.is_images:
            return
        examples = example_images(self.images, _IMAGES_FOR_KL)
        codes, latents = vae.decodable(examples), pictures.latents_by_use(vae, examples)[:_LATENTS_SHOWN]
        sheets = {
            records.RECONSTRUCTIONS: pictures.reconstructions(vae, examples[:_IMAGES_SHOWN]),
            records.TRAVERSALS: pictures.traversals(vae, codes[0], latents, _TRAVERSAL_STEPS, codes),
        }
        for name, sheet in sheets.items():
            with replacing(folder / name) as temporary:
                pictures.grid(sheet).save(temporary)

    def pool(self, vae: VAE, metrics: Json) -> Pool | None:
        """Return the codes of `vae` that these `metrics` need, or None if there is no metric."""
        if not metrics:
            return None

        def encode(batches: Iterable[Tensor]) -> CodesAndLogvar:
            codes, logvar = encoder_of(vae)(batches)
            with np.errstate(over="ignore"):
                if not np.isfinite(codes).all() or not (logvar is None or np.isfinite(np.exp(logvar)).all()):
                    raise DivergedError("the trained model's codes are not finite")
            return codes, logvar

        config, rows = self.config, scored_rows(self.config, self.data)
        # Codes with noise must not depend on what was measured before them.
        with seeded(config.seed, self.images.device):
            pool = encode_pool(encode, self.data, rows, seed=config.seed, metrics=metrics, images=self.images)
        return replace(pool, device=str(self.images.device))
