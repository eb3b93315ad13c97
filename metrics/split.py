"""Which rows of a table fit and which test."""

from disweep.metrics.result import Array

FIT_ROWS = 10_000
TEST_ROWS = 5_000


def default_sizes(rows: int) -> tuple[int, int]:
    """The study's numbers of fitting and test rows, or two thirds and a third of a smaller table."""
    if rows >= FIT_ROWS + TEST_ROWS:
        return FIT_ROWS, TEST_ROWS
    fit = 2 * rows // 3
    return fit, rows - fit


def split(table: Array, fit_rows: int | None) -> tuple[Array, Array]:
    """The first `fit_rows` rows and the rest; with None, the rows that `default_sizes` gives."""
    if fit_rows is not None:
        return table[:fit_rows], table[fit_rows:]
    fit, test = default_sizes(len(table))
    return table[:fit], table[fit : fit + test]


def fitting(table: Array, fit_rows: int | None) -> Array:
    return split(table, fit_rows)[0]
