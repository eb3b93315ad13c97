"""What a metric is: a function, what it declares about itself, its checked settings and its result."""

import inspect
import pkgutil
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Annotated, Any, Literal, TypeVar, get_args

import numpy as np
from pydantic import Field, StrictBool

from disweep.common.errors import InputError, unknown
from disweep.common.few_labels import CORRUPTIONS, LEAST_LABELS
from disweep.config.fields import Fraction, Natural, NonNegative, Positive, checked
from disweep.metrics.core.columns import Array, Floats, Indices

Function = TypeVar("Function", bound=Callable[..., Any])
Spec = Mapping[str, Any]
Role = Literal["disentanglement", "further", "downstream", "label-free", "validation", "baseline"]
FactorUse = Literal["values", "classes", "unused"]

# Facts about the table, not settings. A metric gets those that its signature names.
CONTEXT = ("fit_rows", "seed", "factor_names", "categorical", "continuous", "noise", "extra", "torch_device")

NEEDS_TWO_LATENTS = "It compares latents, and there is only one."
NEEDS_TWO_FACTORS = "It compares factors, and only one varies."


@dataclass(frozen=True)
class Score:
    """How a score is shown and compared.

    Args:
        label: Its name in figures and tables.
        role: The part of the report that it joins. A "baseline" is a line to read other scores against.
        direction: Whether "higher" or "lower" is better, or None if neither is.
    """

    label: str
    role: Role = "disentanglement"
    direction: Literal["higher", "lower"] | None = "higher"

    def __post_init__(self) -> None:
        if self.role not in get_args(Role):
            raise unknown("role of a score", str(self.role), get_args(Role))
        if self.direction not in ("higher", "lower", None):
            raise InputError(f"A score's direction is 'higher', 'lower' or None, not {self.direction!r}.")


@dataclass
class MetricResult:
    """The scores of one metric on one representation.

    Args:
        values: By score key; None where the score is undefined.
        reasons: Why each None is one.
        matrices: What the scores were computed from, each of shape (latents, factors).
        warnings: What may make the scores mislead.
    """

    values: dict[str, float | None] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    matrices: dict[str, Floats] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def undefined(cls, keys: Collection[str], reason: str) -> "MetricResult":
        """Return a result in which all these `keys` are undefined for one `reason`."""
        return cls(dict.fromkeys(keys), dict.fromkeys(keys, reason))

    def without(self, key: str, reason: str) -> "MetricResult":
        """Mark `key` as undefined for this `reason`, and return this result."""
        self.values[key], self.reasons[key] = None, reason
        return self


@dataclass(frozen=True)
class Extra:
    """Images that a metric chose from the whole dataset, which a run's pool need not hold.

    Args:
        rows: Rows of the dataset, in the metric's order. They may repeat.
        labels: What the metric noted about each row.
        codes: Each row's code, once it is encoded.
        noise: Each row's posterior standard deviations, if the model has them.
        rendered_anew: Whether a row that repeats is rendered each time, with a new colour or orientation.
        note: What the metric chose on the user's behalf. It joins the result's warnings.
    """

    rows: Indices
    labels: Array
    codes: Array = field(default_factory=lambda: np.empty(0))
    noise: Array | None = None
    rendered_anew: bool = False
    note: str = ""


# From the dataset's factors, their names, a seed and the settings. An InputError says why there is no score.
Chooser = Callable[[Array, Sequence[str], int, Spec], Extra]


@dataclass(frozen=True)
class Traits:
    """The arguments of `metric`. The defaults are those of a user's plain function."""

    scores: Mapping[str, Score] = field(default_factory=dict)
    factors: FactorUse = "values"
    version: int = 1
    neutral: Spec = field(default_factory=dict)
    members: str = "sizes"
    choose: Chooser | None = None
    refuses_dataset: bool = False

    def describe(self, key: str) -> Score | None:
        """Return what is declared for `key`, or for the family that it belongs to."""
        for pattern, score in self.scores.items():
            if pattern.endswith("*") and key.startswith(pattern[:-1]) and key not in self.scores:
                member = key.removeprefix(pattern[:-1])
                shown = f"{int(member):,}" if member.isdecimal() and len(member) < 10 else member
                return replace(score, label=score.label.replace("*", shown))
        return self.scores.get(key)


def metric(
    scores: Mapping[str, Score],
    *,
    factors: FactorUse = "values",
    version: int = 1,
    neutral: Spec | None = None,
    members: str = "sizes",
    choose: Chooser | None = None,
    refuses_dataset: bool = False,
) -> Callable[[Function], Function]:
    """Declare what a metric gives. The function stays a plain one.

    Args:
        scores: By key. A key that ends in `*` is a family, whose members' endings replace the label's `*`.
        factors: With "classes", real-valued factors arrive cut into bins. With "unused", None arrives, and
            the metric runs on data without factors too.
        version: Raise it when the numbers change, so that stored scores are computed again.
        neutral: For each setting that was added later, the value that gives the earlier numbers. Stored
            scores then stay valid.
        members: The setting that lists the endings of a family's members. Not public.
        choose: Picks images beyond the pool, which arrive encoded in the argument `extra`. Not public.
        refuses_dataset: Whether a launch is refused if `choose` cannot use its dataset. Not public.

    Examples:
        >>> import disweep
        >>> @metric({"spread": Score("Spread", role="label-free")}, factors="unused")
        ... def spread(codes, factors):
        ...     return {"spread": codes.max() - codes.min()}
        >>> disweep.score(np.eye(2).repeat(300, axis=0), metrics=spread).scores
        {'spread': 1.0}
    """
    if not isinstance(scores, Mapping) or not all(isinstance(score, Score) for score in scores.values()):
        raise InputError(
            'Declare a metric with a Score for each key: @metric({"my_key": Score("My label")}).'
        )
    if factors not in get_args(FactorUse):
        raise unknown("use of factors", str(factors), get_args(FactorUse))

    def attach(function: Function) -> Function:
        traits = Traits(scores, factors, version, neutral or {}, members, choose, refuses_dataset)
        vars(function)["disweep_traits"] = traits
        return function

    return attach


