"""Who is compared: whole models, or variants of one, written `MODEL:KEY=VALUE`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import yaml

from disweep.analysis import names
from disweep.analysis.loading import settings
from disweep.analysis.loading.run import RunRecord
from disweep.analysis.runs import Results, records_of
from disweep.common.errors import InputError, unknown
from disweep.common.text import counted, some


def contenders(
    results: Results, candidate: str, baselines: Sequence[str] | None
) -> tuple[list[str], Results]:
    """Return the names of the candidate and its baselines, and all runs with those names as their `model`.

    The column `objective` keeps the model itself, and `is_contender` marks the runs that were named.

    Args:
        results: All the runs.
        candidate: A model, or a variant such as `beta_vae:latents=20`.
        baselines: More such names. None stands for the usual rivals.
    """
    field = _Field(results)
    members = {candidate: field.members(candidate)}
    done, unfinished = np.split(members[candidate], [len(results.runs)])
    if not done.any():
        causes = sorted({str(cause) for cause in results.unfinished["cause"][unfinished] if cause})
        why = f"Of one: {causes[0]}" if causes else "`disweep status` says why."
        raise InputError(f"No run of {candidate} has finished. {why}")
    rivals = field.usual_rivals(candidate) if baselines is None else baselines
    members |= {name: field.members(name) for name in rivals}
    if len(members) == 1:
        raise InputError(f"There is no model to compare {candidate} with. Add the baselines' results.")
    order = [candidate, *names.ordered(set(members) - {candidate}, names.MODELS)]
    owners = np.full(len(members[candidate]), "", dtype=object)
    for name in order:
        if taken := set(owners[members[name]]) - {""}:
            raise InputError(
                f"{min(taken)} and {name} share runs. Name a variant of each, as MODEL:KEY=VALUE."
            )
        owners[members[name]] = name

    unassigned = field.unassigned(order) & (owners == "")
    notes = [f"It is not known to which variant {counted(int(unassigned.sum()), 'unfinished run')} belong."]
    # A verdict must wait for a missing run that may be its own.
    for name in order:
        owners[unassigned & (owners == "") & field.missing_of_model(name)] = name

    def named(table: pd.DataFrame, owner: np.ndarray) -> pd.DataFrame:
        model = np.where(owner == "", table["model"], owner)
        return table.assign(objective=table["model"], model=model, is_contender=owner != "")

    done, unfinished = np.split(owners, [len(results.runs)])
    return order, replace(
        results,
        runs=named(results.runs, done),
        unfinished=named(results.unfinished, unfinished),
        notes=[*results.notes, *notes * bool(unassigned.any())],
    )


class _Field:
    """All runs, the finished ones first."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._runs = [*records_of(results.runs), *records_of(results.unfinished)]
        self._models = names.ordered((run.model for run in self._runs), names.MODELS)

    def members(self, name: str) -> np.ndarray:
        model, conditions = self._parts(name)
        tests = [self._test(model, condition) for condition in conditions]
        chosen = np.array([run.model == model and all(test(run) for test in tests) for run in self._runs])
        if not chosen.any():
            raise InputError(f"No run of {model} has all of {', '.join(conditions)}. Leave one out.")
        return chosen

    def usual_rivals(self, candidate: str) -> list[str]:
        """The other models; or for a variant, the same model at each other value of its keys."""
        model, conditions = self._parts(candidate)
        if not conditions:
            return [name for name in self._models if name != model]
        done = zip(self._runs[: len(self._results.runs)], self.members(candidate), strict=False)
        others = [run for run, is_candidate in done if run.model == model and not is_candidate]
        keys = [self._key(model, condition) for condition in conditions]
        return list(
            dict.fromkeys(
                ":".join([model, *(f"{key}={_value(run, key)}" if key else run.variant for key in keys)])
                for run in others
            )
        )

    def unassigned(self, chosen: list[str]) -> np.ndarray:
        """Mark the unfinished runs that lack what the `chosen` names go by, such as a version of the code."""
        labelled = {
            model
            for model, parts in map(self._parts, chosen)
            if any(self._key(model, part) in ("", settings.CODE) for part in parts)
        }
        split = {model for model, parts in map(self._parts, chosen) if parts}
        done = len(self._results.runs)
        unsure = [run.model in (split if _is_unknown(run) else labelled) for run in self._runs[done:]]
        return np.array([False] * done + unsure)

    def missing_of_model(self, name: str) -> np.ndarray:
        unfinished = self._results.unfinished
        missing = (unfinished["model"] == self._parts(name)[0]) & (unfinished["status"] == "missing")
        return np.array([False] * len(self._results.runs) + list(missing))

    def _parts(self, name: str) -> tuple[str, list[str]]:
        model, *conditions = [name] if name in self._models else name.split(":")
        if model not in self._models:
            if "=" in model:
                raise InputError(f"Name the model too, as in {self._models[0]}:{name}.")
            raise unknown("model", model, self._models)
        return model, conditions

    def _key(self, model: str, condition: str) -> str:
        """The config key of a condition, or nothing if it is a label from the column `variant`."""
        labels = {run.variant for run in self._runs if run.model == model} - {""}
        typed, is_pair, _ = condition.partition("=")
        if condition in labels and (not is_pair or " " in condition or typed == settings.REPEAT):
            return ""
        if not is_pair:
            choices = f" or one of its variants: {some(sorted(labels), 8, 'or')}" if labels else ""
            raise InputError(f"After '{model}:' comes KEY=VALUE{choices}.")
        return self._results.key(typed)

    def _test(self, model: str, condition: str) -> Callable[[RunRecord], bool]:
        key, typed = self._key(model, condition), condition.partition("=")[2]
        if not key:
            return lambda run: condition in (run.variant, run.settings.get(settings.USERS_LABEL))
        spellings = _spellings(typed)

        def test(run: RunRecord) -> bool:
            return not _is_unknown(run) and any(
                settings.absolute(spelled, run.strength) == (settings.value_of(run, key) or "null")
                for spelled in spellings
            )

        of_model = [run for run in self._runs if run.model == model]
        if not any(map(test, of_model)):
            values = names.ordered((_value(run, key) for run in of_model), {})
            raise InputError(f"No run of {model} has {key}={typed}. Its runs have {some(values, 8, 'or')}.")
        return test


def _is_unknown(run: RunRecord) -> bool:
    return run.settings.get(settings.FREE_TEXT) == "unknown"


def _value(run: RunRecord, key: str) -> str:
    spelled = run.settings.get(key) if key != "steps" else None
    return settings.plain(spelled or settings.value_of(run, key) or "null")


def _spellings(typed: str) -> set[str]:
    """A value as it was typed, and as we spell what it means: 1e-3 is 0.001."""
    spellings = {settings.format_value(typed)}
    for parse in (float, yaml.safe_load):
        with suppress(ValueError, yaml.YAMLError):
            spellings.add(settings.format_value(parse(typed)))
    return spellings
