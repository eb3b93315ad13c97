"""Working with trained runs: loading them, encoding with them, choosing among them and sharing them."""
