# 202,599 faces with 40 binary attributes (Liu et al. 2015).
name: celeba
_target_: disweep.datasets.celeba.CelebA
size: 64
checksum: true
