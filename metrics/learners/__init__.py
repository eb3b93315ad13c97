"""The classifiers inside the scores."""
