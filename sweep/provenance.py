"""Which code and machine made a result."""

import hashlib
import inspect
import os
import platform
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from disweep import __version__
from disweep.config import Config
from disweep.results.records import Json

# The source that decides a run's numbers. The rest can change under queued jobs.
_BEHIND_RESULTS = (
    *("common/few_labels.py", "common/seeding.py", "config/identity.py", "factory.py"),
    *("datasets", "metrics", "models", "sweep/run", "tables"),
)
_EXCEPT = ("metrics/user", "models/pictures.py", "sweep/run/logs.py", "sweep/run/state.py")
_LIBRARIES = ("torch", "numpy", "scipy", "numba", "scikit-learn", "xgboost", "xgboost-cpu")


def code_digest(config: Config) -> str:
    """A digest of our source that trains and scores, and of the modules behind a user's `_target_`s."""
    targets = set(_targets(config.stored()))
    theirs = sorted(target for target in targets if not target.startswith(("disweep.", "torch.")))
    parts = [_own_digest(), *(_target_digest(target) for target in theirs)]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]


def _targets(content: Any) -> Iterator[str]:
    if isinstance(content, dict):
        if isinstance(content.get("_target_"), str):
            yield content["_target_"]
        content = list(content.values())
    for value in content if isinstance(content, list) else ():
        yield from _targets(value)


def _digest(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def own_sources() -> list[Path]:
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
    return _digest(own_sources())


@cache
def _target_digest(target: str) -> str:
    """Of its module, and of those that it imports from among the user's own files beside it."""
    first = inspect.getmodule(resolve_name(target))
    if first is None or not getattr(first, "__file__", None):
        return ""
    home = Path(str(first.__file__)).parents[first.__name__.count(".") + hasattr(first, "__path__")]
    family = first.__name__.partition(".")[0]
    is_library = any(part in ("site-packages", "dist-packages") for part in home.parts)

    def is_beside(module: ModuleType) -> bool:
        top = module.__name__.partition(".")[0]
        path = Path(getattr(module, "__file__", None) or "/")
        is_own = path.is_relative_to(home / top) or path == home / f"{top}.py"
        return is_own and top != "disweep" and (top == family or not is_library)

    found, waiting = {first.__name__: first}, [first]
    while waiting:
        module = waiting.pop()
        for name, value in list(vars(module).items()):
            origin = (
                value
                if inspect.ismodule(value)
                else sys.modules.get(getattr(value, "__module__", None) or "")
            )
            # A package gains its submodules as they are imported, which differs from process to process.
            if origin is None or origin.__name__ in (*found, f"{module.__name__}.{name}"):
                continue
            if is_beside(origin):
                found[origin.__name__] = origin
                waiting.append(origin)
    return _digest(Path(str(found[name].__file__)) for name in sorted(found))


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
