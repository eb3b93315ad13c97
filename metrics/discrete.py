"""Classes, bins, and the information between them."""

from typing import Literal

import numpy as np

from disweep.metrics.result import Array, Floats, Indices

Binning = Literal["width", "quantile"]


def class_labels(values: Array) -> Indices:
    """Number distinct values 0, 1, ... in order of first appearance.

    No score then depends on what the classes are called, and the classes of any leading rows are
    exactly 0 to the largest label among them.
    """
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    labels: Indices = np.argsort(np.argsort(first))[inverse]
    return labels


def class_columns(factors: Array) -> list[Indices]:
    return [class_labels(column) for column in factors.T]


def bin_edges(values: Array, bins: int, binning: Binning) -> Floats:
    """The inner edges of `bins` bins of equal width or of equal counts."""
    values = values.astype(np.float64)
    if binning == "width":
        return np.linspace(values.min(), values.max(), bins + 1)[1:-1]
    distinct = np.unique(values)
    if len(distinct) <= bins:
        # Quantiles would merge a rare value with its neighbour although there is a bin to spare.
        return distinct[1:]
    return np.quantile(values, np.linspace(0, 1, bins + 1)[1:-1])


def binned_columns(table: Array, bins: int, binning: Binning = "width") -> list[Indices]:
    return [np.digitize(column, bin_edges(column, bins, binning)) for column in table.T]


def mutual_information(first: Indices, second: Indices) -> float:
    """The plug-in estimate, in nats. Exactly 0 when either is constant, as the ratio is of integers."""
    height, width = int(first.max()) + 1, int(second.max()) + 1
    joint = np.bincount(first * width + second, minlength=height * width).reshape(height, width)
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    seen = joint > 0
    total = joint[seen] @ np.log(joint[seen] * len(first) / independent[seen])
    return max(float(total) / len(first), 0.0)


def entropy(labels: Indices) -> float:
    return mutual_information(labels, labels)
