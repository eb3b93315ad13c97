# SAP as Kumar et al. 2018 define it.
sap_kumar:
  _target_: disweep.metrics.kumar.sap_kumar
  min_deviation: 0.05
