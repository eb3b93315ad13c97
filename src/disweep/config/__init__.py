"""The typed config of a run, and the identity that derives from it. conf/config.yaml has the defaults."""

from disweep.config.cluster import Cluster
from disweep.config.identity import INCIDENTAL_KEYS, run_folder, run_id, scientific_settings
from disweep.config.schema import Component, Config

__all__ = ["INCIDENTAL_KEYS", "Cluster", "Component", "Config", "run_folder", "run_id", "scientific_settings"]
