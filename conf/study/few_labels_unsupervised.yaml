# @package _global_
# Locatello et al., ICLR 2020, with labels only to choose among runs:
# 4 datasets x 2 sizes x 4 labellings x 5 draws x 4 models x 6 strengths x 6 seeds = 23,040 runs.
# The grid is recalled, and was not checked against the paper.
defaults:
  - override /sampler: labelled
  - override /metrics: [all, validation]

study:
  name: few_labels_unsupervised
  datasets: [dsprites, cars3d, smallnorb, shapes3d]
  models: [beta_vae, factor_vae, beta_tcvae, dip_vae_i]
  seeds: 6
  adjust:
    - sampler: labelled
      set:
        - sampler.labels=100,1000
        - sampler.corruption=none,binned,noisy,partial
        - sampler.draw=range(0,5)
