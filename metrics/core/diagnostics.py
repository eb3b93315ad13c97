"""What would make scores wrong, which is refused, or misleading, which gets a warning."""

from collections.abc import Sequence

import numpy as np

from disweep.errors import InputError
from disweep.metrics.core.columns import ACTIVE_DEVIATION, Array, varies
from disweep.metrics.core.sample import Sample

# The trees and the batches work in single precision, where the square of a code must fit.
_LARGEST = 1e15
_FEW_ROWS = 500
_FEW_ROWS_PER_CLASS = 10


def check_finite(table: Array, what: str, names: Sequence[str] = ()) -> None:
    """Refuse NaN, infinity and what is as bad, naming the first such cell."""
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
    if not varies(sample.codes).any():
        return ["Every latent is constant, so the scores are 0 or chance."]
    return []


def factor_warnings(sample: Sample) -> list[str]:
    if sample.factors is None:
        return []
    return [
        f"The factor '{name}' has only one value among the fitting rows and is left out."
        for index, name in enumerate(sample.factors.names)
        if index not in sample.varying
    ]


def table_warnings(sample: Sample, latent_names: Sequence[str]) -> list[str]:
    """All the warnings for a user's codes, which need not have the scale or the tails of a VAE's."""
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
            "sap assume that scale. Consider --standardise."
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
        "lowers mig and distorts modularity and irs. Consider quantile bins (--binning quantile)."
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
