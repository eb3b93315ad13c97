# @package _global_
# Kumar et al. 2018. docs/dip-vae.md says what that paper leaves open and what was chosen.
defaults:
  - override /metrics: [kumar, dci, unsupervised]

study:
  name: dip_vae
  datasets: [dsprites, celeba, chairs]
  models: [beta_vae, dip_vae_i, dip_vae_ii]
  seeds: 1
  strengths:  # the paper's grids, with the beta of 60 and the lambda_od of 80 that its Table 1 shows
    beta_vae: [1, 2, 4, 8, 16, 25, 32, 60, 64, 100, 128, 200, 256]
    dip_vae_i: [1, 2, 5, 10, 20, 50, 80, 100, 500]
    dip_vae_ii: [1, 2, 5, 10, 20, 50, 80, 100, 500]
  adjust:
    - {dataset: dsprites, set: [batch_size=400]}
    - {dataset: dsprites, model: dip_vae_ii, set: [model.third_moment=200]}
    - {dataset: celeba, set: [latents=32]}
    - {dataset: celeba, model: dip_vae_i, set: ["model.lambda_d='${times:${strength},50}'"]}
    - {dataset: celeba, model: dip_vae_ii, set: ["model.lambda_d='${times:${strength},0.5}'"]}

steps: 100000
batch_size: 100
holdout: 0.1
scoring: {representations: [mean]}
