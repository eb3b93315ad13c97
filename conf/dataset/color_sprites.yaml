# The built-in sprites in a random colour, drawn anew for every batch.
name: color_sprites
_target_: disweep.datasets.sprites.Sprites
factor_sizes: [3, 6, 10, 16, 16]  # shape, scale, orientation, x, y
size: 64
variant: color
