# Dense layers, for a table of vectors. Use it with likelihood=mse unless the values lie in [0, 1].
name: mlp
_target_: disweep.models.networks.MLPNetwork
hidden: [256, 256]
