"""A comparison for people to read: as text for a terminal, and as a table for a paper."""

import math
import re
import textwrap
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from disweep.analysis import names
from disweep.analysis.compare.significance import LEVEL

if TYPE_CHECKING:
    from disweep.analysis.compare import Comparison

Row = Mapping[Hashable, Any]

_HEADINGS = [
    "",
    "most chosen",
    "its mean",
    "tuned score",
    "difference",
    "95% interval",
    "P(better)",
    "recon. cost",
]
_TUNED_SCORE = (
    "A tuned score is the mean over seeds, each at the setting that other seeds chose. It can mix settings."
)
_LEGEND = (
    f"{_TUNED_SCORE} Before it stand the strength that was chosen most often, and that setting's plain mean. "
    "A difference of tuned scores, and the cost in reconstruction loss, is the candidate's minus the "
    f"baseline's. Intervals hold one at a time. p is corrected for all comparisons, and significant up to "
    f"{LEVEL}."
)
_WORDS = {"above": "better", "below": "worse", "unclear": "unclear"}
_WIDTH = 100


def as_text(comparison: "Comparison") -> str:
    """A table per dataset and metric, the counts of runs, and last the verdict."""
    differences = comparison.differences.groupby(["dataset", "metric"])
    rows: list[list[str] | str] = []
    for cell in comparison.cells.to_dict("records"):
        against = differences.get_group((cell["dataset"], cell["metric"]))
        against = against.sort_values("difference", ascending=cell["direction"] == "higher")
        rows += [_title(cell), _HEADINGS, [comparison.candidate, *_scores(cell, "candidate")]]
        rows += [*map(_row, against.to_dict("records")), ""]
    counts = [list(comparison.methods.columns), *comparison.methods.astype(str).to_numpy().tolist()]
    verdict = textwrap.fill(f"Verdict: {comparison.verdict}. {comparison.summary}", _WIDTH)
    return "\n".join([_aligned(rows), textwrap.fill(_LEGEND, _WIDTH), "", _aligned(counts), "", verdict])


def as_table(comparison: "Comparison") -> pd.DataFrame:
    """A row of text per dataset and metric, against the best baseline."""
    rows = [
        [
            names.dataset_label(cell["dataset"]),
            names.score_label(cell["metric"]) + _hint(cell),
            f"{cell['candidate_score']:.3f}",
            f"{label(cell['baseline'])}, {cell['baseline_score']:.3f}",
            f"{cell['difference']:+.3f}".replace("-", "\N{MINUS SIGN}")
            + ("" if math.isnan(cell["low"]) else f" ± {cell['high'] - cell['difference']:.3f}"),
            f"{cell['p_value']:.2g}",
            _WORDS[cell["outcome"]],
        ]
        for cell in comparison.cells.to_dict("records")
    ]
    columns = ["Dataset", "Metric", "Tuned score", "Best baseline", "Difference", "p", "Outcome"]
    return pd.DataFrame(rows, columns=columns)


def as_caption(comparison: "Comparison") -> str:
    """The verdict and its grounds, under the names that the table uses."""
    labels = {name: label(name) for name in comparison.methods["model"]}
    labels |= {name: names.dataset_label(name) for name in comparison.methods["dataset"]}
    pattern = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    summary = re.sub(rf"(?<!\w)({pattern})(?!\w)", lambda found: labels[found[0]], comparison.summary)
    return (
        f"Verdict: {comparison.verdict}. {summary} {_TUNED_SCORE} "
        "A difference has its own 95% interval, and p is corrected for all comparisons."
    )


def label(contender: str) -> str:
    model, _, variant = contender.partition(":")
    return names.method_label(model, variant.replace(":", ", "))


def _hint(cell: Row) -> str:
    return " (lower is better)" if cell["direction"] == "lower" else ""


def _title(cell: Row) -> str:
    outcome = cell["outcome"] if cell["direction"] == "higher" else f"{_WORDS[cell['outcome']]} than"
    outcome = "unclear" if cell["outcome"] == "unclear" else f"{outcome} the best baseline"
    return f"{cell['dataset']}, {cell['metric']}{_hint(cell)}: {outcome} (p = {cell['p_value']:.2g})"


def _scores(row: Row, side: str) -> list[str]:
    strength = row[f"{side}_strength"]
    setting = f"{'' if math.isnan(strength) else format(strength, 'g')} {row[f'{side}_variant']}".strip()
    return [setting, f"{row[f'{side}_setting_mean']:.3f}", f"{row[f'{side}_score']:.3f}"]


def _row(row: Row) -> list[str]:
    return [
        row["baseline"],
        *_scores(row, "baseline"),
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
