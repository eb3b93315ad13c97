# InfoM, InfoE and InfoC (Hsu et al. 2023).
infomec:
  _target_: disweep.metrics.infomec.infomec
  discrete: null  # whether the latents are discrete; null decides by how many values they have
  neighbours: 10
  min_range: 0.05  # a continuous latent is active above this share of the widest one's range
