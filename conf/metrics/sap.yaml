# SAP as Locatello et al. 2019 compute it, with linear SVMs.
sap:
  _target_: disweep.metrics.sap.sap
  c: 0.01
