"""The user's own modules: where they are imported from, and which version of them made a result."""

import ast
import importlib
import importlib.util
import inspect
import logging
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from itertools import accumulate
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from disweep.common.console import warn_once
from disweep.results import meaning, sources
from disweep.results.meaning import STANDARD_LIBRARY, is_a_librarys, is_installed

Digests = dict[str, str]
"""A digest for each module, by its file's path below the folder that it is imported from."""

# When `logging` was imported, which is the nearest that Python offers to the start of the process.
_STARTED = time.time() - logging.makeLogRecord({}).relativeCreated / 1000
_folders: list[str] = []
"""The folders of the latest launch's modules."""
_search_path: list[str] = []
"""What we have added to `sys.path`."""
_loaded: dict[str, tuple[Path, bytes | None]] = {}
"""The file of each module that has been digested, and its content then."""
_in_scripts: dict[str, tuple[Any, str]] = {}
"""Each definition of the running script or notebook that has been digested lately, with its version."""
_unedited: dict[str, str] = {}
"""The version of a definition, by the digest that it had after a launch."""


def search_in(folders: Iterable[str]) -> None:
    """Let the next import find the modules that are in `folders` now, as a new process would.

    A notebook goes on while its user edits a module, or turns to another folder with a module of the same
    name. Python would go on serving the one that it has loaded.
    """
    _folders[:] = dict.fromkeys(folders)
    others = [entry for entry in sys.path if entry not in _search_path]
    _search_path[:] = [folder for folder in dict.fromkeys(_folders + _search_path) if folder not in others]
    # At the end, so that a user's file never hides an installed package.
    sys.path[:] = others + _search_path
    importlib.invalidate_caches()
    if changed := {
        name.partition(".")[0]
        for name, (path, content) in _loaded.items()
        if _content(path) != content or _file_of(name, sys.path) not in (None, path)
    }:
        # A library may not survive a second import, so an installed package stays unless it has changed.
        _forget(
            {
                name: path
                for name, (path, _) in _loaded.items()
                if name.partition(".")[0] in changed or not is_installed(path)
            }
        )
    _target_digests.cache_clear()
    _in_scripts.clear()


def accept_side_effects() -> None:
    """Take it for no edit that a launch has filled a cache or a log of the script's own classes."""
    while _in_scripts:
        _, (definition, version) = _in_scripts.popitem()
        _unedited[sources.digest(meaning.of_definition(definition))] = version


def of_training(config: Mapping[str, Any]) -> Digests:
    """Return the digests of the user's modules that a run with this stored `config` is trained by."""
    return digests({key: value for key, value in config.items() if key != "metrics"})


def digests(config: Any) -> Digests:
    """Return the digests of the user's modules behind each `_target_` in `config`, which may be a part."""
    files: Digests = {}
    for target in _targets(config):
        if not target.startswith(("disweep.", "torch.")):
            files |= _target_digests(target)
    return dict(sorted(files.items()))


def version_of(result: Mapping[str, Any]) -> dict[str, str]:
    """Return a short name for each version of the user's code behind `result`.

    `code` is the one that trained the run, and `metrics.NAME.code` the one that computed a metric. Built-in
    methods and the runs of earlier releases have none.
    """
    metrics = (result.get("metrics") or {}).items()
    parts = {f"metrics.{name}.code": entry.get("user_code") for name, entry in metrics}
    parts["code"] = of_result(result)
    return {key: sources.digest(files)[:8] for key, files in parts.items() if files}


def of_result(result: Mapping[str, Any]) -> Digests:
    """Return the digests of the user's modules that trained the run of `result`."""
    provenance = result.get("provenance") or {}
    return of_attempts([*provenance.get("earlier_attempts", ()), provenance])


def of_attempts(attempts: Iterable[Mapping[str, Any]]) -> Digests:
    """Return the digests of the user's modules behind all of a run's `attempts`.

    A run that went on under `changed_code=keep` was trained by two versions of a file, and is of neither.
    """
    versions: dict[str, list[str]] = defaultdict(list)
    for attempt in attempts:
        for file, digest in (attempt.get("user_code") or {}).items():
            versions[file] += [digest] * (digest not in versions[file])
    return {file: sources.digest(each) if each[1:] else each[0] for file, each in sorted(versions.items())}


