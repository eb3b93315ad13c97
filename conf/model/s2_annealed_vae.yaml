defaults:
  - annealed_vae
  - _self_
  - override /sampler@_global_.sampler: labelled
name: s2_annealed_vae
display_name: S2 AnnealedVAE
_target_: disweep.models.few_labels.S2AnnealedVAE
strengths: [5, 10, 25, 50, 75, 100]
gamma_sup: 25
sup_regularizer: xent  # or l2, cov, embed
sup_sigma: 1  # for embed
sup_schedule: constant  # or anneal (rises over sup_steps), fine_tune (starts after them)
sup_steps: 100000
