# dSprites in six colours on five greys, for abstract reasoning (van Steenkiste et al. 2019).
name: abstract_dsprites
_target_: disweep.datasets.dsprites.AbstractDSprites
size: 64
checksum: true
