# @package _global_
# Locatello et al. 2019: 7 datasets x 6 models x 6 strengths x 50 seeds, in the order of its model numbers.
study:
  name: paper
  datasets: [dsprites, color_dsprites, noisy_dsprites, scream_dsprites, smallnorb, cars3d, shapes3d]
  models: [beta_vae, factor_vae, dip_vae_i, dip_vae_ii, beta_tcvae, annealed_vae]
  seeds: 50
  # On Cars3D the original's boosted trees diverge, and the published numbers come from such trees.
  adjust:
    - {dataset: cars3d, metric: dci, set: [++metrics.dci.step_limit=null]}
    - {dataset: cars3d, metric: gbt, set: [metrics.gbt.library=builtin, ++metrics.gbt.step_limit=null]}
    - {dataset: cars3d, metric: unfairness, set: [++metrics.unfairness.step_limit=null]}
