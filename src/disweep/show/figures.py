"""What each latent of a run does, measured on a sample of its data, and the figures of its page."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from torch import Tensor

from disweep.datasets.base import ImageSet
from disweep.metrics.core.columns import ACTIVE_DEVIATION
from disweep.metrics.core.sample import Rows
from disweep.metrics.core.scoring import score_posterior
from disweep.models.losses import kl_per_latent
from disweep.models.pictures import TRAVERSAL_RANGE, grid
from disweep.results.folder import RunFolder
from disweep.trained import pool

SAMPLE_SIZE = 2000
# A latent that is fading out passes the scores' rule long after the decoder has stopped using it.
_FAINT_KL = 0.05
MATRICES = {
    "mutual_information": {"_target_": "disweep.metrics.information.mig"},
    "dci_importance": {"_target_": "disweep.metrics.dci.dci"},
}
MOST_LATENTS = 32
_MOST_PLOTTED = 10
_INK, _FADED = "#0072b2", "#9a9a9a"
_TILE_PIXELS = 96
_TILES_PER_ROW = 5


@dataclass(frozen=True)
class Latents:
    """The codes of a sample of the data, with the factors and each latent's KL."""

    codes: Tensor
    factors: NDArray[Any] | None
    kl: Tensor | None
    """None for codes that are not a posterior's means."""

    @property
    def by_use(self) -> Tensor:
        """The latents' numbers, the most used first."""
        return (self.codes.std(0) if self.kl is None else self.kl).argsort(descending=True, stable=True)

    def is_active(self, latent: int) -> bool:
        """Return whether `latent` varies enough to count in the FactorVAE score and `active_latents`."""
        return bool(self.codes[:, latent].std() >= ACTIVE_DEVIATION)

    def label(self, latent: int) -> str:
        """Return the name of `latent`, with how much it is used."""
        note = "" if self.is_active(latent) else "\ninactive"
        if self.kl is None:
            return f"z{latent}  sd {self.codes[:, latent].std():.2f}{note}"
        faint = "\nnearly inactive" if self.kl[latent] < _FAINT_KL else ""
        return f"z{latent}  KL {self.kl[latent]:.2f}{note or faint}"


def sample(encode: pool.Encode, data: ImageSet) -> tuple[Latents, tuple[str, ...]]:
    """Return what `encode` makes of a fixed sample of the labelled rows of `data`, and notes on it."""
    rows = np.random.default_rng(0).permutation(data.labelled_rows)[:SAMPLE_SIZE]
    encoded = pool.encode_pool(encode, data, pool.unsplit(rows), seed=0, render_seed=0)
    codes = torch.from_numpy(encoded.codes)
    kl = None if encoded.logvar is None else kl_per_latent(codes, torch.from_numpy(encoded.logvar))
    return Latents(codes, encoded.factors, kl), encoded.notes


