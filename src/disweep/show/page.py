"""Drawing a run's figures and the page that links them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import jinja2
import pandas as pd
import torch
from torch import Tensor

from disweep.common import outputs
from disweep.common.console import warn
from disweep.common.errors import InputError
from disweep.datasets.base import ImageSet
from disweep.metrics.core.drawing import draw_matrices
from disweep.models import pictures
from disweep.results import records
from disweep.results.folder import RunFolder
from disweep.show import figures
from disweep.trained import pool
from disweep.trained.run import TrainedRun

_PAGE = "index.html"
_PICTURES = ("inputs", "samples", "traversal_grid", "latents", "matrices", "training")
_FILES = (_PAGE, "traversals.gif", *(f"{name}.png" for name in _PICTURES))
_EXAMPLES = 8
_FRAMES = 17


class _Part(NamedTuple):
    """A section of the page."""

    title: str
    caption: str
    files: list[str]


def write_page(run: TrainedRun, data_dir: Path | None, out: Path) -> Path:
    """Draw a run's figures, write the page that shows them, and return the page's path.

    Args:
        run: The model.
        data_dir: Where its data is, if that has moved.
        out: The folder for the page.
    """
    data, unlisted = _data(run, data_dir), _of_an_earlier_release(run, out)
    templates = jinja2.Environment(loader=jinja2.PackageLoader("disweep"), autoescape=True)
    with outputs.staged(out, "show", expected=[] if unlisted else [_PAGE], replaces="") as stage:
        with run.measuring():
            sections = list(_sections(run, data, stage))
        dataset = records.dataset_name(run.config["dataset"])
        page = templates.get_template("run.html").render(run=run, dataset=dataset, sections=sections)
        (stage / _PAGE).write_text(page, encoding="utf-8")
        for path in unlisted:
            path.unlink(missing_ok=True)
    return out / _PAGE


def _of_an_earlier_release(run: TrainedRun, out: Path) -> list[Path]:
    """The files in a run's own show folder, if a release that kept no list of its files wrote them."""
    if out.resolve() == run.folder.resolve() / "show" and not (out / outputs.MANIFEST).exists():
        with suppress(OSError):
            if b'<img src="traversal_grid.png" alt="Traversals">' in (out / _PAGE).read_bytes():
                return [out / name for name in _FILES]
    return []


def _data(run: TrainedRun, data_dir: Path | None) -> ImageSet | None:
    """None where the dataset is not at hand, as after copying a run from a cluster."""
    try:
        return run.open_data(data_dir)
    except InputError as error:
        if data_dir is not None:
            raise
        warn(f"{error} Showing what needs no data.")
        return None


def _sections(run: TrainedRun, data: ImageSet | None, out: Path) -> Iterator[_Part]:
    latents, notes = (None, ()) if data is None else figures.sample(pool.encoder_of(run.vae), data)
    if not run.takes_images or not run.vae.has_decoder:
        cause = "The model has no decoder" if run.takes_images else "The data are vectors"
        yield _Part("Pictures", f"{cause}, so there are no reconstructions, samples or traversals.", [])
    elif data is None or latents is None:
        yield _samples(run, out, seen=None)
        yield _traversals(run, out, torch.zeros(run.config["latents"]), None)
    else:
        yield from _decoded(run, data, out, latents)
    if data is not None and latents is not None and data.factors is not None:
        yield from _factor_sections(run, data, out, latents, " ".join(notes))
    try:
        losses = RunFolder(run.folder).losses()
    except InputError as error:
        warn(f"{error} The page has no training curves.")
        return
    if losses and len(losses[0]) > 1:
        figures.training_curves(out / "training.png", pd.DataFrame(losses))
        yield _Part("Training", "Each point is the mean over the steps since the last one.", ["training.png"])


def _decoded(run: TrainedRun, data: ImageSet, out: Path, latents: figures.Latents) -> Iterator[_Part]:
    examples = pool.example_images(pool.on_cpu(data), _EXAMPLES)
    figures.enlarged(pictures.reconstructions(run.vae, examples)).save(out / "inputs.png")
    yield _Part("Reconstructions", "Inputs, above what their codes decode to.", ["inputs.png"])
    if latents.kl is None:
        # An objective's own codes need not be the ones that its decoder takes.
        latents, _ = figures.sample(
            lambda batches: (torch.cat(list(map(run.vae.decodable, batches))).numpy(), None), data
        )
    yield _samples(run, out, seen=latents.codes if latents.kl is None else None)
    yield _traversals(run, out, run.vae.decodable(examples)[0], latents)


def _samples(run: TrainedRun, out: Path, seen: Tensor | None) -> _Part:
    size, generator = (3 * _EXAMPLES, run.config["latents"]), torch.Generator().manual_seed(0)
    if seen is None:
        z, origin = torch.randn(size, generator=generator), "from a standard normal distribution"
    else:
        z = seen.gather(0, torch.randint(len(seen), size, generator=generator))
        origin = "a latent at a time from the codes of the data"
    figures.enlarged(run.decode(z).unflatten(0, (3, -1))).save(out / "samples.png")
    return _Part("Samples", f"Decoded from codes drawn {origin}.", ["samples.png"])


def _traversals(run: TrainedRun, out: Path, code: Tensor, latents: figures.Latents | None) -> _Part:
    shown = (torch.arange(len(code)) if latents is None else latents.by_use)[: figures.MOST_LATENTS]
    if latents is None:
        labels, seen = [f"z{latent}" for latent in shown.tolist()], None
        anchor = "0, as the data is not at hand"
    else:
        labels = [latents.label(latent) for latent in shown.tolist()]
        seen, order = (latents.codes, "standard deviation") if latents.kl is None else (None, "KL, in nats")
        anchor = f"the first input's code. They are ordered by {order}; an inactive one barely varies"
    frames = pictures.traversals(run.vae, code, shown, _FRAMES, seen)
    figures.traversal_grid(out / "traversal_grid.png", frames[:, ::2], labels, own_values=seen is not None)
    figures.traversal_animation(out / "traversals.gif", frames, labels)
    caption = f"One latent moves, and the others stay at {anchor}."
    return _Part("Traversals", caption, ["traversal_grid.png", "traversals.gif"])


def _factor_sections(
    run: TrainedRun, data: ImageSet, out: Path, latents: figures.Latents, notes: str
) -> Iterator[_Part]:
    figures.latents_against_factors(out / "latents.png", latents, data.factor_names)
    caption = f"The codes of {len(latents.codes):,} rows, for up to ten latents and ten factors. {notes}"
    yield _Part("Latents against factors", caption, ["latents.png"])
    if matrices := figures.matrices(RunFolder(run.folder), data, latents):
        names = [f"z{latent}" for latent in range(latents.codes.shape[1])]
        draw_matrices(matrices, data.factor_names, out / "matrices.png", latent_names=names)
        caption = (
            "Disentangled codes have at most one strong cell in each row and column. "
            "A factor with many values shows some information even in noise."
        )
        yield _Part("Matrices", caption, ["matrices.png"])
