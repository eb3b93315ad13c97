"""How long runs will train, from the timings of runs of the same size on the same kind of device."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from disweep.common.text import counted, some
from disweep.results.records import Json, name_of
from disweep.sweep.jobs import Job

_HOURS_IN_A_WEEK = 168


class Timing(NamedTuple):
    """So many steps of a run with this stored config took so many seconds, on a `cpu` or `cuda` device."""

    config: Json
    device: str
    steps: int
    seconds: float


def size_of(config: Json) -> str:
    """Return a text that is the same for a stored `config` and all others with steps of its size."""
    dataset = config.get("dataset")
    dataset = dataset if isinstance(dataset, dict) else {"name": dataset}
    # The built-in datasets have 64 pixels unless they say otherwise. A user's own may have any shape.
    is_built_in = str(dataset.get("_target_")).startswith("disweep.") and not dataset.get("path")
    images = dataset.get("size", 64) if is_built_in else dataset
    sampler, precision = name_of(config.get("sampler", "uniform")), config.get("precision", "float32")
    sizes = [config.get(key) for key in ("network", "batch_size", "latents")]
    return json.dumps([images, sampler, precision, *sizes], sort_keys=True)


class Pace:
    """Seconds per step, from `timings`.

    A run is priced by its own model on its own dataset, else by its model, else by the other models. It is
    never priced by runs of another size or kind of device.
    """

    def __init__(self, timings: Iterable[Timing]) -> None:
        self._sums: dict[tuple[str, ...], list[float]] = defaultdict(lambda: [0.0, 0.0])
        self._keys_by_config: dict[int, tuple[Json, tuple[str, str, str]]] = {}
        for timing in timings:
            if timing.steps and timing.seconds:
                for key in self._keys(timing.config, timing.device):
                    self._sums[key][0] += timing.seconds
                    self._sums[key][1] += timing.steps

    def _keys(self, config: Json, device: str) -> list[tuple[str, ...]]:
        # Thousands of runs share a config. Keeping it also keeps its id from being used again.
        if id(config) not in self._keys_by_config:
            model, dataset = (name_of(config.get(group, "")) for group in ("model", "dataset"))
            self._keys_by_config[id(config)] = config, (size_of(config), model, dataset)
        key = (device, *self._keys_by_config[id(config)][1])
        return [key, key[:3], key[:2]]

    def per_step(self, config: Json, device: str) -> float | None:
        """Return the seconds of a step of this stored `config` on this kind of `device`, if that is known."""
        sums = next((self._sums[key] for key in self._keys(config, device) if key in self._sums), None)
        return sums[0] / sums[1] if sums else None

    def describe(self, jobs: Sequence[Job], device: str) -> str | None:
        """Say how long `jobs` train on this kind of `device`, in all and for each seed. None if unknown."""
        hours: dict[int, float] = defaultdict(float)
        unpriced = 0
        for job in jobs:
            if seconds := self.per_step(job.setting.stored, device):
                hours[job.seed] += seconds * job.setting.config.steps / 3600
            else:
                unpriced += 1
        if jobs and not hours:
            return None
        place = "one GPU" if device == "cuda" else "the CPU, one run after another"
        text = f"about {sum(hours.values()):,.2f} hours of training on {place}"
        borrowed = {
            keys[1][2]
            for job in jobs
            if (keys := self._keys(job.setting.stored, device))[1] not in self._sums and keys[2] in self._sums
        }
        if borrowed:
            text += f", with {some(sorted(borrowed), 4)} at the pace of other models"
        if unpriced:
            return f"{text}, plus {counted(unpriced, 'run')} of a size that has not been timed"
        # A seed that is partly done would make the others look cheap.
        if each := max(hours.values(), default=0):
            text += f". That is {each:,.2f} hours for each seed, with {counted(len(hours), 'seed')} to do"
            text += ", some of them in part" * (min(hours.values()) < 0.99 * each)
            if device == "cuda":
                text += f". One GPU trains {_HOURS_IN_A_WEEK / each:,.1f} seeds in a week"
        return text
