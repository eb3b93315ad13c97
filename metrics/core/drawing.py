"""Heat maps of the matrices behind the scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from disweep.common.errors import InputError
from disweep.common.files import ensure_writable, replacing
from disweep.metrics.core.columns import Array, Indices

TITLES = {
    "mutual_information": "Mutual information (nats)",
    "dci_importance": "DCI importance",
    "sap": "SAP accuracy",
    "squared_correlation": "Squared correlation",
    "irs": "Interventional robustness",
    "factor_vae_votes": "FactorVAE votes",
    "correlation": "Absolute correlation",
    "nmi": "Share of entropy (InfoMEC)",
    "sap_kumar": "SAP of Kumar et al.",
}
_MOST_LATENTS = 32
_CELL_WIDTH, _CELL_HEIGHT = 0.46, 0.27
_WIDEST_FIGURE = 14


def check_picture_path(path: Path) -> None:
    """Refuse a `path` that names no format of picture or whose folder cannot be written."""
    if path.suffix.lower() not in (".png", ".pdf", ".svg") or path.is_dir():
        raise InputError(f"Cannot draw to {path}. Give a file name that ends in .png, .pdf or .svg.")
    ensure_writable(path.parent)


def draw_matrices(
    matrices: Mapping[str, Array],
    factor_names: Sequence[str],
    path: Path,
    *,
    latent_names: Sequence[str] | None = None,
) -> None:
    """Save a picture with a heat map for each matrix.

    Of many latents, it shows those that rank highest for some factor in the first matrix.

    Args:
        matrices: By name, each of shape (latents, factors).
        factor_names: A name for each column.
        path: The file, which is replaced. A command gives a path from `common.outputs`.
        latent_names: A name for each row. By default the rows are numbered.
    """
    if not matrices:
        raise InputError("There are no matrices to draw, because there are no factors.")
    check_picture_path(path)
    first = next(iter(matrices.values()))
    shown = _leading_latents(first)
    labels = [_short(latent_names[row]) if latent_names else str(row) for row in shown]
    factor_labels = [_short(str(name)) for name in factor_names]

    width = max(_CELL_WIDTH * len(factor_names), 2) + 0.6 + 0.08 * max(map(len, labels))
    height = _CELL_HEIGHT * len(shown) + 0.8 + 0.06 * max(map(len, factor_labels))
    rows = -(-len(matrices) // max(int(_WIDEST_FIGURE // width), 1))
    columns = -(-len(matrices) // rows)
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    for index, (name, matrix) in enumerate(matrices.items()):
        axes = figure.add_subplot(rows, columns, index + 1)
        _heat_map(axes, matrix[shown], labels, factor_labels)
        axes.set_title(TITLES.get(name, name), fontsize=10, parse_math=False)
        axes.set_ylabel("latent" if len(shown) == len(first) else f"latent ({len(shown)} of {len(first)})")
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=130)


def _leading_latents(matrix: Array) -> Indices:
    best_rank = np.argsort(np.argsort(-matrix, axis=0, kind="stable"), axis=0).min(axis=1)
    return np.sort(np.argsort(best_rank, kind="stable")[:_MOST_LATENTS])


def _short(name: str) -> str:
    return name if len(name) <= 24 else name[:23] + "…"


def _heat_map(axes: Axes, matrix: Array, latents: Sequence[str], factors: Sequence[str]) -> None:
    top = max(float(matrix.max()), 1e-9)
    axes.imshow(matrix, cmap="Blues", vmin=0, vmax=top, aspect="auto")
    # Names are the user's text, in which a dollar sign is no formula.
    axes.set_xticks(
        range(len(factors)), factors, rotation=40, ha="right", rotation_mode="anchor", parse_math=False
    )
    axes.set_yticks(range(len(latents)), latents, parse_math=False)
    axes.tick_params(length=0, labelsize=9)
    for (row, column), value in np.ndenumerate(matrix):
        text = f"{value:.0f}" if top >= 100 else f"{value:.2f}"
        colour = "white" if value > 0.55 * top else "black"
        axes.text(column, row, text, ha="center", va="center", fontsize=8, color=colour, in_layout=False)
