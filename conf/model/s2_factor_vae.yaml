defaults:
  - factor_vae
  - _self_
  - override /sampler@_global_.sampler: labelled
name: s2_factor_vae
display_name: S2 FactorVAE
_target_: disweep.models.few_labels.S2FactorVAE
strengths: [10, 20, 30, 40, 50, 100]
gamma_sup: 30
sup_regularizer: xent  # or l2, cov, embed
sup_sigma: 1  # for embed
sup_schedule: constant  # or anneal (rises over sup_steps), fine_tune (starts after them)
sup_steps: 100000
