"""Networks, objectives and the training loop."""
