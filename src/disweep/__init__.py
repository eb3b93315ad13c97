"""Run, score and analyse disentanglement studies. docs/python-api.md describes these names.

The layers, from the lowest to the highest. Each imports only from those above it in this list.

    common                      the console, errors, and writing files
    config, results, tables     the formats that disweep reads and stores
    datasets, metrics, models   the science
    analysis, factory           statistics and figures; building a run's parts from its config
    trained                     using a trained run
    show, sweep                 a run's page; planning, training and submitting runs
    dlib                        importing disentanglement_lib's models
    commands, cli               the command line
"""

import importlib
from typing import TYPE_CHECKING, Any

from disweep.common.errors import InputError

__version__ = "0.2.0"
__all__ = [
    "InputError",
    "ScoreWarning",
    "Scorecard",
    "compare",
    "figure",
    "load_results",
    "load_run",
    "run",
    "score",
    "score_encoder",
    "udr",
    "write_report",
]

# Imported on first use, so that `import disweep` and `disweep --help` load neither numpy nor torch.
_HOMES = {
    "ScoreWarning": "disweep.metrics.user.api",
    "Scorecard": "disweep.metrics.user.scorecard",
    "compare": "disweep.analysis.compare",
    "figure": "disweep.analysis.figures",
    "load_results": "disweep.analysis.runs",
    "load_run": "disweep.trained.run",
    "run": "disweep.commands.run",
    "score": "disweep.metrics.user.api",
    "score_encoder": "disweep.trained.encoders",
    "udr": "disweep.metrics.udr",
    "write_report": "disweep.analysis.report",
}

if TYPE_CHECKING:
    from disweep.analysis.compare import compare
    from disweep.analysis.figures import figure
    from disweep.analysis.report import write_report
    from disweep.analysis.runs import load_results
    from disweep.commands.run import run
    from disweep.metrics.udr import udr
    from disweep.metrics.user.api import ScoreWarning, score
    from disweep.metrics.user.scorecard import Scorecard
    from disweep.trained.encoders import score_encoder
    from disweep.trained.run import load_run
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'disweep' has no attribute '{name}'")
        return getattr(importlib.import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
