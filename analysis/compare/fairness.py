"""What makes a comparison less fair than its verdict sounds."""

import math
from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from disweep.analysis.compare.tuning import Entries
from disweep.analysis.loading import settings
from disweep.text import counted, listed

_Findings = Iterator[tuple[str, str]]
"""Datasets, each with the end of a sentence about it."""


def unfairness(candidate: str, runs: pd.DataFrame, methods: pd.DataFrame, entries: Entries) -> list[str]:
    """`methods` has a row per dataset and model, with its counts of settings and runs."""
    findings = [
        *_unequal_budgets(candidate, methods),
        *_unequal_training(candidate, runs),
        *_gaps(candidate, list(methods["model"].unique()), entries),
    ]
    datasets = defaultdict(list)
    for dataset, finding in findings:
        datasets[finding].append(dataset)
    return [
        *(f"On {listed(where)}, {finding}" for finding, where in datasets.items()),
        *_lost_runs(methods),
        *_unused_runs(entries),
    ]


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
        shared = {str(model): _shared_settings(own) for model, own in part.groupby("model")}
        own = shared.pop(candidate, None)
        if own is None:
            continue
        differing = {model: _differing_keys(own, theirs, model) for model, theirs in shared.items()}
        if keys := sorted({key for found in differing.values() for key in found}):
            models = listed(model for model, found in differing.items() if found)
            yield str(dataset), f"{candidate} also differs from {models} in {listed(keys)}."


def _shared_settings(runs: pd.DataFrame) -> list[dict[str, str]]:
    """Each variant's settings that are not the objective's own."""
    return [
        {key: value for key, value in settings.from_text(text).items() if not key.startswith("model.")}
        | ({} if math.isnan(steps) else {"steps": str(int(steps))})
        for text, steps in set(zip(runs["settings"], runs["steps"], strict=True))
    ]


def _differing_keys(own: list[dict[str, str]], theirs: list[dict[str, str]], model: str) -> set[str]:
    def values(variants: list[dict[str, str]], key: str) -> set[str]:
        return {variant.get(key, "") for variant in variants}

    keys = {key for variant in (*own, *theirs) for key in variant} - {"variant", "repeat"}
    found = {key for key in keys if values(own, key) != values(theirs, key)}
    # The study gives FactorVAE half the updates.
    halved = {str(int(steps) // 2) for steps in values(own, "steps") if steps.isdigit()}
    return found - {"steps"} if model == "factor_vae" and halved == values(theirs, "steps") else found


def _gaps(candidate: str, models: list[str], entries: Entries) -> _Findings:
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
        counts = (f"{model} {lost[model]} of {tried[model]}" for model in lost.index[lost > 0])
        yield (
            f"Runs failed or diverged: {listed(counts)}. Only finished runs are compared, "
            "which flatters a method whose bad runs do not finish."
        )
    if missing := int(totals["missing"].sum()):
        yield f"The sweep is not finished: {counted(missing, 'run')} to go."


def _unused_runs(entries: Entries) -> Iterator[str]:
    tuned = [entry for scored in entries.values() for entry in scored.items()]
    if thin := dict.fromkeys(model for model, entry in tuned if entry.skipped_settings):
        yield f"Some settings of {listed(thin)} have too few seeds to be chosen, and were left out."
    if unscored := dict.fromkeys(model for model, entry in tuned if entry.unscored_runs):
        yield f"Some runs of {listed(unscored)} lack a score, and were left out for that metric."
