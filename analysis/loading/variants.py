"""Telling apart the runs of one dataset and model that are not seeds of each other."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from disweep.analysis.loading.run import RunRecord
from disweep.analysis.loading.settings import (
    OWN_SEED,
    REPEAT,
    USERS_LABEL,
    absolute,
    as_text,
    default_of,
    format_value,
    plain,
    value_of,
)
from disweep.common.text import counted, listed, some

_VAGUE_ALONE = {"name", "_target_", "version", "content", "size", "variant", "path"}


def by_dataset_and_model(runs: Iterable[RunRecord]) -> list[list[RunRecord]]:
    groups: dict[tuple[str, str], list[RunRecord]] = defaultdict(list)
    for run in runs:
        groups[run.dataset, run.model].append(run)
    return list(groups.values())


def separate(runs: Iterable[RunRecord]) -> tuple[list[RunRecord], list[str]]:
    """Each run once, with its `variant`; and notes on what was told apart."""
    distinct: list[RunRecord] = []
    disputed: list[str] = []
    split: dict[str, list[str]] = defaultdict(list)
    for group in by_dataset_and_model(runs):
        _relate_to_seed(group)
        _relate_to_strength(group)
        _share_metric_settings(group)
        group = _without_copies(group, disputed)
        for run, label in zip(group, labels(group), strict=True):
            run.variant = label
        if keys := _differing_keys(group):
            count = len({run.variant for run in group})
            split[listed(keys)].append(f"{group[0].model} on {group[0].dataset} ({count} variants)")
        distinct += group
    notes = [
        f"Runs that differ in {keys} are kept apart as variants, not pooled as seeds: {some(groups, 4)}."
        for keys, groups in split.items()
    ]
    if repeats := sum(REPEAT in run.settings for run in distinct):
        notes.append(
            f"{counted(repeats, 'run')} with the settings and seed of another, but other results, "
            f"got a `{REPEAT}` number. If they differ in a setting, name it in runs.csv's variant column."
        )
    if disputed:
        notes.append(
            f"{counted(len(disputed), 'run')} came twice under one id but with other results, and the first "
            f"results were kept: {some(disputed, 4)}."
        )
    return distinct, notes


def relabel_without(key: str, runs: Iterable[RunRecord]) -> None:
    """Label the variants as if `key`, and every setting that follows from it, were the same in all runs."""
    for group in by_dataset_and_model(runs):
        values = [value_of(run, key) for run in group]
        for other in {name for run in group for name in run.settings}:
            pairs = set(zip(values, (run.settings.get(other) for run in group), strict=True))
            if other == key or len(pairs) == len(set(values)):
                for run in group:
                    run.settings.pop(other, None)
        for run, label in zip(group, labels(group), strict=True):
            run.variant = label


def labels(group: Sequence[RunRecord]) -> list[str]:
    """For each run, the fewest of its settings that tell it from the other variants."""
    keys: list[str] = []
    for key in _differing_keys(group):
        if _count_variants(group, [*keys, key]) > _count_variants(group, keys):
            keys.append(key)
    if not keys:
        return [""] * len(group)
    endings = [key.rpartition(".")[2] for key in keys]
    short = [
        key if ending in _VAGUE_ALONE or endings.count(ending) > 1 else ending
        for key, ending in zip(keys, endings, strict=True)
    ]
    return [
        " ".join(
            plain(value) if key == USERS_LABEL else f"{name}={value}"
            for key, name in zip(keys, short, strict=True)
            if (value := format_value(run.steps) if key == "steps" and run.steps else run.settings.get(key))
        )
        or "default"
        for run in group
    ]


def _count_variants(group: Sequence[RunRecord], keys: list[str]) -> int:
    return len({tuple(map(run.settings.get, keys)) for run in group})


def _differing_keys(group: Sequence[RunRecord]) -> list[str]:
    keys = sorted(
        {key for run in group for key in run.settings},
        key=lambda key: (key != USERS_LABEL, key.count("."), key),
    )
    return [key for key in keys if _count_variants(group, [key]) > 1 and not _follows_strength(group, key)]


def _follows_strength(group: Sequence[RunRecord], key: str) -> bool:
    """A model's YAML may derive a setting from the strength by any formula."""
    pairs = {(run.strength, run.settings.get(key)) for run in group}
    strengths, values = map(set, zip(*pairs, strict=True))
    return key.startswith("model.") and None not in values and len(pairs) == len(strengths) == len(values) > 2


