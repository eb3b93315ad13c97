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
# The authors' code counts two steps an update, so its threshold of 100,000 comes after 50,000 updates.
sup_steps: ${oc.select:model.default_sup_steps.${model.sup_schedule},50000}
default_sup_steps: {constant: 100000}  # it has no effect there, and stored runs have it in their identity
