"""From `{"_target_": "dotted.function", **settings}` to a checked metric."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from disweep.errors import InputError, unknown
from disweep.metrics.definition import Traits, traits_of
from disweep.metrics.settings import check_setting

Spec = Mapping[str, Any]

# Facts about the table, not settings. A metric gets those that its signature names.
CONTEXT = ("fit_rows", "seed", "factor_names", "categorical", "continuous", "noise")


@dataclass(frozen=True)
class Metric:
    function: Callable[..., Any]
    settings: dict[str, Any]
    traits: Traits
    context: tuple[str, ...]
    """The names in CONTEXT that the function takes."""

    def keys(self) -> list[str]:
        """The score keys, as far as they are known without running the function."""
        keys = self.traits.keys
        if not callable(keys):
            return list(keys)
        parameters = inspect.signature(self.function).parameters
        return list(keys({name: parameter.default for name, parameter in parameters.items()} | self.settings))


def resolve(spec: Spec) -> Metric:
    """Import a spec's function and check its settings."""
    target = spec.get("_target_") if isinstance(spec, Mapping) else None
    if not isinstance(target, str) and not callable(target):
        raise InputError(f"A metric needs a _target_, the dotted name of its function, but is {spec!r}.")
    function = _imported(target) if isinstance(target, str) else target
    label = getattr(function, "__name__", str(target))
    settings = {name: value for name, value in spec.items() if name != "_target_"}
    context = _check_signature(function, label, settings)
    traits = traits_of(function)
    if not isinstance(traits.version, int):
        raise InputError(f"{label}.version must be a whole number, not {traits.version!r}.")
    if traits.built_in:
        for name, value in settings.items():
            check_setting(label, name, value)
    return Metric(function, settings, traits, context)


def _imported(target: str) -> Callable[..., Any]:
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(
            f"Cannot import the metric {target}: {error}. Check the _target_ and PYTHONPATH."
        ) from error
    if not callable(function):
        raise InputError(f"The metric {target} is not a function. Give the _target_ as module.function.")
    return function


def _check_signature(function: Callable[..., Any], label: str, settings: Spec) -> tuple[str, ...]:
    """Make sure that the call will bind, and return the context that it takes."""
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())
    names = [parameter.name for parameter in parameters[2:]]
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    context = tuple(name for name in CONTEXT if name in names)
    for name in settings:
        if name in context:
            raise InputError(f"'{name}' is no setting of {label}: it comes with the codes. Remove it.")
        if name not in names and not takes_any:
            choices = set(names) - set(context)
            if not choices:
                raise InputError(f"{label} has no settings. Remove '{name}'.")
            raise unknown(f"setting of {label}", name, choices)
    try:
        signature.bind(None, None, **dict.fromkeys(context), **settings)
    except TypeError as error:
        raise InputError(f"Cannot call {label}(codes, factors, **settings): {error}.") from error
    return context
