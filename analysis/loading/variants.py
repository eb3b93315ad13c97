"""Telling apart the runs of one dataset and model that are not seeds of each other."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress

from disweep.analysis.loading.run import RunRecord
from disweep.analysis.loading.settings import (
    CODE,
    OWN_SEED,
    REPEAT,
    SCORED_BY,
    USERS_LABEL,
    absolute,
    as_exported,
    as_text,
    default_of,
    format_value,
    plain,
    value_of,
)
from disweep.common.text import counted, listed, some

_MOST_DISPUTES = 10
_VAGUE_ALONE = {"name", "_target_", "version", "content", "size", "variant", "path"}


def by_dataset_and_model(runs: Iterable[RunRecord]) -> list[list[RunRecord]]:
    """Group `runs` by their dataset and model."""
    groups: dict[tuple[str, str], list[RunRecord]] = defaultdict(list)
    for run in runs:
        groups[run.dataset, run.model].append(run)
    return list(groups.values())


def separate(runs: Sequence[RunRecord]) -> tuple[list[RunRecord], list[str]]:
    """Return each of the finished `runs` once, with its `variant`, and notes on what was told apart."""
    distinct: list[RunRecord] = []
    version_notes = _separate_versions(runs)
    disputes = _disputes(runs)
    split: dict[str, list[str]] = defaultdict(list)
    for group in by_dataset_and_model(runs):
        _relate_to_seed(group)
        _relate_to_strength(group)
        _share_metric_settings(group)
        group = _without_copies(group)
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
    kept = Counter(run.id for run in distinct)
    notes += [
        f"{disputes[run]} {'Both are kept, as variants' if kept[run] > 1 else 'The first is kept'}."
        for run in list(disputes)[:_MOST_DISPUTES]
    ]
    if others := list(disputes)[_MOST_DISPUTES:]:
        notes.append(f"These runs also stand twice with different numbers: {', '.join(others)}.")
    return distinct, [*version_notes, *notes]


def name_datasets(runs: Sequence[RunRecord]) -> list[str]:
    """Rename the datasets among `runs` that share a name and differ in content, and return notes on that.

    Every file that `dataset=npz` reads is called `npz`. Each then gets the name of its file.
    """
    files: dict[str, dict[str, str]] = defaultdict(dict)
    for run in runs:
        if content := run.settings.get("dataset.content"):
            files[run.dataset][content] = files[run.dataset].get(content) or run.data_file
    notes = []
    for shared, by_content in files.items():
        if len(by_content) == 1:
            continue
        stems = {content: stem or shared for content, stem in by_content.items()}
        taken = Counter([*stems.values(), *{run.dataset for run in runs}])
        new = {
            content: stem if taken[stem] == 1 else f"{stem}-{content.rpartition(':')[2][:6]}"
            for content, stem in stems.items()
        }
        # A run that failed early knows its file, and not what was in it.
        by_file = {stem: new[content] for content, stem in stems.items()}
        for run in (run for run in runs if run.dataset == shared):
            run.dataset = new.get(run.settings.get("dataset.content", "")) or by_file.get(
                run.data_file, shared
            )
        notes.append(
            f"{len(new)} different datasets had the name {shared}. Here they are "
            f"{some(sorted(new.values()), 8)}. To choose the names, run with dataset.name=NAME."
        )
    return notes


def spell_paths_alike(runs: Sequence[RunRecord]) -> None:
    """Spell a path in the settings of `runs` as an export does, if one of them has it so."""
    values = {value for run in runs for value in run.settings.values()}
    respelled = {value: cut for value in values if (cut := as_exported(value)) != value and cut in values}
    for run in runs if respelled else ():
        run.settings = {key: respelled.get(value, value) for key, value in run.settings.items()}


def is_planned_seed(run: RunRecord, finished: RunRecord) -> bool:
    """Return True if the unfinished `run` has the setting of the `finished` one."""
    if (run.dataset, run.model, run.strength) != (finished.dataset, finished.model, finished.strength):
        return False
    # An unfinished run has not recorded its metrics or its code.
    keys = {key for key in (*run.settings, *finished.settings) if not key.startswith("metrics.")}
    twin = replace(finished, seed=run.seed)
    return all(value_of(run, key) == value_of(twin, key) for key in keys - {CODE, REPEAT})


def _separate_versions(runs: Sequence[RunRecord]) -> list[str]:
    """Make variants of runs that come from different versions of a user's file, and name the file."""
    versions: dict[str, Counter[str]] = defaultdict(Counter)
    for run in runs:
        for file, digest in run.user_code.items():
            versions[file][digest] += 1
    notes = [
        f"These runs were made by {len(counts)} versions of your code in {file.removeprefix(SCORED_BY)}: "
        f"{some([f'v{digest} made {count:,}' for digest, count in counts.items()], 6)}. "
        "Runs of different versions are not pooled as seeds. To keep only today's version, launch again "
        "with changed_code=retrain."
        for file, counts in sorted(versions.items())
        if len(counts) > 1
    ]
    for group in by_dataset_and_model(runs) if versions else ():
        edited = [
            file for file in sorted(versions) if len({run.user_code.get(file) for run in group} - {None}) > 1
        ]
        for run in group:
            if digests := [run.user_code[file] for file in edited if file in run.user_code]:
                run.settings[CODE] = f"v{'-'.join(digests)}"
        known = [any(not file.startswith(SCORED_BY) for file in run.user_code) for run in group]
        recorded = {(run.strength, as_text(run.settings)) for run in compress(group, known)}
        if older := sum((run.strength, as_text(run.settings)) in recorded for run in group) - sum(known):
            notes.append(
                f"{counted(older, 'run')} of {group[0].model} on {group[0].dataset} did not record a version "
                "of your code. They are pooled with the later runs, so check that the code has not changed."
            )
    return notes


