"""What makes a comparison less fair than its verdict sounds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from disweep.analysis import names
from disweep.analysis.compare.tuning import TunedScores
from disweep.analysis.loading import settings
from disweep.analysis.loading.run import RunRecord
from disweep.analysis.runs import records_of
from disweep.common.text import counted, listed, some

_Findings = Iterator[tuple[str, str]]
"""Datasets, each with the end of a sentence about it."""
_UDR_WARNING = "A run's UDR depends on the other seeds of its setting, so the p-values for udr are too small."


def caveats(candidate: str, runs: pd.DataFrame, methods: pd.DataFrame, entries: TunedScores) -> list[str]:
    """Return a sentence on each thing that makes a comparison less fair than it sounds.

    Args:
        candidate: The name of the side that is judged.
        runs: The runs of all sides, whose `model` is the side.
        methods: A row per dataset and side, with its counts of settings and runs.
        entries: The tuned scores.
    """
    findings = [
        *_unequal_budgets(candidate, methods),
        *_unequal_training(candidate, runs),
        *_unequal_widths(runs),
        *_gaps(candidate, list(methods["model"].unique()), entries),
    ]
    datasets = defaultdict(list)
    for dataset, finding in findings:
        datasets[finding].append(dataset)
    return [
        *(f"On {listed(where)}, {finding}" for finding, where in datasets.items()),
        *_lost_runs(methods),
        *_unused_runs(entries),
        *(_UDR_WARNING for metric in {metric for _, metric in entries} if metric == "udr"),
    ]


def supervision(candidate: str, runs: pd.DataFrame) -> list[str]:
    """Return a sentence on each kind of supervision that only one side among `runs` had.

    Args:
        candidate: The side that is judged.
        runs: The runs of all sides.
    """
    kinds = {str(model): set(rows) - {""} for model, rows in runs.groupby("model")["supervision"]}
    judged, sentences = kinds.pop(candidate), []
    for kind in sorted(judged.union(*kinds.values())):
        given = settings.SUPERVISION.get(kind, kind)
        if others := [model for model, rival in kinds.items() if (kind in rival) != (kind in judged)]:
            had, lacked = (candidate, listed(others)) if kind in judged else (listed(others), candidate)
            sentences.append(f"{had} had supervision that {lacked} lacked: {given}.")
    return sentences


def unequal_scoring(runs: pd.DataFrame, scores: Sequence[str]) -> list[str]:
    """Return a sentence on each setting with which one of `scores` was not measured alike in all `runs`."""
    changed = pd.DataFrame(settings.of_rows(runs), runs.index).filter(regex=r"^(metrics|scoring)\.")
    # Imported scores have a note of their own.
    changed, sentences = changed.mask(changed == settings.ORIGINAL).dropna(axis=1, how="all"), []
    for key in map(str, changed):
        group, name = key.split(".")[:2]
        its = [each for each in map(str, runs) if group == "metrics" and each.startswith(name)]
        if key == "scoring.representations" or (its and not set(its) & set(scores)):
            continue
        scored = runs.dropna(subset=its, how="all") if its else runs
        for dataset, part in scored.groupby("dataset"):
            models = part["model"].groupby(changed[key].fillna("the default")).unique()
            if len(models) > 1:
                values = (f"{value} for {some(sorted(whose), 3)}" for value, whose in models.items())
                sentences.append(
                    f"On {dataset}, the scores are not comparable, because {key} is {', and '.join(values)}."
                )
    return sentences


def unequal_data(runs: pd.DataFrame) -> list[str]:
    """Return a sentence on each dataset whose settings, such as its size, are not the same in all `runs`."""
    changed = pd.DataFrame(settings.of_rows(runs), runs.index).filter(regex=r"^dataset\.").fillna("")
    return [
        f"On {dataset}, the runs differ in {listed(keys)}, so their scores are not comparable."
        for dataset, part in changed.groupby(runs["dataset"])
        if (keys := [str(key) for key in part if part[key].nunique() > 1])
    ]


def unequal_steps(runs: pd.DataFrame) -> list[str]:
    """Return a sentence on each dataset on which the models among `runs` were not trained equally long."""
    sentences = []
    for dataset, part in runs.dropna(subset="steps").groupby("dataset"):
        steps = part.groupby("model")["steps"].max()
        # The study gives FactorVAE half the updates.
        whole = steps * np.where(steps.index.isin(["factor_vae", "s2_factor_vae"]), 2, 1)
        if steps.nunique() > 1 and whole.nunique() > 1:
            lengths = (f"{n:,.0f} for {some([*each.index], 3)}" for n, each in steps.groupby(steps))
            sentences.append(f"On {dataset}, the numbers of steps differ: {', and '.join(lengths)}.")
    return sentences


def code_versions(runs: pd.DataFrame) -> list[str]:
    """Return a sentence on each side among `runs` that several versions of the user's code made."""
    versions = pd.Series([each.get(settings.CODE) for each in settings.of_rows(runs)], runs.index).dropna()
    return [
        f"{model} has runs of {len(known)} versions of your code, and the tuning chooses among them. "
        f"To judge one version, name it, as in {model}:code={known[0]}."
        for model, known in versions.groupby(runs["model"]).unique().items()
        if len(known) > 1
    ]


