# SLURM. To keep your site's values in a file, copy examples/site/cluster/my_site.yaml.
name: slurm

partition: null
scoring_partition: null  # CPU tasks there score, so that a GPU task ends once it has trained and encoded
account: null
qos: null
constraint: null
gpus: null  # per task; null: 1, or 0 with device=cpu
gpu_type: null
cpus: 4
memory_gb: 16
minutes: 240
python: null  # the command that starts a task's Python, as in a container; null: this one
setup: []  # shell lines that run before each task
sbatch: {}  # any other sbatch options; one for memory, GPUs or CPUs replaces the key above
scoring_sbatch: {}  # sbatch options that differ for the tasks in scoring_partition
srun_args: []  # more words for srun, such as --cpu-bind=none

runs_per_task: 16
runs_at_once: 8  # on each GPU
max_concurrent_tasks: null
max_submitted_tasks: null  # your limit on queued jobs, if the site has one
signal_seconds: 90  # how long before the time limit a task checkpoints and requeues itself
max_requeues: 100
allow_code_change: false
