"""Which code and machine made a result."""

import hashlib
import os
import platform
import sys
import time
from contextlib import suppress
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from pkgutil import resolve_name

from disweep import __version__
from disweep.config import Config
from disweep.records import Json

# The report and the command line can change without changing any run's numbers.
_MODULES_BEHIND_RESULTS = ("datasets", "metrics", "models", "seeding", "sweep")
_LIBRARIES = ("torch", "numpy", "scipy", "numba", "scikit-learn", "xgboost", "xgboost-cpu")


def code_digest(config: Config) -> str:
    """A digest of our source that trains and scores, and of the modules of a user's `_target_`s."""
    targets = [part.target for part in config.components.values()]
    targets += [spec["_target_"] for spec in config.metrics.values()]
    theirs = sorted({target for target in targets if not target.startswith("disweep.")})
    parts = [_own_digest(), *(_module_digest(target) for target in theirs)]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]


@cache
def _own_digest() -> str:
    """Read once, as the modules are, so that it describes the code that this process runs."""
    digest = hashlib.sha256()
    for name in _MODULES_BEHIND_RESULTS:
        origin = Path(str(import_module(f"disweep.{name}").__file__))
        for path in sorted(origin.parent.rglob("*.py")) if origin.name == "__init__.py" else [origin]:
            digest.update(path.read_bytes())
    return digest.hexdigest()


@cache
def _module_digest(target: str) -> str:
    module = sys.modules.get(getattr(resolve_name(target), "__module__", ""))
    source = getattr(module, "__file__", None)
    return hashlib.sha256(Path(source).read_bytes()).hexdigest() if source else ""


@cache
def _library_versions() -> dict[str, str]:
    versions = {}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def describe_process(config: Config) -> Json:
    return {
        "disweep": __version__,
        "code": code_digest(config),
        "python": platform.python_version(),
        "libraries": _library_versions(),
        "host": platform.node(),
        "slurm_job": os.environ.get("SLURM_JOB_ID"),
        "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
    }
