"""What a run measures and draws once it is trained, and the pool that it hands to scoring."""

import math
from pathlib import Path

import numpy as np
import torch

from disweep import records
from disweep.config import Config
from disweep.datasets.base import ImageSet
from disweep.files import replacing
from disweep.metrics.core.sample import choose_rows
from disweep.models import evaluation, pictures
from disweep.models.base import Network
from disweep.models.batches import Images
from disweep.models.vae import kl_per_latent
from disweep.records import Json
from disweep.seeding import stream_seed
from disweep.sweep.run.results import Pool
from disweep.sweep.run.training import DivergedError, batches_for, split_rows

_IMAGES_SHOWN = 8
_IMAGES_FOR_KL = 128
_LATENTS_SHOWN = 10
_TRAVERSAL_STEPS = 7


def training_values(config: Config, network: Network, images: Images) -> Json:
    batches = batches_for(config, images)
    batches.seed(lambda name: stream_seed(config.seed, "evaluation", name))
    values = evaluation.average_losses(network, batches, config.eval_batches)
    if config.holdout:
        _, held_out = split_rows(len(images), config.holdout)
        shown = evaluation.rendered(images, held_out, stream_seed(config.seed, "holdout"))
        values["reconstruction_error"] = evaluation.squared_error_per_pixel(network, shown)
    if not all(map(math.isfinite, values.values())):
        raise DivergedError("the trained model's loss is not finite")
    return values


def example_images(images: Images, count: int) -> torch.Tensor:
    """The same images for every run on a dataset, so that their pictures can be compared."""
    rows = np.random.default_rng(stream_seed(0, "examples")).integers(len(images), size=count)
    return torch.cat(list(evaluation.rendered(images, rows, stream_seed(0, "examples"))))


@torch.no_grad()
def save_pictures(folder: Path, network: Network, images: Images) -> None:
    """Small ones, so that the report needs neither torch nor the data."""
    examples = example_images(images, _IMAGES_FOR_KL)
    mean, logvar = network.encode(examples)
    by_kl = kl_per_latent(mean, logvar).argsort(descending=True)[:_LATENTS_SHOWN]
    sheets = {
        records.RECONSTRUCTIONS: pictures.reconstructions(network, examples[:_IMAGES_SHOWN]),
        records.TRAVERSALS: pictures.traversals(network, mean[0], by_kl, _TRAVERSAL_STEPS),
    }
    for name, sheet in sheets.items():
        with replacing(folder / name) as temporary:
            pictures.grid(sheet).save(temporary)


def encode_pool(config: Config, network: Network, data: ImageSet, images: Images) -> Pool:
    scoring = config.scoring
    rows = choose_rows(
        len(data),
        seed=config.seed,
        fit_rows=scoring.fit_rows,
        test_rows=scoring.test_rows,
        disjoint=scoring.disjoint,
    )
    shown = evaluation.rendered(images, rows.images, stream_seed(config.seed, "pool"))
    mean, logvar = evaluation.encode(network, shown)
    if not (mean.isfinite().all() and logvar.exp().isfinite().all()):
        raise DivergedError("the trained model's codes are not finite")
    factors = None if data.factors is None else np.asarray(data.factors[rows.images])
    return Pool(mean.numpy(), logvar.numpy(), factors, data.factor_names, data.categorical, rows)
