# 183 cars from 4 elevations and 24 azimuths (Reed et al. 2015).
name: cars3d
_target_: disweep.datasets.cars3d.Cars3D
size: 64
checksum: true
