"""Drawing a run's figures and the page that links them."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jinja2
import torch

from disweep import records
from disweep.files import ensure_writable, write_bytes
from disweep.metrics.core.drawing import draw_matrices
from disweep.models import pictures
from disweep.models.cpu.threads import computing_on
from disweep.models.training.batches import Images
from disweep.show import figures
from disweep.show.loading import LoadedRun
from disweep.sweep.execution.devices import usable_cores
from disweep.sweep.run.measuring import example_images
from disweep.tables import read_table

_EXAMPLES = 8
_FRAMES = 17


class Section(NamedTuple):
    title: str
    caption: str
    files: list[str]


def write_page(run: LoadedRun, out: Path) -> Path:
    ensure_writable(out)
    with torch.no_grad(), computing_on(usable_cores()):
        sections = list(_sections(run, out))
    templates = jinja2.Environment(loader=jinja2.PackageLoader("disweep"), autoescape=True)
    write_bytes(
        out / "index.html", templates.get_template("run.html").render(run=run, sections=sections).encode()
    )
    return out / "index.html"


def _sections(run: LoadedRun, out: Path) -> Iterator[Section]:
    if run.data is None:
        origin = torch.zeros(run.config["latents"])
        shown = torch.arange(len(origin))[: figures.MOST_LATENTS]
        yield _samples(run, out)
        yield _traversals(
            run, out, origin, shown, [f"z{n}" for n in shown.tolist()], "0, as the data is not at hand"
        )
    else:
        device = torch.device("cpu")
        images = Images(run.data.stored, run.data.renderer(device), device)
        examples = example_images(images, _EXAMPLES)
        figures.enlarged(pictures.reconstructions(run.network, examples)).save(out / "inputs.png")
        yield Section(
            "Reconstructions", "Inputs, above what their posterior means decode to.", ["inputs.png"]
        )
        yield _samples(run, out)
        measured = figures.measure(run, run.data, images)
        shown = measured.by_kl[: figures.MOST_LATENTS]
        labels = [measured.label(latent) for latent in shown.tolist()]
        anchor = (
            "the first input's code. They are ordered by KL, in nats; an inactive one's mean barely varies"
        )
        yield _traversals(run, out, run.network.encode(examples)[0][0], shown, labels, anchor)
        if measured.factors is not None:
            yield from _factor_sections(run, out, measured)
    if (run.folder / records.LOSS_LOG).exists():
        figures.training_curves(out / "training.png", read_table(run.folder / records.LOSS_LOG))
        yield Section(
            "Training", "Each point is the mean over the steps since the one before.", ["training.png"]
        )


def _samples(run: LoadedRun, out: Path) -> Section:
    z = torch.randn(3 * _EXAMPLES, run.config["latents"], generator=torch.Generator().manual_seed(0))
    figures.enlarged(run.network.decode(z).sigmoid().unflatten(0, (3, -1))).save(out / "samples.png")
    return Section("Samples", "Decoded from codes drawn from the prior.", ["samples.png"])


def _traversals(
    run: LoadedRun, out: Path, code: torch.Tensor, shown: torch.Tensor, labels: list[str], anchor: str
) -> Section:
    frames = pictures.traversals(run.network, code, shown, _FRAMES)
    figures.traversal_grid(out / "traversal_grid.png", frames[:, ::2], labels)
    figures.traversal_animation(out / "traversals.gif", frames, labels)
    caption = f"One latent moves, and the others stay at {anchor}."
    return Section("Traversals", caption, ["traversal_grid.png", "traversals.gif"])


def _factor_sections(run: LoadedRun, out: Path, measured: figures.Latents) -> Iterator[Section]:
    assert run.data is not None
    figures.latents_against_factors(out / "latents.png", measured, run.data.factor_names)
    caption = f"Posterior means of {len(measured.mean):,} images, for up to ten latents and ten factors."
    yield Section("Latents against factors", caption, ["latents.png"])
    if matrices := figures.matrices(run, run.data, measured):
        names = [f"z{latent}" for latent in range(run.config["latents"])]
        draw_matrices(matrices, run.data.factor_names, out / "matrices.png", latent_names=names)
        caption = (
            "Of the posterior mean. Disentangled codes have at most one strong cell in each row and column. "
            "A factor with many values shows some information even in noise."
        )
        yield Section("Matrices", caption, ["matrices.png"])
