"""What a user asked to see: the chosen runs, their statistics, and the figures by name."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypedDict

import pandas as pd

from disweep.analysis import names
from disweep.analysis.compare.search import tunable
from disweep.analysis.compare.selectors import contenders
from disweep.analysis.figures import catalogue, sweeps
from disweep.analysis.figures.catalogue import FIGURES, FigureSpec
from disweep.analysis.figures.drawing import Drawing
from disweep.analysis.figures.methods import compared_scores, over_training
from disweep.analysis.latex import inches
from disweep.analysis.runs import Inputs, Results, load_curves, load_results
from disweep.analysis.stats.grid import metric_columns
from disweep.analysis.summary import Lacking, Summary, methods_of
from disweep.common.console import warn
from disweep.common.errors import InputError, unknown


class Options(TypedDict, total=False):
    """The flags of `disweep report`, which docs/report.md explains."""

    by: str | Sequence[str] | None
    models: Sequence[str] | None
    datasets: Sequence[str] | None
    metrics: Sequence[str] | None
    width: str | float | None
    candidate: str | None
    baselines: Sequence[str] | None


class Request:
    """The runs of `inputs` that `options` choose. Making one warns of all that their reader must know.

    `everything` has all the runs and `results` the chosen ones. `of_methods` are the figures of methods.
    """

    def __init__(self, inputs: Inputs, options: Options) -> None:
        for option in set(options) - set(Options.__annotations__):
            raise unknown("option", option, Options.__annotations__)
        self.width, self.everything = inches(options.get("width")), load_results(inputs)
        self.candidate, self.baselines = options.get("candidate"), names.as_names(options.get("baselines"))
        if self.baselines and not self.candidate:
            raise InputError("Baselines need a candidate to be compared with. Add --candidate MODEL.")
        results = _cut(self.everything, "model", names.as_names(options.get("models")))
        results = _cut(results, "dataset", names.as_names(options.get("datasets")))
        chosen = names.as_names(options.get("metrics"))
        self.metrics = metric_columns(results.runs, chosen) if chosen else None
        pool, changes = self._tunable(results)
        self.summary = Summary(
            results.runs,
            self.metrics,
            methods_of(self.everything.runs),
            results.glossary,
            tunable=pool,
            missing=results.still_missing(),
        )
        logged, unreadable = load_curves(results)
        self.results = replace(
            results, problems=[*results.problems, *unreadable], notes=[*results.notes, *changes]
        )
        self._along = self._along_keys(names.as_names(options.get("by")) or [])
        training = FigureSpec("training", "Scores during training", partial(over_training, logged=logged))
        self.of_methods = [*self._along, catalogue.METHODS, catalogue.TRADEOFF, training]
        self._warn()

    def figure(self, name: int | str) -> FigureSpec:
        """Return the figure that has `name`, or that number in Locatello et al."""
        if self.candidate:
            raise InputError("A single figure has no verdict. Leave out --figure, or use `disweep compare`.")
        named = {each.name: each for each in [*self.of_methods, *catalogue.NAMED]}
        known = {str(number): spec for number, spec in FIGURES.items()} | named
        if name == "by":
            if not self._along:
                raise InputError("That figure needs a config key to draw the scores against. Add --by KEY.")
            return self._along[0]
        if str(name) not in known:
            raise InputError(
                f"There is no Figure {name}. The paper's figures are 1 to {max(FIGURES)}, and the others are "
                f"{', '.join(named)}."
            )
        return known[str(name)]

    def drawings(self, spec: FigureSpec) -> list[Drawing]:
        """Return the drawings of `spec`, or raise an `InputError` that says what the runs lack."""
        try:
            return list(spec.build(self.summary))
        except Lacking as lack:
            raise InputError(f"'{spec.title}' cannot be drawn from these results. It needs {lack}.") from None

    def _tunable(self, results: Results) -> tuple[pd.DataFrame, list[str]]:
        """The runs as `compare` tunes over them, with the side of each as its `contender`."""
        if self.candidate:
            _, results = contenders(results, self.candidate, self.baselines)
        results, changes, _ = tunable(results)
        runs = results.runs
        return runs.assign(contender=runs["model"], model=runs.get("objective", runs["model"])), changes

    def _along_keys(self, typed: list[str]) -> list[FigureSpec]:
        """A heat map if there are two keys. Then per key the compared scores, and all the others."""
        results, summary, specs = self.results, self.summary, []
        first = compared_scores(summary)
        rest = [key for key in summary.present(names.SCORES) if key not in first and not summary.chosen]
        rest = [key for key in rest if summary.glossary.role(key) != "baseline"]
        keys = {results.key(each): each if _PLAIN.fullmatch(each) else file_safe(each) for each in typed}
        for key, name in keys.items():
            runs = results.along(key)
            if runs[key].nunique() < 2:
                raise InputError(
                    f"{key} does not vary among the chosen runs. Choose more with --models or --datasets."
                )
            draw = partial(sweeps.along_key, runs=runs, key=key)
            specs.append(FigureSpec(f"by_{name}", f"Scores by {key}", partial(draw, scores=first)))
            if rest:
                specs.append(
                    FigureSpec(f"others_by_{name}", f"Other scores by {key}", partial(draw, scores=rest))
                )
        if len(keys) == 2:
            heat_map = partial(sweeps.over_two_keys, runs=results.along(*keys), keys=list(keys), scores=first)
            title = f"Scores by {' and '.join(keys)}"
            specs.insert(0, FigureSpec(f"by_{'_and_'.join(keys.values())}", title, heat_map))
        return specs

    def _warn(self) -> None:
        results, summary = self.results, self.summary
        warnings = [*results.notes, *results.left_out(), summary.learned_nothing_note(), summary.width_note()]
        if len(results.unfinished):
            counts = results.unfinished["status"].value_counts()
            warnings.append(
                f"Runs left out: {', '.join(f'{count:,} {kind}' for kind, count in counts.items())}."
            )
        for warning in filter(None, [*warnings, *summary.inequalities, summary.provisional_note()]):
            warn(warning)


_PLAIN = re.compile(r"[a-z0-9_.]{1,60}")


def file_safe(name: str) -> str:
    """Return a user's `name` as part of a file name. A hash keeps similar names apart."""
    safe = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:40]
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"


def _cut(results: Results, kind: str, chosen: Sequence[str] | None) -> Results:
    if not chosen:
        return results
    there = names.ordered([*results.runs[kind], *results.unfinished[kind]], {})
    for name in chosen:
        if name not in there:
            raise unknown(kind, name, there)
    runs, unfinished = (table[table[kind].isin(chosen)] for table in (results.runs, results.unfinished))
    note = f"Only these {kind}s are shown and counted: {', '.join(chosen)}. runs.csv has every run."
    return replace(results, runs=runs, unfinished=unfinished, notes=[*results.notes, note])
