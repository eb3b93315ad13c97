defaults:
  - beta_vae
  - _self_
  - override /sampler@_global_.sampler: labelled
name: s2_beta_vae
display_name: S2 β-VAE
_target_: disweep.models.few_labels.S2BetaVAE
strengths: [1, 2, 4, 6, 8, 16]
gamma_sup: 4
sup_regularizer: xent  # or l2, cov, embed
sup_sigma: 1  # for embed
sup_schedule: constant  # or anneal (rises over sup_steps), fine_tune (starts after them)
sup_steps: 100000
