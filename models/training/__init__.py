"""The training step and its state: batches, optimisers, the GPU's replay, and the files that keep them."""
