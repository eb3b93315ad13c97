"""The state that a user's method keeps outside `state_dict`: a counter, a running average, a cursor.

A captured step would freeze such state, and a checkpoint would lose it. So everything that the model and
the sampler can reach is listed, and compared with what it was: their attributes, and the class attributes,
closures and globals of the user's own code.
"""

import random
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from numbers import Real
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from disweep.results.meaning import is_installed

_KEPT = "attribute."
LOST = "lost."
"""Starts a snapshot's name for state that it could not hold."""
_NOT_THE_USERS = sys.stdlib_module_names | {"disweep", "torch"}
_REGISTRIES = ("_parameters", "_buffers", "_modules")


class _Entry(NamedTuple):
    value: Any
    mark: Any
    """Differs if the value was replaced or changed. A tensor that changes in place keeps its mark."""
    holder: Any
    """The dict or list in which the value can be replaced, or None."""
    key: Any


class Attributes:
    """All that `modules` can reach, as it is now. Each is listed by its path from its module's keyword.

    >>> counter = nn.Module()
    >>> counter.calls = 0
    >>> before = Attributes(objective=counter)
    >>> counter.calls += 1
    >>> before.changed_on_the_host()
    ['objective.calls']
    """

    def __init__(self, **modules: nn.Module) -> None:
        self._modules = modules
        self._first = _entries(modules)
        saved = self._saved_anyway()
        self._copies = {
            path: entry.value.detach().clone()
            for path, entry in self._first.items()
            if isinstance(entry.value, Tensor) and id(entry.value) not in saved
        }

    def _saved_anyway(self) -> set[int]:
        """A sampler's tables are large and come from the dataset, so a checkpoint has only the model's."""
        states = (
            each.state_dict(keep_vars=True) for name, each in self._modules.items() if name != "sampler"
        )
        return {id(tensor) for state in states for tensor in state.values()}

    def _changed(self) -> Iterator[tuple[str, _Entry, bool]]:
        """Each entry that has changed, and whether it is a tensor that did so in place."""
        now = _entries(self._modules)
        for path, entry in now.items():
            if path not in self._first or entry.mark != self._first[path].mark:
                yield path, entry, False
            elif path in self._copies and not _are_equal(entry.value, self._copies[path]):
                yield path, entry, True
        for path in self._first.keys() - now.keys():
            yield path, _Entry(None, None, None, None), False

    def changed_on_the_host(self) -> list[str]:
        """List the changes that a captured step would not repeat: all but a GPU's tensors, in place."""
        return [path for path, entry, in_place in self._changed() if not in_place or entry.value.is_cpu]

    def tensors(self, device: torch.device) -> dict[str, Tensor]:
        """Return what a run on `device` has changed, and the first path that cannot be kept."""
        kept, lost = {}, []
        for path, (value, _, holder, _), in_place in self._changed():
            can_be_set = holder is not None and (path in self._first or self._owner(path) is not None)
            if in_place or isinstance(value, nn.Parameter):
                kept[f"{_KEPT}{path}/in_place"] = value.detach()
            elif can_be_set and isinstance(value, Tensor):
                kept[f"{_KEPT}{path}/{'device' if value.device.type == device.type else 'host'}"] = (
                    value.detach()
                )
            elif (
                can_be_set and isinstance(value, Real | np.ndarray) and np.asarray(value).dtype.kind in "bif"
            ):
                kind = "array" if isinstance(value, np.ndarray) else "number"
                kept[f"{_KEPT}{path}/{kind}"] = torch.from_numpy(np.array(value))
            else:
                lost.append(path)
        return kept | {LOST + path: torch.zeros(()) for path in lost[:1]}

    def _owner(self, path: str) -> Any:
        """The object of which `path` names an attribute, if that object was there from the start."""
        parent = self._first.get(path.rpartition(".")[0])
        is_object = parent and hasattr(parent.value, "__dict__") and not isinstance(parent.value, dict | list)
        return parent.value if parent and is_object else None

    def restore(self, snapshot: Mapping[str, Tensor], device: torch.device) -> list[str]:
        """Take up what `tensors` gave to `snapshot`, on `device`. Returns the paths that stay as they are."""
        for path, (value, _, holder, key) in self._first.items():
            if isinstance(value, Tensor) and holder is not None:
                holder[key] = value
            if path in self._copies and not _are_equal(value, self._copies[path]):
                value.copy_(self._copies[path])
        lost = [name.removeprefix(LOST) for name in snapshot if name.startswith(LOST)]
        for name, stored in snapshot.items():
            if not name.startswith(_KEPT):
                continue
            path, _, kind = name.removeprefix(_KEPT).rpartition("/")
            value = stored.to(device if kind == "device" else "cpu", copy=True)
            value = value.item() if kind == "number" else value.numpy() if kind == "array" else value
            first = self._first.get(path)
            if first and kind == "in_place":
                first.value.copy_(value)
            elif first and first.holder is not None:
                first.holder[first.key] = value
            elif kind != "in_place" and (owner := self._owner(path)) is not None:
                setattr(owner, path.rpartition(".")[2], value)
            else:
                lost.append(path)
        return lost


