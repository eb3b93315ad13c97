# @package _global_
# Locatello et al., ICLR 2020, with labels in the loss:
# 4 datasets x 2 sizes x 5 labellings x 5 draws x 4 models x 6 strengths x 6 of gamma_sup = 28,800 runs.
# The grid is recalled, and was not checked against the paper.
defaults:
  - override /metrics: [all, validation]

study:
  name: few_labels
  datasets: [dsprites, cars3d, smallnorb, shapes3d]
  models: [s2_beta_vae, s2_factor_vae, s2_beta_tcvae, s2_dip_vae_i]
  seeds: 1
  adjust:
    - sampler: labelled
      set:
        - sampler.labels=100,1000
        - sampler.corruption=none,binned,noisy,partial,permuted
        - sampler.draw=range(0,5)
    - {model: s2_beta_vae, set: ["model.gamma_sup=1,2,4,6,8,16"]}
    - {model: s2_factor_vae, set: ["model.gamma_sup=10,20,30,40,50,100"]}
    - {model: s2_beta_tcvae, set: ["model.gamma_sup=1,2,4,6,8,10"]}
    - {model: s2_dip_vae_i, set: ["model.gamma_sup=1,2,5,10,20,50"]}
