"""Run, score and analyse disentanglement studies."""

__version__ = "0.1.0"
