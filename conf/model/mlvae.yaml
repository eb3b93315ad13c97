defaults:
  - override /sampler@_global_.sampler: pairs
name: mlvae
display_name: ML-VAE
_target_: disweep.models.weak.MLVAE
strengths: [1, 2, 4, 6, 8, 16]
beta: ${strength}