def _unequal_widths(runs: pd.DataFrame) -> _Findings:
    for dataset, part in runs.groupby("dataset"):
        distinct = records_of(part.drop_duplicates("settings"))
        if len(widths := names.ordered((str(settings.value_of(run, "latents")) for run in distinct), {})) > 1:
            finding = (
                f"the runs have {listed(widths, 'or')} latents. Scores are not comparable across widths: "
                "idle latents alone can raise DCI disentanglement and completeness."
            )
            yield str(dataset), finding


def _unequal_budgets(candidate: str, methods: pd.DataFrame) -> _Findings:
    for dataset, part in methods[methods["settings"] > 0].groupby("dataset"):
        tried = dict(zip(part["model"], part["settings"], strict=True))
        others = [
            f"{model} {count}" for model, count in tried.items() if count != tried.get(candidate, count)
        ]
        if others:
            counts = listed([f"{candidate} tried {counted(tried[candidate], 'setting')}", *others])
            yield str(dataset), f"tuning budgets are unequal: {counts}. More settings are an advantage."


def _unequal_training(candidate: str, runs: pd.DataFrame) -> _Findings:
    for dataset, part in runs.groupby("dataset"):
        sides = {str(model): rows for model, rows in part.groupby("model")}
        judged = sides.pop(candidate, None)
        if judged is None:
            continue
        differing = {model: _differing_keys(judged, rival) for model, rival in sides.items()}
        if keys := sorted({key for differences in differing.values() for key in differences}):
            models = listed(model for model, differences in differing.items() if differences)
            yield str(dataset), f"{candidate} also differs from {models} in {listed(keys)}."


def _differing_keys(judged: pd.DataFrame, rival: pd.DataFrame) -> set[str]:
    """The settings in which two sides differ, other than those that make them what they are."""
    sides = [records_of(side.drop_duplicates(["settings", "steps"])) for side in (judged, rival)]

    if {*judged["supervision"]} != {*rival["supervision"]}:
        # That has a sentence of its own.
        for run in (*sides[0], *sides[1]):
            if settings.value_of(run, "sampler.name") in settings.SUPERVISION:
                run.settings = {key: value for key, value in run.settings.items() if "sampler." not in key}

    def values(side: list[RunRecord], key: str) -> set[str | None]:
        return {settings.value_of(run, key) if key == "steps" else run.settings.get(key) for run in side}

    both = pd.concat([judged, rival])
    named = [part.partition("=")[0] for name in both["model"].unique() for part in name.split(":")[1:]]
    objective = ["model"] * (both["objective"].nunique() > 1)
    expected = [
        settings.USERS_LABEL,
        settings.REPEAT,
        settings.CODE,
        *objective,
        *(key.removesuffix(".name") for key in named),
    ]
    differences = {
        key
        for key in {"steps", *(key for side in sides for run in side for key in run.settings)}
        if values(sides[0], key) != values(sides[1], key)
        and not any(f".{part}." in f".{key}." for part in expected)
    }
    # The study gives FactorVAE half the updates.
    whole = [
        set(side["steps"] * np.where(side["objective"] == "factor_vae", 2, 1)) for side in (judged, rival)
    ]
    return differences - {"steps"} if whole[0] == whole[1] else differences


def _gaps(candidate: str, models: list[str], entries: TunedScores) -> _Findings:
    gaps = defaultdict(list)
    for (dataset, metric), scored in entries.items():
        if candidate not in scored or len(scored) == 1:
            lacking = "the baselines have" if candidate in scored else f"{candidate} has"
            gaps[dataset, f"{lacking} no scores, so nothing is compared"].append(metric)
        elif absent := [model for model in models if model not in scored]:
            gaps[dataset, f"the comparison goes without {listed(absent)}"].append(metric)
    all_metrics = {metric for _, metric in entries}
    for (dataset, gap), metrics in gaps.items():
        yield dataset, f"{gap}." if set(metrics) == all_metrics else f"for {listed(metrics)}, {gap}."


def _lost_runs(methods: pd.DataFrame) -> Iterator[str]:
    totals = methods.groupby("model")[["done", "failed", "diverged", "missing"]].sum()
    lost = totals["failed"] + totals["diverged"]
    if lost.any():
        tried = lost + totals["done"]
        counts = (f"{lost[model]} of {tried[model]} for {model}" for model in lost.index[lost > 0])
        yield (
            f"Runs failed or diverged: {listed(counts)}. Only finished runs are compared, "
            "which flatters a method whose bad runs do not finish."
        )


def _unused_runs(entries: TunedScores) -> Iterator[str]:
    tuned = [entry for scored in entries.values() for entry in scored.items()]
    if thin := dict.fromkeys(model for model, entry in tuned if entry.skipped_settings):
        yield f"Some settings of {listed(thin)} have too few seeds to be chosen, and were left out."
    if unscored := dict.fromkeys(model for model, entry in tuned if entry.unscored_runs):
        yield f"Some runs of {listed(unscored)} lack a score, and were left out for that metric."
