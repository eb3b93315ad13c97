name: dense
_target_: dense_network.DenseNetwork
hidden: 256
