import json

import numpy as np
import pytest
import torch

from disweep.datasets.base import ImageSet
from disweep.models.samplers import Pairs


def grid(*sizes):
    return np.indices(sizes).reshape(len(sizes), -1).T


def prepared(sampler, factors, rows=None, names=()):
    count = 50 if factors is None else len(factors)
    data = ImageSet(np.zeros((count, 1), np.uint8), (1, 1, 1), None, factors, names)
    sampler.setup(data, np.arange(count) if rows is None else rows, 0)
    return sampler


def drawn(sampler, size, step=0):
    return sampler.draw(size, torch.tensor(step), torch.Generator().manual_seed(0))


@pytest.mark.parametrize("k", [1, 2, 4, "random"])
def test_pairs_differ_in_as_many_factors_as_the_authors(shared, k):
    reference = json.loads((shared / "followups/weak.json").read_text())["pairs"]
    factors = grid(*reference["factor_sizes"])
    first, second = factors[drawn(prepared(Pairs(k), factors), reference["draws"]).rows.reshape(2, -1)]
    shares = np.bincount((first != second).sum(1), minlength=6) / len(first)
    assert shares == pytest.approx(reference["share_differing_in_0_to_5_factors"][str(k)], abs=0.015)
