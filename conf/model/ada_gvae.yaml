defaults:
  - override /sampler@_global_.sampler: pairs
name: ada_gvae
display_name: Ada-GVAE
_target_: disweep.models.weak.AdaGVAE
strengths: [1, 2, 4, 6, 8, 16]
beta: ${strength}
