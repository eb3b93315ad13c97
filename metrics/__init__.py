"""Scores as functions of codes and factors."""

from disweep.metrics.core.definition import Score, metric

__all__ = ["Score", "metric"]
