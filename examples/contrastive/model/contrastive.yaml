# Run it with network=encoder. It also trains the encoder of any other network.
defaults:
  - override /sampler@_global_.sampler: pairs
name: contrastive
_target_: contrastive.Contrastive
strengths: [0.1, 0.3, 1, 3]
temperature: ${strength}
