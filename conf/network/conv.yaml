# The study's network, as its code has it. The paper prints kernels=[4,4,4,4].
name: conv
_target_: disweep.models.networks.ConvNetwork
channels: [32, 32, 64, 64]
kernels: [4, 4, 2, 2]
hidden: 256
