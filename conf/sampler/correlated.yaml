# Images whose chosen factors go together are drawn more often.
name: correlated
_target_: disweep.models.samplers.Correlated
pairs: null  # such as [[orientation,x]], or [[shape,all]]; null: the last two factors that vary
sigma: 0.1  # the smaller, the stronger (Roth et al. 2023)
band: null  # such as 0.4: the band of Träuble et al. 2021, in place of sigma
