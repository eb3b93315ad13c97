"""Scoring a run from its stored codes. This needs neither model nor data, so any process can do it."""

from dataclasses import replace
from typing import Literal, cast

from disweep.common.errors import InputError
from disweep.results.result import Result
from disweep.results.sources import stale_metrics
from disweep.sweep.jobs import Job
from disweep.sweep.run import encoded, results, twins
from disweep.sweep.run.encoded import Encoded
from disweep.sweep.run.logs import Logs
from disweep.sweep.run.state import RunState


def awaits_scores(job: Job) -> bool:
    """Whether all that `job` still needs is the scoring of its stored codes."""
    if not (path := encoded.path_of(job.folder, job.setting.config.steps)).exists():
        return False
    try:
        return _serves(encoded.load(path), job)
    except InputError:
        return False


def _serves(codes: Encoded, job: Job) -> bool:
    recipes = job.setting.recipes
    lacking = {name: recipes[name] for name in stale_metrics(codes.result["metrics"], recipes)}
    return not stale_metrics(codes.recipes, lacking)


def score_stored(job: Job) -> Literal["done", "skipped"]:
    """Take the lock of `job`, and score its stored codes. A failure is recorded in its folder, and raised."""
    state = RunState(job)
    try:
        if not results.is_finished(job):
            if not awaits_scores(job):
                return "skipped"
            state.say("running", step=job.config.steps)
            logs = Logs(job.folder, job.setting.recipes, tensorboard=job.config.tensorboard)
            for path in encoded.paths(job.folder):
                score(job, encoded.load(path), logs)
                path.unlink()
        state.finish()
    except Exception as error:
        state.fail(error)
        raise
    finally:
        state.release()
    return "done"


def score(job: Job, codes: Encoded, logs: Logs) -> None:
    """Score the `codes` of `job`, and store the scores: in its `logs`, or as its result at the last step."""
    # The launch that scores decides this, since an earlier one may have left the codes.
    if codes.pool and (job.config.cluster.scoring_partition or job.config.device == "cpu"):
        codes = codes._replace(pool=replace(codes.pool, device="cpu"))
    if codes.step < job.config.steps:
        logs.add_earlier_scores(results.score_step(job, codes.step, codes.result["training"], codes.pool))
        return
    result = cast(Result, codes.result)
    is_new = results.read_result(job.folder) is None
    # Its twin may have been scored since these codes were stored.
    if is_new and "trained_as" in result["provenance"] and (twin := twins.trained_twin(job)):
        result = twins.adopt(job, *twin)
    logs.close(results.score_and_store(job, result, codes.pool, ends_curves=is_new))
