"""What would make scores wrong, which is refused, or misleading, which gets a warning."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from disweep.common.errors import InputError
from disweep.metrics.core.columns import (
    ACTIVE_DEVIATION,
    Array,
    Indices,
    class_columns,
    entropy,
    mutual_information,
    varies,
)
from disweep.metrics.core.sample import Sample

# The trees and the batches work in single precision, where the square of a code must fit.
_LARGEST = 1e15
_DEPENDENT = 0.1
# On the study's smallest dataset, Cars3D, 43% of the test rows are fitted.
_MOSTLY_FITTED = 0.9
_FEW_ROWS = 500
_FEW_ROWS_PER_CLASS = 10


def check_finite(table: Array, what: str, names: Sequence[str] = ()) -> None:
    """Refuse NaN, infinity and values too large to square, naming the first such cell.

    Args:
        table: The numbers.
        what: What the message calls the table, in the plural.
        names: The columns' names, if they have any.
    """
    bad = ~(np.abs(table) <= _LARGEST)
    if bad.any():
        row, column = divmod(int(bad.argmax()), bad.shape[1])
        name = f" ('{names[column]}')" if names and names[column] != str(column) else ""
        others = f", and {bad.sum() - 1:,} more like it" if bad.sum() > 1 else ""
        value = "a missing value (NaN)" if np.isnan(table[row, column]) else f"{table[row, column]:g}"
        raise InputError(
            f"The {what} have {value} in row {row}, column {column}{name}, counting from 0{others}. "
            f"Drop or mend such rows: values must be finite and within ±{_LARGEST:g}."
        )


def latent_warnings(sample: Sample) -> list[str]:
    """Return a warning if every latent of `sample` is constant."""
    if not varies(sample.codes).any():
        return ["Every latent is constant, so the scores are 0 or chance."]
    return []


def factor_warnings(sample: Sample) -> list[str]:
    """Return warnings about the factors of `sample` that are constant, dependent, or learned by heart."""
    if sample.factors is None:
        return []
    names = sample.factors.names
    warnings = [
        f"The factor '{name}' has only one value among the fitting rows and is left out."
        for index, name in enumerate(names)
        if index not in sample.varying
    ]
    # A row that was drawn twice would pass for a dependence.
    rows = np.unique(sample.fit)
    if (fitted := np.isin(sample.test, rows).mean()) >= _MOSTLY_FITTED:
        warnings.append(
            f"{fitted:.0%} of the test rows are also fitting rows, since both are drawn from only "
            f"{len(sample.pool):,}. So even noise gets high accuracies. Set scoring.disjoint=true "
            "(disjoint=True in score_encoder)."
        )
    columns = class_columns(sample.factor_values(binned=True)[rows])
    if pairs := _dependent_pairs(dict(zip((names[index] for index in sample.varying), columns, strict=True))):
        named = "; ".join(
            f"'{wide}' carries {share:.0%} of the entropy of '{narrow}'" for share, wide, narrow in pairs[:3]
        )
        more = f"; and {len(pairs) - 3:,} more pairs" if len(pairs) > 3 else ""
        warnings.append(
            f"The factors are not independent: {named}{more}. The scores assume that they are, so even "
            "perfect codes score lower here. `disweep score --baselines` shows how much."
        )
    return warnings


def _dependent_pairs(columns: Mapping[str, Indices]) -> list[tuple[float, str, str]]:
    """Each dependent pair as (share, wide, narrow), where `wide` carries that share of `narrow`'s entropy."""
    random = np.random.default_rng(0)
    entropies = {name: entropy(labels) for name, labels in columns.items()}
    shuffled = {name: random.permutation(labels) for name, labels in columns.items()}
    pairs = []
    for narrow, wide in itertools.combinations(sorted(columns, key=entropies.__getitem__), 2):
        first, second = columns[narrow], columns[wide]
        information = mutual_information(first, second)
        # Independent factors show about as much as shuffled ones, give or take a chi-squared's deviation.
        chance = mutual_information(first, shuffled[wide]) + 5 * np.sqrt(
            first.max() * second.max() / 2
        ) / len(first)
        if information - chance > _DEPENDENT * entropies[narrow]:
            pairs.append((information / entropies[narrow], wide, narrow))
    return sorted(pairs, reverse=True)


def table_warnings(sample: Sample, latent_names: Sequence[str]) -> list[str]:
    """Return all the warnings for a user's codes, which need not have the scale or the tails of a VAE's.

    Args:
        sample: The codes and their factors.
        latent_names: What the warnings call the latents.
    """
    codes = sample.codes[: len(sample.fit)]
    warnings = latent_warnings(sample) + factor_warnings(sample)
    if len(sample.pool) < _FEW_ROWS:
        warnings.append(
            f"With only {len(sample.pool)} rows even noise scores well above 0. "
            "Use thousands, or compare with the baselines (--baselines)."
        )
    if varies(codes).any():
        warnings += _scale_warnings(codes, latent_names)
        if sample.binning == "width":
            warnings += _outlier_warnings(codes, latent_names)
    return warnings + (_class_warnings(sample) if sample.varying else [])


def _listed(names: Sequence[str], chosen: Array) -> str:
    picked = [name for name, is_chosen in zip(names, chosen, strict=True) if is_chosen]
    more = f" and {len(picked) - 5} more" if len(picked) > 5 else ""
    return ("latent " if len(picked) == 1 else "latents ") + ", ".join(picked[:5]) + more


def _scale_warnings(codes: Array, names: Sequence[str]) -> list[str]:
    warnings = []
    if (constant := ~varies(codes)).any():
        warnings.append(f"Constant, and so inactive: {_listed(names, constant)}.")
    largest = codes.std(axis=0).max()
    if not 5 * ACTIVE_DEVIATION <= largest <= 20:
        warnings.append(
            f"Scale matters here: the latents' largest standard deviation is {largest:.2g}, where a VAE's is "
            f"near 1. factor_vae drops latents under {ACTIVE_DEVIATION}, and the penalties in beta_vae and "
            "sap assume that scale. Consider --standardise (standardise=True in Python)."
        )
    return warnings


def _outlier_warnings(codes: Array, names: Sequence[str]) -> list[str]:
    low, high = np.quantile(codes, [0.02, 0.98], axis=0)
    # Such a latent has 96% of its rows in a fifth of its range, which is four bins or so.
    squeezed = high - low < np.ptp(codes, axis=0) / 5
    if not squeezed.any():
        return []
    return [
        f"Far outliers in {_listed(names, squeezed)} squeeze most rows into a few equal-width bins, which "
        "lowers mig and distorts modularity and irs. "
        "Consider --binning quantile (binning='quantile' in Python)."
    ]


def _class_warnings(sample: Sample) -> list[str]:
    assert sample.factors is not None
    warnings = []
    for index, column in zip(sample.varying, sample.factor_values(binned=True).T, strict=True):
        name, known = sample.factors.names[index], np.unique(column[sample.fit])
        unseen = np.mean(~np.isin(column[sample.test], known))
        if unseen > 0.05:
            warnings.append(
                f"{unseen:.0%} of the test rows have a value of '{name}' that no fitting row has, so no "
                "classifier can get them right. If the rows are sorted, let them be shuffled."
            )
        elif len(sample.pool) >= _FEW_ROWS and len(sample.fit) < _FEW_ROWS_PER_CLASS * len(known):
            warnings.append(
                f"'{name}' has {len(known):,} values in {len(sample.fit):,} fitting rows. With so few rows "
                "for each, mutual information is overestimated."
            )
    return warnings
