"""The report's figures. `figure` returns any one of them to a script or a notebook."""

from typing import Unpack

from matplotlib.figure import Figure

from disweep.analysis.figures import render
from disweep.analysis.figures.request import Options, Request
from disweep.analysis.runs import Inputs
from disweep.common.console import note
from disweep.common.text import listed

__all__ = ["figure"]


def figure(results: Inputs, name: int | str, **options: Unpack[Options]) -> Figure:
    """Draw one of the report's figures, and return it without writing a file.

    Args:
        results: Paths, a `Results`, or a DataFrame shaped like runs.csv.
        name: Anything that `disweep report --figure` takes, such as 13 or "methods".
        **options: The report's flags, such as `by="latents"`, `datasets=["cars3d"]` or `width="column"`.

    Examples:
        >>> import pandas as pd
        >>> runs = pd.DataFrame({"dataset": "a", "model": "mine", "strength": 1, "seed": [0, 1], "mig": 0.1})
        >>> [ax.get_title() for ax in figure(runs, "methods").axes]
        ['MIG']
    """
    request = Request(results, options)
    first, *others = request.drawings(request.figure(name))
    if others:
        note(
            f"This figure comes once per dataset, and shows {first.dataset}. For "
            f"{listed((str(each.dataset) for each in others), 'or')}, add datasets=[NAME]."
        )
    with render.house_style():
        return render.render(first, request.width)