def _relate_to_seed(group: Sequence[RunRecord]) -> None:
    """A setting that equals each run's seed, as the draw of its labels may, makes no variants."""
    if len({run.seed for run in group}) > 1:
        for key in {key for run in group for key in run.settings} - {USERS_LABEL, REPEAT}:
            if all(value_of(run, key) == format_value(run.seed) for run in group):
                for run in group:
                    run.settings[key] = OWN_SEED


def _relate_to_strength(group: Sequence[RunRecord]) -> None:
    """Spell a model's numbers as multiples of the strength, where that leaves fewer distinct values."""
    for key in {key for run in group for key in run.settings if key.startswith("model.")}:
        # A fixed lambda_d of 50 happens to be the study's at strength 5, where it went unrecorded.
        values = [run.settings.get(key) or default_of(run, key) or "null" for run in group]
        runs, spelled = group, _simplest(values, [run.strength for run in group])
        if len(set(spelled)) > 1:
            if _follows_strength(group, key) and not any(value.endswith("strength") for value in values):
                continue
            runs = [run for run in group if key in run.settings]
            spelled = _simplest([run.settings[key] for run in runs], [run.strength for run in runs])
        for run, value in zip(runs, spelled, strict=True):
            run.settings[key] = value


def _simplest(spelled: list[str], strengths: list[float | None]) -> list[str]:
    try:
        values = [float(absolute(text, strength)) for text, strength in zip(spelled, strengths, strict=True)]
    except ValueError:
        return spelled
    numbers = [format_value(value) for value in values]
    multiples = list(map(_multiple, values, strengths))
    # At strength 0 every multiple is 0, so such a run goes with the others.
    usual = Counter(filter(None, multiples)).most_common(1)
    relative = [multiple or (usual[0][0] if usual else "0") for multiple in multiples]
    return relative if len(set(relative)) < len(set(numbers)) or set(relative) == {"strength"} else numbers


def _multiple(value: float, strength: float | None) -> str | None:
    if not strength:
        return format_value(value) if value else None
    return "strength" if math.isclose(value, strength) else f"{value / strength:.9g}*strength"


def _share_metric_settings(group: Sequence[RunRecord]) -> None:
    """A run that lacks a metric is no variant for that: it takes the setting that the others agree on."""
    for key in {key for run in group for key in run.settings if key.startswith("metrics.")}:
        metric = key.split(".")[1]
        values = {run.settings.get(key) for run in group if run.metrics is None or metric in run.metrics}
        if len(values) == 1 and (value := values.pop()):
            for run in group:
                run.settings[key] = value


def _without_copies(group: Sequence[RunRecord], disputed: list[str]) -> list[RunRecord]:
    """Merge the copies of a run, and number other runs that have its settings and seed.

    The ids of copies whose values disagree are added to `disputed`.
    """
    kept: dict[tuple[float | None, int, str], list[RunRecord]] = defaultdict(list)
    for run in group:
        namesakes = kept[run.strength, run.seed, as_text(run.settings)]
        if original := next((other for other in namesakes if _is_copy(run, other)), None):
            if not _agree(run, original):
                disputed.append(run.id)
            known = {key: value for key, value in original.values.items() if not math.isnan(value)}
            original.values |= run.values | known
            original.folder = original.folder or run.folder
            original.display_name = original.display_name or run.display_name
            continue
        namesakes.append(run)
        if len(namesakes) > 1:
            run.settings[REPEAT] = str(len(namesakes))
    return [run for namesakes in kept.values() for run in namesakes]


def _is_copy(run: RunRecord, other: RunRecord) -> bool:
    return bool(run.id and run.id == other.id) or _agree(run, other)


def _agree(run: RunRecord, other: RunRecord) -> bool:
    pairs = (
        (value, other.values.get(key, math.nan)) for key, value in run.values.items() if key != "seconds"
    )
    return all(math.isnan(a + b) or math.isclose(a, b, rel_tol=1e-6) for a, b in pairs)
