"""The `cluster` group. conf/cluster has the defaults, and docs/cluster-reference.md explains them."""

from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool

from disweep.config.fields import Count, Natural, NonNegative, Section


class Cluster(Section):
    """Where runs are done: on this machine, or in the tasks of a SLURM cluster."""

    name: Literal["local", "slurm"]
    # Each run needs a CUDA stream of its own.
    runs_at_once: Annotated[Count, Field(le=24)]
    workers: Count | None = None
    runs_per_task: Count | None = None

    partition: str | int | None = None
    scoring_partition: str | int | None = None
    account: str | int | None = None
    qos: str | int | None = None
    constraint: str | int | None = None
    gpus: Natural | None = None
    gpu_type: str | int | None = None
    cpus: Count | None = None
    memory_gb: NonNegative | None = None
    minutes: Count = 1
    python: str | None = None
    setup: list[str] = Field(default=[])
    sbatch: dict[str, Any] = Field(default={})
    scoring_sbatch: dict[str, Any] = Field(default={})
    srun_args: list[str] = Field(default=[])
    max_concurrent_tasks: Count | None = None
    max_submitted_tasks: Count | None = None
    signal_seconds: Count = 1
    max_requeues: Natural = 0
    allow_code_change: StrictBool = False
