"""What a user's code means, whatever its comments and layout. A version of the code is a digest of this."""

import ast
import dis
import hashlib
import inspect
import sys
import textwrap
from argparse import Namespace
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

STANDARD_LIBRARY = Path(inspect.__file__).parent


def is_a_librarys(path: Path) -> bool:
    """Return whether `path` belongs to Python or to an installed package."""
    return is_installed(path) or path.is_relative_to(STANDARD_LIBRARY)


def is_installed(path: Path) -> bool:
    """Return whether `path` lies among the installed packages."""
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def of_definition(definition: Any) -> Any:
    """Return what a `definition` in a script or a notebook means, with all of the user's that it uses.

    The script's other lines launch runs, and do not count. Nor do those attributes of an object, such as
    the script's flags, that the definition does not name.
    """
    first = _Walk(None)
    first.describe(definition)
    return _Walk(first.names).describe(definition)


class _Walk:
    """One pass over what a definition reaches. Without `wanted`, it only gathers the `names` in the code."""

    def __init__(self, wanted: Set[str] | None) -> None:
        self._wanted, self._seen = wanted, set[int]()
        self.names: set[str] = set()

    def describe(self, value: Any) -> Any:
        if isinstance(value, int | float | str | bytes | PurePath | None):
            return repr(value)
        if isinstance(value, property):
            value = value.fget
        if inspect.isroutine(value):
            value = inspect.unwrap(getattr(value, "__func__", value))
        if id(value) in self._seen:
            return None
        if isinstance(value, Mapping | list | tuple | Set) or hasattr(type(value), "__array__"):
            return self._data(value)
        if not (
            isinstance(value, SimpleNamespace | Namespace) or _is_the_users(getattr(value, "__module__", ""))
        ):
            return None
        self._seen.add(id(value))
        if inspect.isclass(value):
            names = [name for name in vars(value) if not name.startswith("__") or callable(vars(value)[name])]
            members = {name: self.describe(vars(value)[name]) for name in sorted(names)}
            return [[base.__name__, self.describe(base)] for base in value.__bases__], members
        if inspect.isfunction(value):
            return self._function(value)
        attributes = getattr(value, "__dict__", {})
        named = {name: attributes[name] for name in attributes if name in (self._wanted or ())}
        return self.describe([type(value), named or attributes])

    def _data(self, value: Any) -> Any:
        self._seen.add(id(value))
        try:
            if isinstance(value, Mapping):
                # Code may loop over a dict, so only its seed needs to be named in order to count.
                keys = [key for key in value if key != "seed" or key in (self._wanted or ())]
                return [self.describe([key, value[key]]) for key in keys]
            if isinstance(value, list | tuple | Set):
                items = [self.describe(item) for item in value]
                return sorted(items, key=repr) if isinstance(value, Set) else items
            return None if self._wanted is None else _content_of_array(value)
        except Exception:
            # Not all can be read, such as a closed npz file or a sparse tensor. The run may never need it.
            return None
        finally:
            # A container that was made here may pass its id on.
            self._seen.remove(id(value))

    def _function(self, function: FunctionType) -> Any:
        steps = list(_instructions(function.__code__))
        loaded = [step for step in steps if step.opname.startswith("LOAD_") and isinstance(step.argval, str)]
        taken = sorted(
            {step.argval for step in loaded if step.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_CONST")}
        )
        self.names.update(taken)
        names = sorted({step.argval for step in loaded if step.opname == "LOAD_GLOBAL"})
        used = [function.__globals__.get(name) for name in names]
        # Of a module, only what the function may take from it counts.
        for module in used:
            if isinstance(module, ModuleType) and _is_the_users(module.__name__):
                members = (vars(module).get(name) for name in taken)
                used += [each for each in members if all(each is not other for other in used)]
        # A notebook keeps an imported function after its file is edited, so there the file says nothing.
        body = self.describe([(step.opname, step.argval) for step in steps])
        if function.__module__ == "__main__":
            with suppress(OSError, SyntaxError):
                body = of_tree(ast.parse(textwrap.dedent(inspect.getsource(function))))
        return body, self.describe([used, function.__defaults__, function.__kwdefaults__])


def _content_of_array(value: Any) -> str:
    import numpy as np

    array = np.ascontiguousarray(value.detach().cpu() if hasattr(value, "detach") else value)
    return (
        repr(array.tolist())
        if array.dtype.hasobject
        else hashlib.sha256(array.view(np.uint8).data).hexdigest()
    )


def _is_the_users(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    is_ours = str(module).partition(".")[0] in ("disweep", *sys.stdlib_module_names)
    return module == "__main__" or (
        module in sys.modules and not is_ours and not is_a_librarys(Path(file or ""))
    )


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def of_tree(node: Any) -> Any:
    """Return the syntax tree `node` without docstrings. Unlike `ast.dump`, it is the same in every Python."""
    if isinstance(node, list):
        return [of_tree(item) for item in node if not _is_bare_text(item)]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {name: value for name, value in ast.iter_fields(node) if name != "kind" and value is not None}
    return [type(node).__name__, {name: part for name in fields if (part := of_tree(fields[name])) != []}]


def _is_bare_text(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str)
