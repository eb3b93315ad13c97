# @package _global_
# The study's six models on real data, scaled down for two cores. docs/pilot.md has its results.
defaults:
  - override /metrics: scaled_down

study:
  name: pilot
  scaled_down: true
  datasets: [dsprites_grid, cars3d]
  models: [beta_vae, factor_vae, dip_vae_i, dip_vae_ii, beta_tcvae, annealed_vae]
  seeds: 3
  strengths:  # the first, third and fifth of each model's six
    beta_vae: [1, 4, 8]
    factor_vae: [10, 30, 50]
    dip_vae_i: [1, 5, 20]
    dip_vae_ii: [1, 5, 20]
    beta_tcvae: [1, 4, 8]
    annealed_vae: [5, 25, 75]
  adjust:
    - {set: [dataset.size=32]}
    # So that study=dip_vae_small is these same runs, scored another way.
    - {dataset: dsprites_grid, set: [holdout=0.1]}
    # The discriminator learns as fast as the network, as in the study; a slower one is outrun and fooled.
    - model: factor_vae
      set: [model.discriminator_layers=3, model.discriminator_width=128, model.discriminator_lr=1e-3]
    - {model: annealed_vae, set: [model.anneal_steps=700]}

steps: 2000
eval_batches: 100
optimizer: {lr: 1.0e-3}
network: {channels: [16, 16, 32, 32], hidden: 128}
scoring: {fit_rows: 1000, test_rows: 2000}
