"""What `disweep run` prints at its end."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from disweep import records
from disweep.sweep.messages import say
from disweep.sweep.plan import Job
from disweep.sweep.results import read_result

if TYPE_CHECKING:
    from disweep.sweep.pack import Outcome

_OUTCOMES_SHOWN = 10


def say_outcomes(outcomes: Sequence["Outcome"]) -> None:
    if len(outcomes) > 1:
        say(
            ", ".join(f"{count:,} {status}" for status, count in Counter(o.status for o in outcomes).items())
            + "."
        )
    unusual = [o for o in outcomes if o.status == "failed" or (len(outcomes) == 1 and o.status != "done")]
    for outcome in unusual[:_OUTCOMES_SHOWN]:
        say(str(outcome))
        if (outcome.job.folder / records.TRACEBACK).exists():
            say(f"  traceback: {outcome.job.folder / records.TRACEBACK}")
    if len(unusual) > _OUTCOMES_SHOWN:
        say("`disweep status` lists them all.")


def print_scores(job: Job) -> None:
    result = read_result(job.folder)
    if result is None:
        return
    if result["status"] == "done":
        scores = {name: values for name, values in result["scores"].items() if values}
        keys = list(dict.fromkeys(key for values in scores.values() for key in values))
        width = max(map(len, [*keys, *result["training"]]))
        for key, value in result["training"].items():
            print(f"{key:<{width}}{value:>12.4f}")
        if scores:
            print(f"\n{'score':<{width}}" + "".join(f"{name:>12}" for name in scores))
        for key in keys:
            cells = ["-" if values.get(key) is None else f"{values[key]:.4f}" for values in scores.values()]
            reason = next(
                (result["reasons"][name][key] for name in scores if key in result["reasons"][name]), ""
            )
            print(f"{key:<{width}}{''.join(f'{cell:>12}' for cell in cells)}  {reason}".rstrip())
        for warning in result["warnings"]:
            say(f"warning: {warning}")
    print(f"\n{result['status']}: {job.folder}")
