"""Which code and machine made a result."""

import hashlib
import os
import platform
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import import_module, metadata
from pathlib import Path

from disweep import __version__
from disweep.config import Config
from disweep.results import sources, user_code
from disweep.results.records import Json

# The source that decides a run's numbers. The rest can change under queued jobs.
_BEHIND_RESULTS = (
    *("common/factor_index.py", "common/few_labels.py", "common/seeding.py", "common/vector_codes.py"),
    *("config/identity.py", "factory.py"),
    *("datasets", "metrics", "models", "sweep/run", "tables", "trained/pool.py"),
)
_EXCEPT = (
    "metrics/user",
    "models/pictures.py",
    *(f"sweep/run/{name}.py" for name in ("changed_code", "logs", "state")),
)
_LIBRARIES = ("torch", "numpy", "scipy", "numba", "scikit-learn", "xgboost", "xgboost-cpu")


def code_digest(config: Config) -> str:
    """Return a digest of our source that trains and scores, and of the user's modules that `config` names."""
    return sources.digest([_own_digest(), user_code.digests(config.stored())])


def own_sources() -> list[Path]:
    """List the files of disweep that decide a run's numbers."""

    def files(names: Iterable[str]) -> list[Path]:
        roots = [_located(name) for name in names]
        return [path for root in roots for path in (sorted(root.rglob("*.py")) if root.is_dir() else [root])]

    left_out = set(files(_EXCEPT))
    return [path for path in files(_BEHIND_RESULTS) if path not in left_out]


def _located(name: str) -> Path:
    """In a checkout, the subpackages do not lie in one folder."""
    first, _, rest = name.partition("/")
    package = "disweep" if first.endswith(".py") else f"disweep.{first}"
    return Path(str(import_module(package).__file__)).parent / (name if package == "disweep" else rest)


@cache
def _own_digest() -> str:
    """Read once, as the modules are, so that it describes the code that this process runs."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in own_sources())).hexdigest()


@cache
def _library_versions() -> dict[str, str]:
    versions = {}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def describe_process(config: Config) -> Json:
    """Return the provenance of what this process does for a run with this `config`."""
    modules = user_code.of_training(config.stored())
    return {
        "disweep": __version__,
        "code": code_digest(config),
        **({"user_code": modules} if modules else {}),
        "python": platform.python_version(),
        "libraries": _library_versions(),
        "host": platform.node(),
        "slurm_job": os.environ.get("SLURM_JOB_ID"),
        "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
    }
