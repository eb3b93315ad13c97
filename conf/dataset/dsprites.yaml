# 737,280 binary shapes on a full grid of five factors (Matthey et al. 2017).
name: dsprites
_target_: disweep.datasets.dsprites.DSprites
size: 64
variant: null
checksum: true
