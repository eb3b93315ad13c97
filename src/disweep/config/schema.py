"""A run's config. Validation, a run's identity and the report's variants all derive from these classes."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, StrictBool, ValidationError

from disweep.common.errors import InputError, unknown
from disweep.config.cluster import Cluster
from disweep.config.fields import (
    INCIDENTAL,
    Betas,
    Count,
    Fraction,
    Natural,
    NonNegative,
    Positive,
    Section,
    demand,
)

ADAM = "torch.optim.Adam"


class Component(Section):
    """A class to build, with its arguments: a built-in class or a user's."""

    name: str
    target: str = Field(alias="_target_")
    replaces: Annotated[str | None, INCIDENTAL] = Field(None, alias="_replaces_")
    """The class that the YAML file names, if an override has replaced it by another built-in class."""

    @property
    def is_ours(self) -> bool:
        """Whether the class is built into disweep."""
        return self.target.startswith("disweep.")


class Model(Component):
    """The `model` group: an objective, with the strengths and the name that it has in a study."""

    strengths: Annotated[Any, INCIDENTAL] = None
    default_steps: Annotated[Any, INCIDENTAL] = None
    default_sup_steps: Annotated[Any, INCIDENTAL] = None
    display_name: Annotated[str | None, INCIDENTAL] = None
    third_moment: Any = 0

    @property
    def arguments(self) -> dict[str, Any]:
        """The keys that the objective's constructor takes."""
        given = {"third_moment": self.third_moment} if "third_moment" in self.model_fields_set else {}
        return super().arguments | given


class Optimizer(Section):
    """The `optimizer` section: a class of `torch.optim` and its arguments."""

    target: str = Field(ADAM, alias="_target_")
    lr: Positive
    betas: Betas | None = None
    eps: Positive | None = None
    weight_decay: NonNegative = 0


class Schedule(Section):
    """The `schedule` section: a learning-rate scheduler and its arguments, if there is one."""

    target: str | None = Field(None, alias="_target_")


class Scoring(Section):
    """The `scoring` section: the rows and representations that every metric gets."""

    model_config = ConfigDict(extra="forbid")

    fit_rows: Annotated[Count, Field(ge=10, le=1_000_000)]
    test_rows: Annotated[Count, Field(ge=10, le=1_000_000)]
    disjoint: StrictBool
    representations: list[Literal["mean", "sampled"]] = Field(min_length=1)
    distribution: Literal["uniform", "training"] = "uniform"


class Study(Section):
    """The `study` section. A run needs only the name; the planner reads the other keys."""

    name: str | None


_UNIFORM = {"name": "uniform", "_target_": "disweep.models.samplers.Uniform"}


class Config(Section):
    """The whole config of one run. conf/config.yaml has the defaults, and docs/keys.md the meanings."""

    model: Model
    dataset: Component
    network: Component
    sampler: Component = Field(default_factory=lambda: Component.model_validate(_UNIFORM))
    strength: Natural | NonNegative
    seed: Annotated[Natural, Field(lt=2**63)]
    steps: Annotated[Count, Field(le=10**10)]
    batch_size: Annotated[Count, Field(le=1_000_000)]
    latents: Annotated[Count, Field(le=100_000)]
    likelihood: Literal["bernoulli", "gaussian", "mse"] = "bernoulli"
    optimizer: Optimizer
    schedule: Schedule = Field(default_factory=lambda: Schedule.model_validate({}))
    eval_batches: Annotated[Count, Field(le=10_000_000)]
    holdout: Fraction = 0
    precision: Literal["float32", "bfloat16"] = "float32"

    metrics: Annotated[dict[str, Any], INCIDENTAL] = Field(default={})
    scoring: Annotated[Scoring, INCIDENTAL]
    score_every: Annotated[Count | None, INCIDENTAL] = None

    study: Annotated[Study, INCIDENTAL]
    model_number: Annotated[int | None, INCIDENTAL]

    out: Annotated[Path, INCIDENTAL]
    data_dir: Annotated[Path, INCIDENTAL]
    cluster: Annotated[Cluster, INCIDENTAL]
    device: Annotated[Literal["auto", "cpu", "cuda"], INCIDENTAL]
    threads: Annotated[Annotated[Count, Field(le=1024)] | None, INCIDENTAL]
    cuda_graph: Annotated[StrictBool, INCIDENTAL]
    deterministic: Annotated[StrictBool, INCIDENTAL]
    tf32: Annotated[StrictBool | None, INCIDENTAL] = None
    checkpoint_seconds: Annotated[Positive, INCIDENTAL]
    keep_checkpoint: Annotated[StrictBool, INCIDENTAL] = False
    log_every: Annotated[Count, INCIDENTAL]
    tensorboard: Annotated[StrictBool, INCIDENTAL] = False
    changed_code: Annotated[Literal["refuse", "retrain", "keep"], INCIDENTAL] = "refuse"
    dry_run: Annotated[StrictBool, INCIDENTAL]
    wait: Annotated[StrictBool, INCIDENTAL]

    @classmethod
    def read(cls, content: Any) -> Self:
        """Check `content`, a composed or stored mapping. Raise an `InputError` that names a bad key."""
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise _explained(error.errors()[0], content) from error

    @property
    def components(self) -> dict[str, Component]:
        """The model, dataset, network and sampler, by group."""
        return {key: value for key, value in vars(self).items() if isinstance(value, Component)}


def _explained(problem: Any, content: Any) -> InputError:
    keys = []
    # Pydantic's location also names the branch of a union, which is no key.
    for part in problem["loc"]:
        if isinstance(content, dict) and (part in content or problem["type"] == "missing"):
            keys.append(str(part))
            content = content.get(part)
    key, value = ".".join(keys), problem["input"]
    if problem["type"] == "missing":
        place = ".".join(keys[:-1]) or "its top level"
        return InputError(
            f"The config needs a `{keys[-1]}` in {place}. Add that key to your YAML file for it."
        )
    if problem["type"] == "extra_forbidden":
        return InputError(f"disweep has no key {key}. `disweep run --cfg job` lists the keys.")
    if problem["type"] == "literal_error":
        return unknown(key, str(value), problem["ctx"]["expected"].split("'")[1::2])
    if problem["type"] == "model_type":
        return InputError(f"{key} is a mapping, not {value!r}. Set its keys, as in optimizer.lr=0.001.")
    return InputError(f"{key} must {demand(problem)}, not {value!r}.")
