"""Images with known factors."""
