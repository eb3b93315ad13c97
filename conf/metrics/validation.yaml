# MIG, DCI and SAP from a few labelled images alone (Locatello et al., ICLR 2020).
# A run that trained on labels is validated on those very labels.
validation:
  _target_: disweep.metrics.validation.validation
  labels: ${oc.select:sampler.labels,100}
  corruption: ${oc.select:sampler.corruption,none}  # or binned, noisy, partial, permuted
  draw: ${oc.select:sampler.draw,0}  # the labels' own seed
