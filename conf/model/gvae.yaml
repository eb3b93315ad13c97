defaults:
  - override /sampler@_global_.sampler: pairs
name: gvae
display_name: GVAE
_target_: disweep.models.weak.GVAE
strengths: [1, 2, 4, 6, 8, 16]
beta: ${strength}
