"""`disweep doctor`: one tiny job that finds what would go wrong in a study of thousands."""
