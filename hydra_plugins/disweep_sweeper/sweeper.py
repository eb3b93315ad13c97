"""Hydra imports this module in every application that it runs, so the work is imported only when needed."""

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class StudySweeper(Sweeper):
    """Plans disweep's runs, and starts those that are not finished: here, or on SLURM through submitit."""

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.hydra_context = hydra_context
        self.config = config

    def sweep(self, arguments: list[str]) -> None:
        from disweep.sweep.launch import sweep

        assert self.hydra_context is not None and self.config is not None
        sweep(self.hydra_context.config_loader, self.config, arguments)
