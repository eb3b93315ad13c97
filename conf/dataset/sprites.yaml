# Binary sprites with dSprites' five factors, drawn in code.
name: sprites
_target_: disweep.datasets.sprites.Sprites
factor_sizes: [3, 6, 10, 16, 16]  # shape, scale, orientation, x, y
size: 64
variant: null  # color, noisy or scream
