defaults:
  - override /sampler@_global_.sampler: pairs
name: ada_mlvae
display_name: Ada-ML-VAE
_target_: disweep.models.weak.AdaMLVAE
strengths: [1, 2, 4, 6, 8, 16]
beta: ${strength}
