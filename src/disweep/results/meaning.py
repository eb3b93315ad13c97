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


def of_definition(value: Any, seen: set[int]) -> Any:
    """Return what a definition in a script or a notebook means, with all of the user's that it uses.

    The script's other lines launch runs, and do not count.

    Args:
        value: A class, a function or a constant.
        seen: The ids of those that are described already.
    """
    if isinstance(value, int | float | str | bytes | PurePath | None):
        return repr(value)
    if isinstance(value, property):
        value = value.fget
    if inspect.isroutine(value):
        value = inspect.unwrap(getattr(value, "__func__", value))
    if id(value) in seen:
        return None
    if isinstance(value, Mapping | list | tuple | Set):
        # Only while inside it, since a container that is made here may later pass its id on.
        seen.add(id(value))
        items = [
            of_definition(item, seen) for item in (value.items() if isinstance(value, Mapping) else value)
        ]
        seen.remove(id(value))
        return sorted(items, key=repr) if isinstance(value, Set) else items
    if hasattr(type(value), "__array__"):
        import numpy as np

        array = np.asarray(value.detach().cpu().double() if hasattr(value, "detach") else value)
        return repr(array.tolist()) if array.dtype.hasobject else hashlib.sha256(array.tobytes()).hexdigest()
    if not isinstance(value, SimpleNamespace | Namespace) and not _is_the_users(
        getattr(value, "__module__", "")
    ):
        return None
    seen.add(id(value))
    if inspect.isclass(value):
        names = [name for name in vars(value) if not name.startswith("__") or callable(vars(value)[name])]
        members = {name: of_definition(vars(value)[name], seen) for name in sorted(names)}
        return [[base.__name__, of_definition(base, seen)] for base in value.__bases__], members
    if inspect.isfunction(value):
        return _function(value, seen)
    return of_definition([type(value), getattr(value, "__dict__", None)], seen)


def _function(function: FunctionType, seen: set[int]) -> Any:
    steps = list(_instructions(function.__code__))
    names = sorted({step.argval for step in steps if step.opname == "LOAD_GLOBAL"})
    used = [function.__globals__.get(name) for name in names]
    # Of a module, only what the function may take from it counts.
    attributes = sorted({step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")})
    for module in used:
        if isinstance(module, ModuleType) and _is_the_users(module.__name__):
            taken = (vars(module).get(name) for name in attributes)
            used += [each for each in taken if all(each is not other for other in used)]
    # A notebook keeps an imported function after its file is edited, so there the file says nothing.
    body = of_definition([(step.opname, step.argval) for step in steps], seen)
    if function.__module__ == "__main__":
        with suppress(OSError, SyntaxError):
            body = of_tree(ast.parse(textwrap.dedent(inspect.getsource(function))))
    return body, of_definition([used, function.__defaults__, function.__kwdefaults__], seen)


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
