# 48,600 photographs of toys (LeCun et al. 2004).
name: smallnorb
_target_: disweep.datasets.smallnorb.SmallNorb
size: 64
checksum: true
