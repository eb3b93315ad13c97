"""Hydra config groups, read as ``pkg://disweep.conf``."""
