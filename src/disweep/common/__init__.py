"""The lowest layer: errors, files, seeds and the console, which every other part may use."""
