# Masks of 1,393 rendered chairs, without factors (Aubry et al. 2014).
name: chairs
_target_: disweep.datasets.chairs.Chairs
size: 64
checksum: true
