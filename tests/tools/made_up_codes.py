"""Made-up codes and factors, and metrics as a user might write them."""

import itertools

import numpy as np


def grid(*sizes, copies=1):
    """Every combination of factor values, `copies` times over, shuffled."""
    rows = np.array(list(itertools.product(*map(range, sizes))) * copies)
    return np.random.default_rng(0).permutation(rows)


def perfect(factors):
    return (factors - factors.mean(axis=0)) / factors.std(axis=0)


def noisy(rows=600, sizes=(3, 4), spare=1, noise=0.3, seed=0):
    """A noisy latent per factor, then `spare` latents of noise alone."""
    random = np.random.default_rng(seed)
    factors = random.integers(sizes, size=(rows, len(sizes)))
    codes = perfect(factors) + noise * random.standard_normal(factors.shape)
    return np.column_stack([codes, random.standard_normal((rows, spare))]), factors


def spread(codes, factors, scale=1.0):
    return scale * codes.std()


def shapes(codes, factors, *, fit_rows, factor_names, **settings):
    return {
        "rows": len(codes),
        "fitting": fit_rows,
        "names": len(factor_names),
        "nothing": np.nan,
        **settings,
    }


def vandal(codes, factors):
    codes[:], factors[:] = 0, 0
    return 0.0
