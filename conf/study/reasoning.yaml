# @package _global_
# van Steenkiste et al. 2019: 2 datasets x 6 models x 6 strengths x 5 seeds = 360 encoders.
# metrics=[all,reasoning_paper] trains the paper's relation networks on them.
defaults:
  - override /metrics: [all, reasoning]

study:
  name: reasoning
  datasets: [shapes3d, abstract_dsprites]
  models: [beta_vae, factor_vae, dip_vae_i, dip_vae_ii, beta_tcvae, annealed_vae]
  seeds: 5
