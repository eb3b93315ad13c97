"""Scoring the codes that a user brings: `disweep score` and `disweep.score`."""
