"""Plan, run, launch and watch sweeps. The only importer of Hydra and submitit."""