def _are_equal(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and bool(((one == other) | (one.isnan() & other.isnan())).all())


def _entries(modules: Mapping[str, nn.Module]) -> dict[str, _Entry]:
    entries: dict[str, _Entry] = {}
    seen = set()
    packages = frozenset(
        _package(each.__module__) for part in modules.values() for each in type(part).__mro__
    )
    is_the_users = partial(_is_the_users, packages=packages)
    # Breadth first, so that a value is listed under its shortest path.
    waiting: deque[tuple[str, Any, Any, Any, bool]] = deque(
        (name, module, None, None, False) for name, module in modules.items()
    )
    while waiting:
        path, value, holder, key, is_shared = waiting.popleft()
        entries[path] = _Entry(value, _mark(value), None if is_shared else holder, key)
        if id(value) not in seen:
            seen.add(id(value))
            # What hangs on a class or a function belongs to all runs of the process, so none may set it.
            is_shared |= isinstance(value, type | FunctionType | ModuleType)
            for inner_key, inner, inner_holder in _parts(value, is_the_users):
                name = inner_key if isinstance(inner_key, str | int) else id(inner_key)
                waiting.append((f"{path}.{name}", inner, inner_holder, inner_key, is_shared))
    return entries


def _mark(value: Any) -> Any:
    match value:
        case Tensor():
            # The storage is held, so that its address cannot pass to the tensor that replaces it.
            return id(value), value.untyped_storage() if value.layout == torch.strided else None
        case np.ndarray() if value.flags.writeable and value.dtype.kind != "O":
            return value.shape, zlib.crc32(np.ascontiguousarray(value).data)
        case Real() | np.generic() | str() | bytes():
            return repr(value)
        case set():
            return frozenset(value)
        case random.Random():
            return value.getstate()
        case np.random.Generator():
            return _mark_of_numpy(value.bit_generator.state)
        case np.random.RandomState():
            return _mark_of_numpy(value.get_state(legacy=False))
        case torch._C.Generator():
            return value.get_state().tolist()
        case Iterator():
            # Its position cannot be read, so it counts as having moved.
            return object()
    return id(value)


def _mark_of_numpy(state: Any) -> Any:
    return {k: _mark_of_numpy(v) for k, v in state.items()} if isinstance(state, dict) else _mark(state)


def _parts(value: Any, is_the_users: Callable[[str], bool]) -> list[tuple[Any, Any, Any]]:
    """What `value` refers to: each key, its value, and the holder in which that can be replaced."""
    holders: list[Mapping[Any, Any]] = []
    match value:
        case dict():
            holders = [value]
        case list() | tuple() | deque():
            return [(at, each, value if isinstance(value, list) else None) for at, each in enumerate(value)]
        case MethodType() | staticmethod() | classmethod():
            return [(name, getattr(value, name, None), None) for name in ("__func__", "__self__")]
        case property():
            return [("fget", value.fget, None)]
        case FunctionType() if is_the_users(value.__module__):
            closure = {}
            for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
                with suppress(ValueError):  # The cell is still empty.
                    closure[name] = cell.cell_contents
            named = {name: value.__globals__.get(name) for name in _names_in(value.__code__)}
            holders = [{**named, **closure, **vars(value), "defaults": value.__defaults__}]
        case type():
            holders = [vars(each) for each in reversed(value.__mro__) if is_the_users(each.__module__)]
        case ModuleType() if is_the_users(value.__name__):
            holders = [{name: each for name, each in vars(value).items() if not name.startswith("__")}]
        case nn.Module():
            holders = [vars(value), *(vars(value)[name] for name in _REGISTRIES), {"class": type(value)}]
        case _ if isinstance(value, SimpleNamespace | Optimizer) or is_the_users(type(value).__module__):
            slots = {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
            fixed = [(name, each, None) for name, each in {**slots, "class": type(value)}.items()]
            return [*_parts(getattr(value, "__dict__", {}), is_the_users), *fixed]
        case _ if isinstance(value, LRScheduler) or _package(type(value).__module__) not in _NOT_THE_USERS:
            # A method may count or average with a library's object. Its other attributes are often caches.
            parts = _parts(getattr(value, "__dict__", {}), is_the_users)
            return [part for part in parts if issubclass(type(part[1]), Real | Tensor | np.ndarray | list)]
    return [(key, each, holder) for holder in holders for key, each in holder.items() if not _is_listed(key)]


def _is_listed(key: Any) -> bool:
    """Whether the key's content is listed under other paths, or is a cache of Python's own."""
    return isinstance(key, str) and key in (*_REGISTRIES, "__slotnames__", "__annotations__")


def _names_in(code: CodeType) -> list[str]:
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in _names_in(each))
    return [*code.co_names, *inner]


def _package(module: str | None) -> str:
    return str(module).partition(".")[0]


@cache
def _is_the_users(module: str | None, packages: frozenset[str]) -> bool:
    """Whether a module is the user's, and not Python's, disweep's or an installed library's.

    The `packages` that define the method are the user's even where they are installed, as in a container.
    """
    if _package(module) in _NOT_THE_USERS:
        return False
    file = getattr(sys.modules.get(str(module)), "__file__", None) or ""
    return _package(module) in packages or not is_installed(Path(file))
