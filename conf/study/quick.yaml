# @package _global_
# The study in miniature, on embedded data: minutes on two cores. It shows the machinery, not the findings.
defaults:
  - override /metrics: [six, unsupervised]

study:
  name: quick
  scaled_down: true
  datasets: [sprites]
  models: [beta_vae, factor_vae, dip_vae_i, dip_vae_ii, beta_tcvae, annealed_vae]
  seeds: 2
  strengths:
    beta_vae: [1, 2]
    factor_vae: [10, 20]
    dip_vae_i: [1, 5]
    dip_vae_ii: [1, 5]
    beta_tcvae: [2, 4]
    annealed_vae: [10, 25]
  adjust:
    - {dataset: sprites, set: [dataset.size=32, "dataset.factor_sizes=[3,4,6,8,8]"]}
    # The discriminator learns as fast as the network, as in the study; a slower one is outrun and fooled.
    - model: factor_vae
      set: [model.discriminator_layers=3, model.discriminator_width=128, model.discriminator_lr=2e-3]
    - {model: annealed_vae, set: [model.anneal_steps=600, model.gamma=5]}

steps: 600
batch_size: 32
eval_batches: 50
optimizer: {lr: 2.0e-3}
network: {channels: [16, 16, 32, 32], hidden: 128}
scoring: {fit_rows: 1000, test_rows: 1000}
