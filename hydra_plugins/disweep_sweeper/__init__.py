"""The sweeper that Hydra hands every ``disweep run`` to."""
