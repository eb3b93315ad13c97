"""Statistics and figures from run records."""
