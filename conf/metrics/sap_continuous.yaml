# SAP on squared correlations.
sap_continuous:
  _target_: disweep.metrics.sap.sap_continuous