def matrices(run: RunFolder, data: ImageSet, latents: Latents) -> dict[str, NDArray[Any]]:
    """Return the matrices behind the scores of `run`. Those that it lacks come from `latents` of `data`."""
    stored = run.matrices()
    known = {name: stored[f"mean.{name}"] for name in MATRICES if f"mean.{name}" in stored}
    rows = np.arange(len(latents.codes))
    fitting = max(2, len(rows) * 3 // 4)
    for name, _, result in score_posterior(
        latents.codes.numpy(),
        torch.zeros_like(latents.codes).numpy(),
        latents.factors,
        Rows(rows, rows[:fitting], rows[fitting:]),
        factor_names=data.factor_names,
        categorical=data.categorical,
        seed=0,
        metrics={name: spec for name, spec in MATRICES.items() if name not in known},
        representations=["mean"],
    ):
        if name in result.matrices:
            known[name] = result.matrices[name]
    return {name: known[name] for name in MATRICES if name in known}


def enlarged(images: Tensor) -> Image.Image:
    """Return a grid of `images`, in which small ones are enlarged to about 128 pixels."""
    picture = grid(images)
    factor = max(1, 128 // images.shape[-1])
    return picture.resize((picture.width * factor, picture.height * factor), Image.Resampling.NEAREST)


def traversal_grid(path: Path, frames: Tensor, labels: Sequence[str], *, own_values: bool) -> None:
    """Draw a row of images for each latent.

    Args:
        path: The picture's file.
        frames: The images, by latent and value.
        labels: Each latent's label.
        own_values: Whether the latents move through their values in the data, and not the prior's range.
    """
    rows, columns = frames.shape[:2]
    figure = Figure(figsize=(0.62 * columns + 1.6, 0.62 * rows + 0.55), layout="constrained")
    axes = figure.subplots()
    axes.imshow(grid(frames), extent=(0, columns, rows, 0), interpolation="nearest")
    values = np.linspace(-TRAVERSAL_RANGE, TRAVERSAL_RANGE, columns)
    ticks = ["least", *[""] * (columns - 2), "greatest"] if own_values else [f"{value:g}" for value in values]
    axes.set_xticks(np.arange(columns) + 0.5, ticks)
    axes.set_yticks(np.arange(rows) + 0.5, labels)
    for label in axes.get_yticklabels():
        label.set_color(_FADED if "inactive" in label.get_text() else "black")
    axes.set_xlabel("value of the latent")
    axes.tick_params(length=0, labelsize=9)
    axes.spines[:].set_visible(False)
    figure.savefig(path, dpi=120)


def traversal_animation(path: Path, frames: Tensor, labels: Sequence[str]) -> None:
    """Write a GIF to `path` with a tile for each of the `labels`, which plays its `frames` there and back."""
    across = min(len(labels), _TILES_PER_ROW)
    width, height = _TILE_PIXELS + 6, _TILE_PIXELS + 34
    pages = []
    for moment in range(frames.shape[1]):
        page = Image.new("RGB", (across * width, -(-len(labels) // across) * height), "white")
        for position, label in enumerate(labels):
            row, column = divmod(position, across)
            tile = grid(frames[position, moment][None, None]).resize(
                (_TILE_PIXELS,) * 2, Image.Resampling.NEAREST
            )
            page.paste(tile, (column * width + 3, row * height + 3))
            ink = _FADED if "inactive" in label else "black"
            ImageDraw.Draw(page).text(
                (column * width + 3, row * height + _TILE_PIXELS + 5), label, ink, spacing=1
            )
        pages.append(page)
    pages[0].save(path, save_all=True, append_images=pages[1:] + pages[-2:0:-1], duration=80, loop=0)


def latents_against_factors(path: Path, latents: Latents, names: Sequence[str]) -> None:
    """Draw to `path` a scatter plot of each of the `latents` against each factor in `names`."""
    assert latents.factors is not None
    shown, names = latents.by_use[:_MOST_PLOTTED].tolist(), names[:_MOST_PLOTTED]
    figure = Figure(figsize=(1.6 * len(names) + 1.3, 0.95 * len(shown) + 0.6))
    panels = figure.subplots(len(shown), len(names), sharex="col", sharey=True, squeeze=False)
    width, height = figure.get_size_inches()
    figure.subplots_adjust(1.2 / width, 0.55 / height, 1 - 0.1 / width, 1 - 0.05 / height, 0.08, 0.1)
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(latents.codes))
    for column, name in enumerate(names):
        values = latents.factors[:, column].astype(float)
        # Spreading whole numbers a little shows how many points share each.
        positions = values + jitter if np.all(values % 1 == 0) else values
        for row, latent in enumerate(shown):
            colour = _INK if latents.is_active(latent) else _FADED
            panels[row, column].plot(
                positions, latents.codes[:, latent], ".", color=colour, ms=1.5, alpha=0.3
            )
            panels[row, column].tick_params(labelsize=8, length=2)
            panels[row, 0].set_ylabel(latents.label(latent), rotation=0, ha="right", va="center", fontsize=9)
        panels[-1, column].set_xlabel(name[:22], parse_math=False, fontsize=9)
    figure.savefig(path, dpi=110)


def training_curves(path: Path, log: pd.DataFrame) -> None:
    """Draw to `path` each term of the loss `log` over the steps."""
    terms = [name for name in log.columns if name != "step"]
    rows = -(-len(terms) // 3)
    figure = Figure(figsize=(9.5, 2.4 * rows), layout="constrained")
    for position, name in enumerate(terms):
        axes = figure.add_subplot(rows, 3, position + 1)
        axes.plot(log["step"], log[name], color=_INK, marker="." if len(log) < 20 else None)
        # The first steps' losses dwarf the rest, which is the part worth seeing.
        settled = log[name].iloc[len(log) // 20 :]
        if len(log) >= 20 and (margin := 0.1 * (settled.max() - settled.min())) > 0:
            axes.set_ylim(settled.min() - margin, settled.max() + margin)
        axes.set_title(str(name), parse_math=False, fontsize=10)
        axes.set_xlabel("step")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
