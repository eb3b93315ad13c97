# Explicitness (Ridgeway and Mozer 2018).
explicitness:
  _target_: disweep.metrics.explicitness.explicitness
  c: 1.0
