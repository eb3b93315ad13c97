"""Runs that are the same model, because their labels only serve to choose among runs.

Each twin keeps its own identity, folder and result. The first one trains, and the others take its weights
and the scores that do not depend on the labels.
"""

import copy
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import cast

from disweep.common.errors import InputError
from disweep.common.files import replacing
from disweep.config import run_id
from disweep.results import records, sources, user_code
from disweep.results.records import Json
from disweep.results.result import Result
from disweep.sweep.jobs import Job
from disweep.sweep.run import encoded, results

_LABELLED = "disweep.models.samplers.Labelled"
_SHARED_FILES = (records.LOSS_LOG, records.RECONSTRUCTIONS, records.TRAVERSALS, records.MATRICES)


def _may_share(job: Job) -> bool:
    config = job.setting.config
    # These files come from training itself.
    if (
        config.sampler.target != _LABELLED
        or config.score_every
        or config.keep_checkpoint
        or config.tensorboard
    ):
        return False
    from disweep.models.base import Objective

    # Only an objective's own `loss` sees the labels.
    return getattr(resolve_name(config.model.target), "loss", None) is Objective.loss


def _without_labels(identity: Json) -> str:
    return json.dumps({**identity, "sampler": identity.get("sampler", {}).get("name")}, sort_keys=True)


def model_key(job: Job) -> str:
    """Return a text that is the same for `job` and each of its twins."""
    return _without_labels(job.identity) if _may_share(job) else str(job.folder)


def grouped(jobs: Sequence[Job]) -> list[list[Job]]:
    """Group `jobs` by the model that they train, keeping their order."""
    groups: dict[str, list[Job]] = {}
    for job in jobs:
        groups.setdefault(model_key(job), []).append(job)
    return list(groups.values())


def trained_twin(job: Job) -> tuple[Path, Result] | None:
    """Find the folder and the result of a twin of `job` that is trained. A scored one comes first."""
    if not _may_share(job):
        return None
    for folder, result in _results_beside(job):
        is_usable = result["status"] == "diverged" or (folder / records.WEIGHTS).exists()
        code = result["provenance"].get("user_code"), user_code.of_training(job.setting.stored)
        if (
            is_usable
            and not sources.changed(*code)
            and _without_labels(result.get("identity", {})) == model_key(job)
        ):
            return folder, result
    return None


def _results_beside(job: Job) -> Iterator[tuple[Path, Result]]:
    folders = sorted(set(job.folder.parent.glob(f"{job.folder.name.rpartition('-')[0]}-*")) - {job.folder})
    for folder in folders:
        if result := results.read_result(folder):
            yield folder, result
    for folder in folders:
        try:
            yield folder, cast(Result, encoded.load(encoded.path_of(folder, job.config.steps)).result)
        except InputError:
            continue


def adopt(job: Job, folder: Path, twin: Result) -> Result:
    """Give `job` the files of its twin in `folder`. Returns the `twin`'s result, made into that of `job`."""
    for name in (*_SHARED_FILES, records.WEIGHTS):
        if (folder / name).exists():
            with replacing(job.folder / name) as temporary:
                _link_or_copy(folder / name, temporary)
    result = copy.deepcopy(twin)
    result["id"], result["identity"], result["config"] = (
        run_id(job.identity),
        job.identity,
        job.config.stored(),
    )
    result["provenance"].setdefault("trained_as", twin["id"])
    for name in result["metrics"].keys() - (
        job.setting.recipes.keys() - sources.stale_metrics(twin["metrics"], job.setting.recipes)
    ):
        results.drop_metric(result, name)
    return result


def _link_or_copy(source: Path, target: Path) -> None:
    """Files are only ever replaced whole, so twins can share one on a file system that has hard links."""
    try:
        os.link(source, target)
    except OSError:
        target.write_bytes(source.read_bytes())
