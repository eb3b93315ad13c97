defaults:
  - override /sampler@_global_.sampler: labelled
name: supervised
display_name: Supervised
_target_: disweep.models.few_labels.Supervised
# The encoder has no other loss to weigh R against, so there is nothing to sweep.
strengths: [1]
gamma_sup: ${strength}
sup_regularizer: xent  # or l2, cov, embed
sup_sigma: 1  # for embed
sup_schedule: constant  # or anneal (rises over sup_steps), fine_tune (starts after them)
sup_steps: 100000
