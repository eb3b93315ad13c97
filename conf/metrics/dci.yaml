# Disentanglement, completeness and informativeness (Eastwood and Williams 2018).
dci:
  _target_: disweep.metrics.dci.dci
  rounds: 100
  depth: 3
  rate: 0.1
  step_limit: 36.0  # null gives the original's trees, which diverge on Cars3D
