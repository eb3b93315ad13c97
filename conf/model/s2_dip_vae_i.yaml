defaults:
  - dip_vae_i
  - _self_
  - override /sampler@_global_.sampler: labelled
name: s2_dip_vae_i
display_name: S2 DIP-VAE-I
_target_: disweep.models.few_labels.S2DIPVAEI
strengths: [1, 2, 5, 10, 20, 50]
gamma_sup: 5
sup_regularizer: xent  # or l2, cov, embed
sup_sigma: 1  # for embed
sup_schedule: constant  # or anneal (rises over sup_steps), fine_tune (starts after them)
sup_steps: 100000
