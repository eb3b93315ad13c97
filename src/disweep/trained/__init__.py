"""Working with trained runs: loading, encoding, choosing among them, and importing the original's."""
