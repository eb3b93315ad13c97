"""A new metric: one function, with metrics/best_correlation.yaml beside it."""

import numpy as np


def best_correlation(codes: np.ndarray, factors: np.ndarray) -> float:
    """Each factor's largest absolute correlation with a latent, averaged."""
    latents = codes.shape[1]
    correlations = np.corrcoef(codes, factors, rowvar=False)[:latents, latents:]
    return float(np.nanmax(np.abs(correlations), axis=0).mean())
