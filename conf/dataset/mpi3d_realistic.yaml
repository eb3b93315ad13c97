# 1,036,800 realistic renders of a robot arm (Gondal et al. 2019).
name: mpi3d_realistic
_target_: disweep.datasets.mpi3d.Mpi3dRealistic
size: 64
checksum: true
