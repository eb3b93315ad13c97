"""`disweep show`: one page of what a run has learned."""
