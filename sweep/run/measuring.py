"""What a run measures and draws of its weights, and the pool of codes that it hands to scoring."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from disweep import factory
from disweep.common.files import replacing
from disweep.common.seeding import stream_seed
from disweep.config import Config
from disweep.datasets.base import ImageSet
from disweep.metrics.core.columns import FIT_ROWS, TEST_ROWS
from disweep.metrics.core.sample import Rows, choose_rows, dataset_factors
from disweep.metrics.core.scoring import encode_extras
from disweep.models import evaluation, pictures
from disweep.models.base import Sampler
from disweep.models.few_labels import SemiSupervised
from disweep.models.samplers import Labelled
from disweep.models.training.batches import Batches, Images
from disweep.models.training.storage import Checkpoint
from disweep.models.vae import VAE
from disweep.results import records
from disweep.results.records import Json
from disweep.sweep.run.results import Pool

_IMAGES_SHOWN = 8
_IMAGES_FOR_KL = 128
_LATENTS_SHOWN = 10
_TRAVERSAL_STEPS = 7


class DivergedError(Exception):
    """The run's numbers stopped being finite. That is its result, not a failure."""


def example_images(images: Images, count: int) -> torch.Tensor:
    """The same images for every run on a dataset, so that their pictures can be compared."""
    rows = np.random.default_rng(stream_seed(0, "examples")).integers(len(images), size=count)
    return torch.cat(list(evaluation.rendered(images, rows, stream_seed(0, "examples"))))


class Measurer:
    """Measures one run's models on its dataset."""

    def __init__(self, config: Config, data: ImageSet, images: Images) -> None:
        self.config, self.data, self.images = config, data, images

    @cached_property
    def _sampler(self) -> Sampler:
        return factory.build_sampler(self.config, self.data)

    def batches(self) -> Batches:
        config = self.config
        return Batches(self.images, self._sampler, config.batch_size, config.latents, config.likelihood)

    @contextmanager
    def measuring(self, weights: Checkpoint) -> Iterator[VAE]:
        """Always rebuilt from stored weights, so that a score added later is the one it would have been.

        PyTorch's own generators are put back afterwards, since training may be drawing from them.
        """
        device = self.images.device
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            vae = factory.trained_vae(self.config, weights).to(device)
            torch.default_generator.manual_seed(self.config.seed)
            yield vae

    def training_values(self, vae: VAE, step: int) -> Json:
        config, batches = self.config, self.batches()
        batches.seed(lambda name: stream_seed(config.seed, "evaluation", name))
        values = evaluation.average_losses(vae, batches, config.eval_batches, step)
        if config.holdout:
            _, held_out = factory.split_rows(len(self.images), config.holdout)
            shown = evaluation.rendered(self.images, held_out, stream_seed(config.seed, "holdout"))
            values["reconstruction_error"] = evaluation.squared_error_per_pixel(vae, shown)
        if isinstance(vae.objective, SemiSupervised) and isinstance(self._sampler, Labelled):
            rows, labels = self._sampler.validation()
            shown = evaluation.rendered(self.images, rows.cpu().numpy(), stream_seed(config.seed, "labels"))
            values["validation_loss"] = vae.objective.validation_loss(vae.network, shown, labels)
        if not all(value is None or math.isfinite(value) for value in values.values()):
            raise DivergedError("the trained model's loss is not finite")
        return values

    @torch.no_grad()
    def save_pictures(self, vae: VAE, folder: Path) -> None:
        """Small ones, so that the report needs neither torch nor the data."""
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
        """The codes that these metrics need."""
        if not metrics:
            return None
        data, rows = self.data, self._scored_rows()
        codes, logvar = self._encode(vae, rows.images)
        factors = None if data.factors is None else np.asarray(data.factors[rows.images])
        whole = dataset_factors(data.factors, data.factor_names, data.categorical)
        extras = encode_extras(metrics, whole, self.config.seed, lambda name, at: self._encode(vae, at, name))
        return Pool(codes, logvar, factors, data.factor_names, data.categorical, rows, extras)

    def _scored_rows(self) -> Rows:
        config, scoring = self.config, self.config.scoring
        choose = partial(
            choose_rows, seed=config.seed, fit_rows=scoring.fit_rows, test_rows=scoring.test_rows
        )
        if scoring.distribution == "uniform":
            return choose(len(self.data), disjoint=scoring.disjoint)
        # The whole pool is drawn, repeats and all, since some metrics take their own rows from it.
        count = max(scoring.fit_rows + scoring.test_rows, FIT_ROWS + TEST_ROWS)
        # A sampler of its own, on the CPU, so that the rows are the same on every device.
        sampler = factory.build_sampler(config, self.data)
        generator = torch.Generator().manual_seed(stream_seed(config.seed, "scoring", "sampler"))
        steps = torch.arange(math.ceil(count / config.batch_size))
        drawn = torch.cat([sampler.draw(config.batch_size, step, generator).rows for step in steps])
        within = choose(len(drawn), disjoint=True)
        return replace(within, images=np.sort(drawn.numpy())[within.images])

    def _encode(self, vae: VAE, rows: NDArray[Any], *stream: str) -> tuple[NDArray[Any], NDArray[Any] | None]:
        shown = evaluation.rendered(self.images, rows, stream_seed(self.config.seed, "pool", *stream))
        codes, logvar = evaluation.encode(vae, shown)
        if not codes.isfinite().all() or (logvar is not None and not logvar.exp().isfinite().all()):
            raise DivergedError("the trained model's codes are not finite")
        return codes.numpy(), None if logvar is None else logvar.numpy()
