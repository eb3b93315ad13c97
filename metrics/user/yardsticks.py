"""What a score is to be read against: other codes on the same factors, and its own sampling error."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from disweep.metrics.core.columns import Indices, standardised
from disweep.metrics.core.sample import Sample
from disweep.seeding import stream_seed

HALVES = 10
# Student's t at 97.5%, with HALVES - 1 degrees of freedom.
_T_QUANTILE = 2.262
_AT_MOST_ONE = ("beta_vae", "factor_vae", "z_diff", "mig", "modularity", "explicitness", "irs", "dci_", "sap")

Scores = Mapping[str, float | None]


def shuffled(sample: Sample) -> Sample:
    """The same codes, with no relation to the factors."""
    random = np.random.default_rng(stream_seed(sample.seed, "scoring", "shuffled codes"))
    return replace(sample, pool=random.permutation(sample.pool))


def perfect(sample: Sample) -> Sample:
    """One latent per factor, which is that factor at a VAE's scale."""
    return replace(sample, pool=standardised(sample.factor_values(binned=False)))


def half(sample: Sample, repeat: int) -> Sample:
    """A random half of the fitting rows, of the test rows and of the others.

    A score varies between such halves as much as it would between new tables of the full size (the
    delete-half jackknife). A bootstrap would repeat rows, which inflates mutual information.
    """
    seed = stream_seed(sample.seed, "scoring", "half", str(repeat))
    random = np.random.default_rng(seed)

    def halved(rows: Indices) -> Indices:
        return random.permutation(rows)[: (len(rows) + 1) // 2]

    fit, test = halved(sample.fit), halved(sample.test)
    others = halved(np.setdiff1d(np.arange(len(sample.pool)), sample.rows))
    kept = np.unique(np.concatenate([fit, test, others]))
    factors = None if sample.factors is None else sample.factors.rows(kept)
    fit, test = np.searchsorted(kept, fit), np.searchsorted(kept, test)
    return replace(sample, pool=sample.pool[kept], factors=factors, fit=fit, test=test, seed=seed)


def intervals(scores: Scores, halves: Sequence[Scores]) -> dict[str, tuple[float, float]]:
    """95% intervals, for the scores that the whole and every half have."""
    found = {}
    for key, score in scores.items():
        values = [value for each in halves if (value := each.get(key)) is not None]
        if score is not None and len(values) == len(halves):
            reach = _T_QUANTILE * float(np.std(values, ddof=1))
            floor = 0.0 if min(score, *values) >= 0 else -np.inf
            bounded = score <= 1 and (key.startswith(_AT_MOST_ONE) or "_accuracy" in key)
            found[key] = max(score - reach, floor), min(score + reach, 1.0 if bounded else np.inf)
    return found
