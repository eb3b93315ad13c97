# 1,036,800 simple renders of a robot arm (Gondal et al. 2019).
name: mpi3d_toy
_target_: disweep.datasets.mpi3d.Mpi3dToy
size: 64
checksum: true
