# @package _global_
# No supervision, pairs and 100 labels on the real dSprites grid, scaled down for two cores.
# docs/supervision-study.md has its results.
defaults:
  - override /metrics: [six, unsupervised, mcc, infomec, unfairness, validation]

study:
  name: supervision_small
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

steps: 2000
eval_batches: 100
optimizer: {lr: 1.0e-3}
network: {channels: [16, 16, 32, 32], hidden: 128}
scoring: {fit_rows: 2000, test_rows: 2000, representations: [mean]}
