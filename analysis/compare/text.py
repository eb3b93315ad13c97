"""A comparison for people to read: as text for a terminal, and as a table for a paper."""

import math
import re
import textwrap
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from disweep.analysis import names
from disweep.analysis.compare.significance import LEVEL
from disweep.analysis.compare.tuning import FEWEST_SEEDS
from disweep.analysis.latex import as_latex
from disweep.common.console import text_table

if TYPE_CHECKING:
    from disweep.analysis.compare import Comparison

Row = Mapping[Hashable, Any]

_HEADINGS = ["", "strength", "mean", "tuned", "difference", "95% interval", "P(better)", "recon. cost"]
_TUNED_SCORE = "A tuned score is the mean over seeds, each at the setting that other seeds chose."
_EVERY_BASELINE = (
    "A win must be significant against every baseline. So p can be large although the best baseline's "
    "interval excludes 0."
)
_LEGEND = (
    f"{_TUNED_SCORE} `strength` is the setting that won most often, and `mean` is the mean score there. "
    "That mean tends to be too high, so the test uses `tuned`. A difference is the candidate's value minus "
    "the baseline's, and so is the cost in reconstruction loss. P(better) is the chance that a run of the "
    "candidate beats one of the baseline. "
    "p is corrected for the number of comparisons, and the intervals are not. p is significant up "
    f"to {LEVEL}, which keeps false verdicts under 5% even for scores that are far from normal."
)
# Under this many inches, a mark on the difference stands for p and the outcome.
_FULL_TABLE = 4.5
_WORDS = {"above": "better", "below": "worse", "unclear": "unclear"}
_WIDTH = 100


def as_text(comparison: "Comparison") -> str:
    """Return `comparison` for a terminal: a table per dataset and metric, the counts, and the verdict."""
    differences, parts = comparison.differences.groupby(["dataset", "metric"]), []
    for cell in comparison.cells.to_dict("records"):
        against = differences.get_group((cell["dataset"], cell["metric"]))
        against = against.sort_values("difference", ascending=cell["direction"] == "higher")
        candidate = [comparison.candidate, *_scores(cell, "candidate"), *[""] * 4]
        rows = [_HEADINGS, candidate, *map(_row, against.to_dict("records"))]
        parts.append(f"{_title(cell)}\n{textwrap.indent(text_table(rows, 'llr'), '  ')}")
    counts = text_table([list(comparison.methods), *comparison.methods.to_numpy().tolist()], "llr")
    verdict = f"Verdict: {verdict_words(comparison)}. {comparison.summary}"
    legend = _LEGEND + _several_baselines(comparison)
    return "\n\n".join([*parts, textwrap.fill(legend, _WIDTH), counts, textwrap.fill(verdict, _WIDTH)])


def verdict_words(comparison: "Comparison") -> str:
    """Return the verdict of `comparison`, which is marked while it is provisional."""
    return comparison.verdict + " (provisional)" * comparison.provisional


def as_table(comparison: "Comparison") -> pd.DataFrame:
    """Return a row of text per dataset and metric of `comparison`, against the best baseline."""
    rows = [
        [
            names.dataset_label(cell["dataset"]),
            comparison.glossary.label(cell["metric"]) + _hint(cell),
            f"{cell['candidate_score']:.3f}",
            f"{label(cell['baseline'], comparison.glossary)}, {cell['baseline_score']:.3f}",
            f"{cell['difference']:+.3f}".replace("-", "\N{MINUS SIGN}")
            + ("" if math.isnan(cell["low"]) else f" ± {cell['high'] - cell['difference']:.3f}"),
            f"{cell['p_value']:.2g}",
            _WORDS[cell["outcome"]],
        ]
        for cell in comparison.cells.to_dict("records")
    ]
    columns = ["Dataset", "Metric", "Tuned score", "Best baseline", "Difference", "p", "Outcome"]
    return pd.DataFrame(rows, columns=columns)


def better_scores(comparison: "Comparison") -> set[tuple[int, int]]:
    """Return the row and column in the table of `comparison` of each cell's better score."""
    cells = comparison.cells[["difference", "direction"]].itertuples(index=False)
    return {(row, 2 if (gap > 0) == (way == "higher") else 3) for row, (gap, way) in enumerate(cells) if gap}


def as_verdict_latex(comparison: "Comparison", name: str, width: float) -> str:
    """Return the table of `comparison` as LaTeX that has this `name` and fits `width` inches."""
    shown, caption = as_table(comparison), f"{as_caption(comparison)} The better score is bold."
    if width < _FULL_TABLE:
        marks = shown["Outcome"].map(lambda outcome: "" if outcome == "unclear" else "*")
        shown = shown.assign(Difference=shown["Difference"].str.replace(" ", "") + marks).iloc[:, :5]
        caption += f" A star marks p up to {LEVEL}."
    return as_latex(shown, caption, 2, name=name, grouped=True, width=width, best=better_scores(comparison))


def as_caption(comparison: "Comparison") -> str:
    """Return the verdict of `comparison` and its grounds, under the names that the table uses."""
    labels = {name: label(name, comparison.glossary) for name in comparison.methods["model"]}
    labels |= {name: names.dataset_label(name) for name in comparison.methods["dataset"]}
    pattern = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    summary = re.sub(rf"(?<!\w)({pattern})(?!\w|:code=)", lambda name: labels[name[0]], comparison.summary)
    return (
        f"Verdict: {verdict_words(comparison)}. {summary} {_TUNED_SCORE} "
        "Each difference has its own 95% interval, and p is corrected for all comparisons."
    ) + _several_baselines(comparison)


def _several_baselines(comparison: "Comparison") -> str:
    return f" {_EVERY_BASELINE}" if comparison.differences["baseline"].nunique() > 1 else ""


def label(contender: str, glossary: names.Glossary) -> str:
    """Return the name in `glossary` of `contender`, a model or `MODEL:KEY=VALUE`."""
    model, _, variant = contender.partition(":")
    return glossary.method_label(model, variant.replace(":", ", "))


def _hint(cell: Row) -> str:
    return " (lower is better)" if cell["direction"] == "lower" else ""


def _title(cell: Row) -> str:
    outcome = cell["outcome"] if cell["direction"] == "higher" else f"{_WORDS[cell['outcome']]} than"
    outcome = "unclear" if cell["outcome"] == "unclear" else f"{outcome} the best baseline"
    is_tested = min(cell["candidate_seeds"], cell["baseline_seeds"]) >= FEWEST_SEEDS
    grounds = f"p = {cell['p_value']:.2g}" if is_tested else "too few seeds to test"
    return f"{cell['dataset']}, {cell['metric']}{_hint(cell)}: {outcome} ({grounds})"


def _scores(row: Row, side: str) -> list[str]:
    strength = row[f"{side}_strength"]
    setting = "" if math.isnan(strength) else names.strength_label(strength)
    setting = f"{setting} {names.short_numbers(row[f'{side}_variant'])}".strip()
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
