# @package _global_
# Kumar et al. 2018 on the real dSprites grid, scaled down for two cores. docs/dip-vae.md has its results.
defaults:
  - override /metrics: [kumar, dci, unsupervised]

study:
  name: dip_vae_small
  scaled_down: true
  datasets: [dsprites_grid]
  models: [beta_vae, dip_vae_i, dip_vae_ii]
  seeds: 3
  strengths:
    beta_vae: [1, 4, 8]
    dip_vae_i: [1, 5, 20]
    dip_vae_ii: [1, 5, 20]
  adjust:
    - {set: [dataset.size=32]}

steps: 2000
eval_batches: 100
holdout: 0.1
optimizer: {lr: 1.0e-3}
network: {channels: [16, 16, 32, 32], hidden: 128}
scoring: {fit_rows: 2000, test_rows: 2000, representations: [mean]}
