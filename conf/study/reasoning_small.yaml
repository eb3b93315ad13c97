# @package _global_
# Abstract reasoning on the real dSprites grid, scaled down for one core. Pairs and labels make the codes
# differ in disentanglement. docs/reasoning.md has its results.
defaults:
  - override /metrics: [six, lr, reasoning]

study:
  name: reasoning_small
  scaled_down: true
  datasets: [dsprites_grid]
  models: [beta_vae, ada_gvae, s2_beta_vae]
  seeds: 5
  strengths:
    beta_vae: [1, 4]
    ada_gvae: [1, 4]
    s2_beta_vae: [1, 4]
  adjust:
    - {set: [dataset.size=32]}
    - {metric: lr, set: ["metrics.lr.sizes=[100,1000]"]}
    # As in the paper's dSprites puzzles, orientation is no factor: each panel draws its own.
    - {metric: reasoning, set: ["metrics.reasoning.values=[3,3,0,4,4]", "metrics.reasoning.steps=[250,500,1000,2000]"]}

steps: 1500
batch_size: 32
eval_batches: 50
optimizer: {lr: 1.0e-3}
network: {channels: [16, 16, 32, 32], hidden: 128}
scoring: {fit_rows: 2000, test_rows: 2000, representations: [mean]}
