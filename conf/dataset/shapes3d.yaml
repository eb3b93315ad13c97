# 480,000 rendered rooms on a full grid of six factors (Kim and Mnih 2018).
name: shapes3d
_target_: disweep.datasets.shapes3d.Shapes3D
size: 64
checksum: true
