"""Unsupervised disentanglement ranking: a model is ranked by how well its latents match other models'."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from disweep.common.errors import InputError, unknown
from disweep.metrics.core.columns import Array, Floats, ranks, standardised
from disweep.metrics.core.diagnostics import check_finite

METHODS = ("lasso", "spearman")
_LEAST_KL = 0.01
_PENALTY = 0.1


def udr(
    codes: Iterable[ArrayLike], kl: Iterable[ArrayLike], method: Literal["lasso", "spearman"] = "lasso"
) -> Floats:
    """Rank models without factors, by how nearly their latents match other models' one to one.

        match = (mean over rows of R + mean over columns of R) / 2, each of largest^2 / sum
        UDR   = a model's median match with the other models, from 0 to 1

    R says how alike each pair of two models' informative latents is. Disentangled models find the same
    latents, up to order and sign, so higher is better. A model without an informative latent scores 0.
    Duan et al. 2020, https://arxiv.org/abs/1905.12614

    Args:
        codes: Per model, its posterior means as (images, latents). Every table has the same images in the
            same order; the paper uses 1,000. The models are usually the seeds of one setting.
        kl: Per model, each latent's mean KL from the prior, or a table like its codes to be averaged.
            A latent is informative if that exceeds 0.01.
        method: What says how alike two latents are: a Lasso's weights, or Spearman's correlation.

    Examples:
        >>> codes = np.indices((4, 4)).reshape(2, -1).T
        >>> udr([codes, -codes[:, ::-1]], kl=np.ones((2, 2)), method="spearman").round(6).tolist()
        [1.0, 1.0]
    """
    pairs = pairwise_udr(codes, kl, method)
    return np.array([np.median(np.delete(column, model)) for model, column in enumerate(pairs.T)])


def pairwise_udr(codes: Iterable[ArrayLike], kl: Iterable[ArrayLike], method: str) -> Floats:
    """Return the match of each pair of models, for `codes`, `kl` and `method` as in `udr`."""
    if method not in METHODS:
        raise unknown("method of UDR", str(method), METHODS)
    if not (isinstance(codes, Iterable) and isinstance(kl, Iterable)):
        raise InputError(
            "Give a list of codes and a list of KL. Without a KL, use half each latent's variance."
        )
    tables = _informative(list(codes), list(kl))
    tables = [standardised(ranks(table) if method == "spearman" else table) for table in tables]
    targets, ends = np.hstack(tables), np.cumsum([table.shape[1] for table in tables])[:-1]
    pairs = np.zeros((len(tables), len(tables)))
    for model, table in enumerate(tables):
        if table.size:
            likeness = _lasso(table, targets) if method == "lasso" else table.T @ targets / len(table)
            pairs[model] = [_one_to_one(block) for block in np.split(np.abs(likeness), ends, axis=1)]
    np.fill_diagonal(pairs, 0)
    return pairs


def _lasso(features: Floats, targets: Floats) -> Floats:
    """The weights, as (features, targets)."""
    from sklearn.linear_model import Lasso

    with threadpool_limits(1):
        model = Lasso(_PENALTY, fit_intercept=False, precompute=True).fit(features, targets)
    return np.asarray(model.coef_.reshape(targets.shape[1], -1).T)


def _one_to_one(likeness: Floats) -> float:
    """The average of the rows' and the columns' mean of max^2 / sum, which is 0 for zeros."""
    if not likeness.size:
        return 0.0
    sides = (side.max(axis=1) ** 2 / side.sum(axis=1).clip(min=1e-300) for side in (likeness, likeness.T))
    return float(sum(side.mean() for side in sides) / 2)


def _informative(codes: list[Any], kl: list[Any]) -> list[Array]:
    """Each model's codes, checked, and without the latents that are not informative."""
    if len(codes) < 2 or len(kl) != len(codes):
        raise InputError(
            f"UDR compares two or more models, and needs the codes and the KL of each. It got {len(codes)} "
            f"tables of codes and {len(kl)} of KL."
        )
    tables: list[Array] = []
    for model, given in enumerate(zip(codes, kl, strict=True)):
        try:
            # A tensor may be on a GPU, or part of a graph.
            table, divergence = (
                np.asarray(each.detach().cpu().double() if hasattr(each, "detach") else each, np.float64)
                for each in given
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"The codes or the KL of model {model} are not numbers: {error}.") from error
        if table.ndim != 2 or not 2 < len(table) == len((tables or [table])[0]) or not table.size:
            raise InputError(
                f"The codes of model {model} have shape {table.shape}. Give a list of (images, latents) "
                "tables, each with the same three or more images."
            )
        if divergence.shape not in (table.shape, table.shape[1:]):
            raise InputError(
                f"The KL of model {model} has shape {divergence.shape}. Give a number for each of its "
                f"{table.shape[1]} latents."
            )
        check_finite(table, f"codes of model {model}")
        check_finite(divergence := np.atleast_2d(divergence), f"KL values of model {model}")
        if divergence.mean(axis=0).min() < -_LEAST_KL:
            raise InputError(f"The KL of model {model} is negative, as no KL is. Is it the log-variance?")
        tables.append(table[:, divergence.mean(axis=0) > _LEAST_KL])
    return tables
