"""One run in its folder: training, measuring and scoring."""