def _disputes(runs: Sequence[RunRecord]) -> dict[str, str]:
    """A sentence on each run that stands twice with different numbers, by its id."""
    first: dict[tuple[object, ...], RunRecord] = {}
    notes = {}
    for run in (run for run in runs if run.id):
        original = first.setdefault((run.id, run.dataset, run.model, run.strength, run.seed), run)
        if original is not run and (keys := _disagreements(original, run)):
            values = (
                f"{each.values[keys[0]]:.6g}" + f" in {each.folder}" * bool(each.folder)
                for each in (original, run)
            )
            notes[run.id] = (
                f"Run {run.id} ({run.model} on {run.dataset}, seed {run.seed}) stands twice with different "
                f"numbers: its {keys[0]} is {listed(values)}."
            )
    return notes


def relabel_without(keys: Sequence[str], runs: Iterable[RunRecord]) -> list[str]:
    """Label the variants of `runs` as if `keys` did not vary, nor the settings that change with them.

    Return those settings.
    """
    followers = set()
    for group in by_dataset_and_model(runs) if keys else ():
        values = [tuple(value_of(run, key) for key in keys) for run in group]
        for other in {name for run in group for name in run.settings}:
            pairs = set(zip(values, (run.settings.get(other) for run in group), strict=True))
            if other in keys or len(pairs) == len(set(values)):
                followers |= {other} if len({value for _, value in pairs}) > 1 else set()
                for run in group:
                    run.settings.pop(other, None)
        for run, label in zip(group, labels(group), strict=True):
            run.variant = label
    return sorted(followers.difference(keys))


def labels(group: Sequence[RunRecord]) -> list[str]:
    """Return, for each run of `group`, the fewest of its settings that tell it from the other variants."""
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


def _without_copies(group: Sequence[RunRecord]) -> list[RunRecord]:
    """Merge the copies of a run, and number other runs that have its settings and seed."""
    kept: dict[tuple[float | None, int, str], list[RunRecord]] = defaultdict(list)
    for run in group:
        namesakes = kept[run.strength, run.seed, as_text(run.settings)]
        if original := next((other for other in namesakes if _is_copy(run, other)), None):
            known = {key: value for key, value in original.values.items() if not math.isnan(value)}
            original.values |= run.values | known
            original.provisional &= run.provisional
            original.user_code = run.user_code | original.user_code
            original.folder = original.folder or run.folder
            original.display_name = original.display_name or run.display_name
            continue
        namesakes.append(run)
        if len(namesakes) > 1:
            run.settings[REPEAT] = str(len(namesakes))
    return [run for namesakes in kept.values() for run in namesakes]


def _is_copy(run: RunRecord, other: RunRecord) -> bool:
    return bool(run.id and run.id == other.id) or not _disagreements(run, other)


def _disagreements(run: RunRecord, other: RunRecord) -> list[str]:
    """The values that both runs have, and that differ. The time and the UDR depend on more than the run."""
    pairs = ((key, value, other.values.get(key, math.nan)) for key, value in run.values.items())
    return [
        key
        for key, a, b in pairs
        if key not in ("seconds", "udr") and not math.isnan(a + b) and not math.isclose(a, b, rel_tol=1e-6)
    ]