@dataclass(frozen=True)
class Metric:
    """A metric's function, with settings that it is known to accept.

    Args:
        function: Takes codes and factors.
        settings: The keyword arguments from the config.
        traits: What the function declares.
        context: The names in CONTEXT that the function takes.
    """

    function: Callable[..., Any]
    settings: dict[str, Any]
    traits: Traits
    context: tuple[str, ...]

    @property
    def in_effect(self) -> dict[str, Any]:
        """The settings, and the defaults of those that were not given."""
        parameters = inspect.signature(self.function).parameters.values()
        return {
            each.name: each.default for each in parameters if each.default is not each.empty
        } | self.settings

    def keys(self) -> list[str]:
        """Return the score keys that are known without running the function."""
        keys = []
        for key in self.traits.scores:
            if key.endswith("*"):
                members = sorted(set(self.in_effect.get(self.traits.members, ())))
                keys += [f"{key[:-1]}{member}" for member in members]
            else:
                keys.append(key)
        return keys


def resolve(spec: Spec) -> Metric:
    """Import and check a `spec` of the form `{"_target_": "dotted.function", **settings}`."""
    target = spec.get("_target_") if isinstance(spec, Mapping) else None
    if not isinstance(target, str) and not callable(target):
        raise InputError(f"A metric needs a _target_, the dotted name of its function, but is {spec!r}.")
    try:
        function = pkgutil.resolve_name(target) if isinstance(target, str) else target
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(
            f"Cannot import the metric {target}: {error}. Check the _target_ and PYTHONPATH."
        ) from error
    if not callable(function):
        raise InputError(f"The metric {target} is not a function. Give the _target_ as module.function.")
    label = getattr(function, "__name__", str(target))
    settings = {name: value for name, value in spec.items() if name != "_target_"}
    context = _check_signature(function, label, settings)
    traits = getattr(function, "disweep_traits", Traits())
    traits = replace(traits, version=getattr(function, "version", traits.version))
    if not isinstance(traits.version, int):
        raise InputError(f"{label}.version must be a whole number, not {traits.version!r}.")
    if str(getattr(function, "__module__", "")).startswith("disweep.metrics."):
        for name, value in settings.items():
            is_list = name in _MAY_BE_LISTS and isinstance(value, list | tuple)
            kind = _list_of(_KINDS[name]) if is_list else _KINDS[name]
            settings[name] = checked(kind, f"The setting '{name}' of {label}", value)
    return Metric(function, settings, traits, context)


def claim(owners: dict[str, str], name: str, keys: Iterable[str]) -> None:
    """Record in `owners` that the metric `name` gives these `keys`, or refuse if another gives one too."""
    for key in keys:
        if owners.setdefault(key, name) != name:
            raise InputError(
                f"The metrics {owners[key]} and {name} both give a score called '{key}', so one would "
                f"replace the other. Keep one of them, or wrap {name} in a function that returns another key."
            )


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


def _whole(low: int, high: int) -> Any:
    return Annotated[Natural, Field(ge=low, le=high)]


@cache
def _list_of(kind: Any) -> Any:
    return Annotated[list[kind], Field(min_length=1)]


_SHARE = Annotated[Positive, Field(le=1)]
# A list for one of these gives the values that each network of the reasoning metric draws from.
_MAY_BE_LISTS = ("dropout", "edge_depth", "edge_width", "graph_depth", "graph_width", "learning_rate")

# The settings of the built-in metrics. A name means the same in all of them.
_KINDS: dict[str, Any] = {
    "batch_size": _whole(2, 10_000),
    "binning": Literal["width", "quantile"],
    "bins": _whole(2, 1_000),
    "c": Positive,
    "correlation": Literal["pearson", "spearman"],
    "corruption": Literal[CORRUPTIONS],
    "depth": _whole(1, 6),
    "discrete": StrictBool | None,
    "draw": _whole(0, 2**63 - 1),
    "dropout": Fraction,
    "edge_depth": _whole(1, 16),
    "edge_width": _whole(1, 4_096),
    "fit_points": _whole(10, 10**6),
    "folds": _whole(2, 100),
    "graph_depth": _whole(1, 16),
    "graph_width": _whole(1, 4_096),
    "held_out": StrictBool,
    "images": _whole(1, 5_000_000),
    "kind": Literal["easy", "hard"],
    "labels": _whole(LEAST_LABELS, 10**6),
    "learning_rate": _SHARE,
    "library": Literal["xgboost", "builtin"],
    "min_correlation": _SHARE,
    "min_deviation": NonNegative,
    "min_range": _SHARE,
    "neighbours": _whole(1, 1_000),
    "networks": _whole(1, 1_000),
    "points": _whole(2, 1_000),
    "quantile": _SHARE,
    "rate": _SHARE,
    "repeats": _whole(1, 1_000),
    "rounds": _whole(1, 10_000),
    "sizes": _list_of(_whole(2, 10**7)),
    "step_limit": Positive | None,
    "steps": _list_of(_whole(1, 10**7)),
    "test_points": _whole(10, 10**6),
    "test_puzzles": _whole(10, 100_000),
    "values": _list_of(_whole(0, 10**6)) | None,
    "variance_rows": _whole(10, 10**6),
}
