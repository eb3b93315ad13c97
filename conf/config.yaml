# Every key here can be set on the command line. docs/keys.md explains them.
defaults:
  - _self_
  - sampler: uniform
  - model: beta_vae
  - dataset: sprites
  - network: conv
  - metrics: all
  - cluster: local
  - study: null

# What is trained. These keys, with model, dataset, network and sampler, make up a run's identity.
strength: null  # null: the middle one of the model's own; all: each of them
seed: 0
steps: ${oc.select:model.default_steps,300000}
batch_size: 64
latents: 10
likelihood: bernoulli  # or gaussian; or mse, the squared error with no sigmoid
optimizer:
  _target_: torch.optim.Adam
  lr: 1.0e-4
  betas: [0.9, 0.999]
  eps: 1.0e-8
  weight_decay: 0
schedule:
  _target_: null  # a class of torch.optim.lr_scheduler, stepped after each update
eval_batches: 1000
holdout: 0  # the share of the images that is kept out of training
precision: float32  # or bfloat16

# How it is scored. Changing these scores again, without training again.
scoring:
  fit_rows: 10000
  test_rows: 5000
  disjoint: false
  representations: [mean, sampled]
  distribution: uniform  # or training: that of sampler=correlated
score_every: null  # steps between scores during training, which go to scores.csv

# Which runs there are. A study fills these in; the command line cuts them down.
study:
  name: null
  datasets: null
  models: null
  seeds: null  # how many, counted from 0
  strengths: {}  # per model, in place of its own
  adjust: []  # overrides, or further sweeps, for some datasets or models
  scaled_down: false
model_number: null

# Where and how it runs. These change no run's identity.
out: results
data_dir: null  # null: $DISWEEP_DATA_DIR, else the user's cache folder
device: auto  # or cpu, cuda
threads: null
cuda_graph: true
deterministic: false
tf32: null  # null: PyTorch's defaults; false: full float32 on a GPU
checkpoint_seconds: 120
keep_checkpoint: false  # keep the last one, so that a longer run can start from it
log_every: 100
tensorboard: false
changed_code: refuse  # or retrain, keep: for runs that an earlier version of your own code made
dry_run: false
wait: false

# Either of these, if it is set, takes the place of `out`.
hydra:
  run:
    dir: ${out}
  sweep:
    dir: ${out}
