# 1,036,800 photographs of a robot arm (Gondal et al. 2019).
name: mpi3d_real
_target_: disweep.datasets.mpi3d.Mpi3dReal
size: 64
checksum: true
