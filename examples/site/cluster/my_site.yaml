# Copy this folder, fill in your site's values, then check them and launch with:
#   disweep doctor --config-dir site study=paper cluster=my_site
#   disweep run --config-dir site study=paper cluster=my_site
defaults:
  - slurm
  - _self_

partition: null  # `sinfo -s` lists them; null takes the site's default
scoring_partition: null  # a CPU partition, so that no GPU waits for scoring
account: null
qos: null
constraint: null  # node features, such as "a100|h100"
gpus: 1  # per task
gpu_type: null  # the TYPE in --gres=gpu:TYPE:1
cpus: 4  # one drives the GPU, and the others score finished runs
memory_gb: 16
minutes: 240  # a task that runs out of time checkpoints and requeues itself

python: null  # such as apptainer exec --nv lab.sif python; null: the Python that launches

# Shell lines that run before each task.
setup: []
#  - module load cuda

# Any other sbatch options, without their dashes. One for memory, GPUs or CPUs replaces the key above.
sbatch: {}
#  exclude: node17
#  mail-type: FAIL
#  mem-per-cpu: 4G

srun_args: []  # such as --cpu-bind=none

runs_per_task: 16
runs_at_once: 8  # on each GPU; `disweep doctor` finds the best value for yours
max_concurrent_tasks: null  # leave some of the cluster to others
max_submitted_tasks: null  # your MaxSubmitJobs, if the site sets one: tasks then grow to fit
