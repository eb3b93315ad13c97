broken:
  _target_: scripted.broken_metric
