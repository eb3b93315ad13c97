"""Drawing a run's figures and the page that links them."""

import io
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jinja2
import pandas as pd
import torch
from torch import Tensor

from disweep.common.errors import InputError
from disweep.common.files import ensure_writable, write_bytes
from disweep.datasets.base import ImageSet
from disweep.metrics.core.drawing import draw_matrices
from disweep.models import pictures
from disweep.models.cpu.threads import computing_on, usable_cores
from disweep.results import records
from disweep.show import figures
from disweep.sweep.run.measuring import example_images
from disweep.trained.encoding import on_cpu
from disweep.trained.run import TrainedRun

log = logging.getLogger(__name__)

_EXAMPLES = 8
_FRAMES = 17


class Section(NamedTuple):
    title: str
    caption: str
    files: list[str]


def write_page(run: TrainedRun, data_dir: Path | None, out: Path) -> Path:
    ensure_writable(out)
    data = _data(run, data_dir)
    templates = jinja2.Environment(loader=jinja2.PackageLoader("disweep"), autoescape=True)
    # Drawn elsewhere first, so that a full disk leaves no half of a picture.
    with tempfile.TemporaryDirectory(prefix="disweep-show-") as stage:
        with torch.no_grad(), computing_on(usable_cores()):
            sections = list(_sections(run, data, Path(stage)))
        files = {name: Path(stage, name).read_bytes() for section in sections for name in section.files}
    files["index.html"] = templates.get_template("run.html").render(run=run, sections=sections).encode()
    try:
        for name, content in files.items():
            write_bytes(out / name, content)
    except OSError as error:
        raise InputError(
            f"Cannot write to {out}: {error.strerror}. Choose another folder with --out."
        ) from error
    return out / "index.html"


def _data(run: TrainedRun, data_dir: Path | None) -> ImageSet | None:
    """None where the dataset is not at hand, as after copying a run from a cluster."""
    try:
        return run.open_data(data_dir)
    except InputError as error:
        if data_dir is not None:
            raise
        log.warning("%s Showing what needs no data.", error)
        return None


def _sections(run: TrainedRun, data: ImageSet | None, out: Path) -> Iterator[Section]:
    if data is None:
        yield _samples(run, out, seen=None)
        yield _traversals(run, out, torch.zeros(run.config["latents"]), None)
    else:
        images = on_cpu(data)
        examples = example_images(images, _EXAMPLES)
        figures.enlarged(pictures.reconstructions(run.vae, examples)).save(out / "inputs.png")
        yield Section("Reconstructions", "Inputs, above what their codes decode to.", ["inputs.png"])
        scored, drawn = figures.measure(run.vae, data, images)
        yield _samples(run, out, seen=drawn.codes if drawn.kl is None else None)
        yield _traversals(run, out, run.vae.decodable(examples)[0], drawn)
        if data.factors is not None:
            yield from _factor_sections(run, data, out, scored)
    if (losses := _loss_log(run.folder / records.LOSS_LOG)) is not None:
        figures.training_curves(out / "training.png", losses)
        yield Section(
            "Training", "Each point is the mean over the steps since the one before.", ["training.png"]
        )


def _samples(run: TrainedRun, out: Path, seen: Tensor | None) -> Section:
    size, generator = (3 * _EXAMPLES, run.config["latents"]), torch.Generator().manual_seed(0)
    if seen is None:
        z, origin = torch.randn(size, generator=generator), "from a standard normal distribution"
    else:
        z = seen.gather(0, torch.randint(len(seen), size, generator=generator))
        origin = "a latent at a time from the codes of the data"
    figures.enlarged(run.decode(z).unflatten(0, (3, -1))).save(out / "samples.png")
    return Section("Samples", f"Decoded from codes drawn {origin}.", ["samples.png"])


def _traversals(run: TrainedRun, out: Path, code: Tensor, latents: figures.Latents | None) -> Section:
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
    return Section("Traversals", caption, ["traversal_grid.png", "traversals.gif"])


def _factor_sections(
    run: TrainedRun, data: ImageSet, out: Path, latents: figures.Latents
) -> Iterator[Section]:
    figures.latents_against_factors(out / "latents.png", latents, data.factor_names)
    caption = f"The codes of {len(latents.codes):,} images, for up to ten latents and ten factors."
    yield Section("Latents against factors", caption, ["latents.png"])
    if matrices := figures.matrices(run.folder, data, latents):
        names = [f"z{latent}" for latent in range(latents.codes.shape[1])]
        draw_matrices(matrices, data.factor_names, out / "matrices.png", latent_names=names)
        caption = (
            "Disentangled codes have at most one strong cell in each row and column. "
            "A factor with many values shows some information even in noise."
        )
        yield Section("Matrices", caption, ["matrices.png"])


def _loss_log(path: Path) -> pd.DataFrame | None:
    try:
        content = path.read_bytes()
        # A row that is cut inside its last number would read as another number.
        if not content.endswith(b"\n"):
            raise ValueError("it is cut off")
        losses = pd.read_csv(io.BytesIO(content), dtype=float)
        if losses.empty or len(losses.columns) < 2 or losses.columns[0] != "step":
            raise ValueError("it has no steps with losses")
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        log.warning("%s is passed over, so the page has no training curves: %s.", path, str(error).strip())
        return None
    return losses
