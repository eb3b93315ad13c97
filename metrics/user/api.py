"""`disweep.score`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from disweep.common.errors import InputError
from disweep.common.seeding import stream_seed
from disweep.metrics.core.columns import TEST_ROWS, Binning, Indices, default_sizes
from disweep.metrics.core.sample import Kind, Sample
from disweep.metrics.user import inputs
from disweep.metrics.user.evaluate import (
    Metrics,
    ScoreRequest,
    Settings,
    choose_metrics,
    grade,
    require_factors,
)
from disweep.metrics.user.scorecard import Scorecard, ScoreWarning, warn
from disweep.tables.row_ids import paired

__all__ = ["ScoreWarning", "check_row_counts", "score"]


def score(
    codes: Any,
    factors: Any = None,
    *,
    metrics: Metrics = "all",
    settings: Settings | None = None,
    factor_names: Sequence[str] | None = None,
    kinds: Mapping[str, Kind] | None = None,
    seed: int = 0,
    shuffle: bool = True,
    fit_rows: int | None = None,
    test_rows: int | None = None,
    standardise: bool = False,
    binning: Binning = "width",
    baselines: bool = False,
    interval: bool = False,
    pca: int | None = None,
    by_position: bool = False,
    drop_unlabelled: bool = False,
) -> Scorecard:
    """Score a representation against the factors that it should capture.

    Args:
        codes: An array, tensor or DataFrame with a row per example and a column per latent. Of codes shaped
            (rows, units, width), each unit counts by its first principal component.
        factors: The same examples' factors: integers, words or real values. Rows are joined by their
            labels, such as an index, if both tables have them, and else paired by position.
        metrics: Names of sets ("all", "six", "kumar"), metrics or score keys, and your own functions of
            (codes, factors).
        settings: Changes to metrics' settings, such as {"mig": {"bins": 10}}.
        factor_names: Names for the columns of `factors`.
        kinds: How to take a factor, by name, where the guess from its values is wrong.
        seed: For the shuffle, and for every metric that draws at random.
        shuffle: Whether to shuffle the rows before the first fit and the next test.
        fit_rows: By default 10,000, or two thirds of a table of fewer than 15,000 rows.
        test_rows: By default 5,000, or what is left.
        standardise: Give every latent mean 0 and standard deviation 1 first.
        binning: Cut latents and continuous factors into bins of equal "width", or by "quantile".
        baselines: Also score shuffled and perfect codes on the same factors.
        interval: Also give 95% intervals.
        pca: Score this many principal components of the codes, which may then be wider than the limit.
        by_position: Pair the rows by position, whatever labels they carry.
        drop_unlabelled: Leave out the rows in which a factor is missing, which are otherwise refused.

    Raises:
        InputError: If the input cannot be scored; the message names the cause and the cure.
    """
    if isinstance(codes, str | Path) or isinstance(factors, str | Path):
        raise InputError("score takes arrays, tensors or DataFrames. Load the file, or use `disweep score`.")
    request = ScoreRequest(
        choose_metrics(metrics, settings, binning), seed, standardise, binning, baselines, interval, pca
    )
    code_table = inputs.as_table(codes, "codes")
    if factors is None:
        missing = "No factors were given (--factors, --factors-key, --factor-columns)."
        require_factors(request, " ".join([missing, *code_table.notes]))
    kinds = {str(name): kind for name, kind in (kinds or {}).items()}
    table = None if factors is None else inputs.as_table(factors, "factors", factor_names)
    code_frame, factor_frame, order, notes = paired(
        code_table, table and replace(table, kept={*table.kept, *kinds}), by_position=by_position
    )
    inputs.check_shape("codes", code_frame.shape, request.most_latents)
    if code_table.vectors is None:
        pool = inputs.to_codes(code_frame)
    else:
        pool = inputs.checked_codes(code_table.vectors[:, code_frame.columns.astype(int)])

    described = None
    if factor_frame is not None:
        described = inputs.to_factors(factor_frame, kinds, notes, drop_unlabelled=drop_unlabelled).rows(order)
        if not (labelled := ~np.isnan(described.values).any(axis=1)).all():
            notes.append(f"Dropped, as they lack a factor: {(~labelled).sum():,} of {len(pool):,} rows.")
            pool, described = pool[labelled], described.rows(np.flatnonzero(labelled))
            inputs.check_shape("labelled codes", pool.shape[:2])
    elif kinds or factor_names:
        notes.append("The factors' names and kinds are ignored, because there are no factors.")
    fit, test = _split_rows(len(pool), fit_rows, test_rows, seed if shuffle else None)
    sample = Sample(pool, described, fit, test, seed, binning=binning)
    return grade(sample, list(code_frame.columns), request, warn, notes)


def check_row_counts(fit_rows: int, test_rows: int) -> None:
    """Refuse `fit_rows` or `test_rows` that are too few to score."""
    for what, count, least in (("fitting", fit_rows, 10), ("test", test_rows, 5)):
        if not isinstance(count, Integral) or count < least:
            raise InputError(
                f"The number of {what} rows must be a whole number, {least} or more, not {count}."
            )


def _split_rows(
    rows: int, fit_rows: int | None, test_rows: int | None, seed: int | None
) -> tuple[Indices, Indices]:
    fit, test = default_sizes(rows)
    if fit_rows is not None:
        fit, test = fit_rows, max(min(TEST_ROWS, rows - fit_rows), 5)
    if test_rows is not None:
        test = test_rows
        fit = max(min(fit, rows - test), 10) if fit_rows is None else fit
    check_row_counts(fit, test)
    if fit + test > rows:
        raise InputError(f"{fit:,} fitting and {test:,} test rows are more than the table's {rows:,}.")
    order = np.arange(rows)
    if seed is not None:
        np.random.default_rng(stream_seed(seed, "scoring", "shuffle")).shuffle(order)
    return order[:fit], order[fit : fit + test]
