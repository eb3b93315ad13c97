"""A comparison as text for a terminal."""

import math
import textwrap
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from disweep.analysis.compare import Comparison
from disweep.analysis.compare.verdict import LEVEL

_HEADINGS = ["", "strength", "score", "difference", "95% interval", "P(better)", "recon. cost"]
_LEGEND = (
    "A difference, and the cost in reconstruction loss, is the candidate's value minus the baseline's. "
    f"Intervals hold one at a time. p is corrected for all comparisons, and significant up to {LEVEL}. "
    "The strength is the one that the seeds chose most often."
)
_WIDTH = 100


def as_text(comparison: Comparison) -> str:
    """A table per dataset and metric, the counts of runs, and last the verdict."""
    differences = comparison.differences.groupby(["dataset", "metric"])
    rows: list[list[str] | str] = []
    for cell in comparison.cells.to_dict("records"):
        against = differences.get_group((cell["dataset"], cell["metric"])).sort_values("difference")
        rows += [_title(cell), _HEADINGS]
        rows.append([comparison.candidate, _setting(cell, "candidate"), f"{cell['candidate_score']:.3f}"])
        rows += [*map(_row, against.to_dict("records")), ""]
    counts = [list(comparison.methods.columns), *comparison.methods.astype(str).to_numpy().tolist()]
    verdict = textwrap.fill(f"Verdict: {comparison.verdict}. {comparison.summary}", _WIDTH)
    return "\n".join([_aligned(rows), textwrap.fill(_LEGEND, _WIDTH), "", _aligned(counts), "", verdict])


def _title(cell: Mapping[Hashable, Any]) -> str:
    outcome = "unclear" if cell["outcome"] == "unclear" else f"{cell['outcome']} the best baseline"
    return f"{cell['dataset']}, {cell['metric']}: {outcome} (p = {cell['p_value']:.2g})"


def _setting(row: Mapping[Hashable, Any], side: str) -> str:
    strength = row[f"{side}_strength"]
    return f"{'' if math.isnan(strength) else format(strength, 'g')} {row[f'{side}_variant']}".strip()


def _row(row: Mapping[Hashable, Any]) -> list[str]:
    return [
        row["baseline"],
        _setting(row, "baseline"),
        f"{row['baseline_score']:.3f}",
        f"{row['difference']:+.3f}",
        "too few seeds" if math.isnan(row["low"]) else f"{row['low']:+.3f} to {row['high']:+.3f}",
        f"{row['probability_of_improvement']:.2f}",
        "" if math.isnan(row["reconstruction_cost"]) else f"{row['reconstruction_cost']:+.1f}",
    ]


def _aligned(rows: Sequence[list[str] | str]) -> str:
    """Two columns of names to the left, and numbers to the right. A string is a line of its own."""
    tabular = [row for row in rows if isinstance(row, list)]
    widths = [max(len(row[at]) for row in tabular if at < len(row)) for at in range(len(tabular[0]))]

    def line(row: list[str]) -> str:
        cells = (cell.ljust(widths[at]) if at < 2 else cell.rjust(widths[at]) for at, cell in enumerate(row))
        return f"  {'  '.join(cells)}".rstrip()

    return "\n".join(row if isinstance(row, str) else line(row) for row in rows)