def _targets(content: Any) -> Iterator[str]:
    # A study has thousands of configs to go through, so this avoids recursion and abstract types.
    waiting = [content]
    while waiting:
        if isinstance(part := waiting.pop(), dict):
            if isinstance(part.get("_target_"), str):
                yield part["_target_"]
            waiting += part.values()
        elif isinstance(part, list):
            waiting += part


@cache
def _target_digests(target: str) -> Digests:
    try:
        definition = resolve_name(target)
    except Exception:
        # Whatever builds the class says why it cannot be imported.
        return {}
    named = target.partition(":")[0] if ":" in target else target.rpartition(".")[0]
    module = sys.modules.get(named) or inspect.getmodule(definition)
    if module is None or module.__name__ == "__main__":
        digest = sources.digest(meaning.of_definition(definition))
        _in_scripts[target] = definition, (version := _unedited.get(digest, digest))
        return {target: version}
    modules = _with_its_imports(module) if getattr(module, "__file__", None) else {}
    # The user may have imported a module before we first saw it, and edited it since.
    unseen = {name: path for name, (path, _) in modules.items() if name not in _loaded}
    editable = {name: path for name, path in unseen.items() if not is_installed(path)}
    if any(name in sys.modules and path.stat().st_mtime > _STARTED for name, path in editable.items()):
        _forget(editable)
    _loaded.update({name: (path, _content(path)) for name, path in unseen.items()})
    return {
        _short_path(name, path): sources.digest(meaning.of_tree(tree))
        for name, (path, tree) in modules.items()
    }


def _with_its_imports(module: ModuleType) -> dict[str, tuple[Path, ast.AST | None]]:
    """The file and syntax tree of a module, and of each of the user's modules that it leads to."""
    home = Path(str(module.__file__)).parents[module.__name__.count(".") + hasattr(module, "__path__")]
    if home == STANDARD_LIBRARY:
        return {}
    # Beside an installed package lie all the libraries, which are not the user's code.
    stays_within = is_installed(home)
    modules: dict[str, tuple[Path, ast.AST | None]] = {}
    waiting = [module.__name__]
    while waiting:
        name = waiting.pop()
        top = name.partition(".")[0]
        if name in modules or top == "disweep" or (stays_within and top != module.__name__.partition(".")[0]):
            continue
        if path := _imported_file(name, home):
            modules[name] = path, None
            with suppress(SyntaxError, ValueError):
                modules[name] = path, (tree := ast.parse(_content(path) or b""))
                waiting += _imports(tree, name if path.stem == "__init__" else name.rpartition(".")[0])
    return modules


def _imported_file(name: str, home: Path) -> Path | None:
    """The file that Python takes for a module in the user's folders. A notebook's own folder comes first."""
    path = _file_of(name, [str(home), *_folders, *_search_path])
    imported = _file_of(name, sys.path) if path else None
    if imported is None or is_a_librarys(imported):
        return path
    if (meant := _file_of(name, _folders)) and not meant.samefile(imported):
        warn_once(f"Python imports {imported}, which hides {meant}. Rename one if you meant the other.")
    return imported


def _short_path(name: str, path: Path) -> str:
    return name.replace(".", "/") + ("/__init__.py" if path.stem == "__init__" else ".py")


def _forget(files: Mapping[str, Path]) -> None:
    for name, path in files.items():
        sys.modules.pop(name, None)
        _loaded.pop(name, None)
        # A folder without __init__.py is never forgotten, and would go on serving `from folder import name`.
        package, _, attribute = name.rpartition(".")
        with suppress(KeyError, AttributeError):
            delattr(sys.modules[package], attribute)
        # Python takes its compiled copy for current after an edit that keeps the size and the second.
        with suppress(OSError):
            Path(importlib.util.cache_from_source(str(path))).unlink()


def _content(path: Path) -> bytes | None:
    with suppress(OSError):
        return path.read_bytes()
    return None


def _file_of(name: str, places: list[str]) -> Path | None:
    """The source file of a module, found without importing anything."""
    origin = None
    for part in name.split("."):
        if (spec := PathFinder.find_spec(part, places)) is None:
            return None
        origin = spec.origin
        is_package = spec.submodule_search_locations is not None
        places = [str(Path(place, part)) for place in places if is_package]
    return Path(origin) if origin and origin.endswith(".py") else None


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    """Every name that may be a module which this one imports, within its functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                # `import a.b` also makes `a` available.
                yield from [alias.name] if alias.asname else accumulate(alias.name.split("."), "{}.{}".format)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
