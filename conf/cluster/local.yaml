# This machine.
name: local
workers: null  # processes on a CPU, scoring processes beside a GPU; null: by the number of cores
runs_at_once: 8  # on a GPU
runs_per_task: null  # only SLURM has tasks
