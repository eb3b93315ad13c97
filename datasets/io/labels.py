"""The factors of a user's own dataset, of which some rows may have none."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from disweep.common.errors import InputError
from disweep.common.text import some
from disweep.datasets.io.contents import StoredFactors
from disweep.tables.factors import to_numbers
from disweep.tables.row_ids import NAMES_THE_ROWS, Table

_LEAST_LABELLED = 15


def users_factors(
    frame: pd.DataFrame,
    where: str,
    notes: list[str],
    images: Sequence[str] = (),
    places: NDArray[np.intp] | None = None,
) -> StoredFactors:
    """Convert a user's columns to a dataset's factors.

    Args:
        frame: A column per factor. Columns that only label the rows are left out.
        where: The file, for messages.
        notes: Receives what the user should know.
        images: The files' names, if the images have any.
        places: For each row of `frame`, its place in `images`.
    """
    try:
        factors = to_numbers(frame, notes)
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
    complete = ~np.isnan(np.column_stack([factor.values for factor in factors.values()])).any(axis=1)
    # Real numbers stay, unless their name gives them away.
    kept = [n for n in factors if frame[n].dtype.kind == "f" and not NAMES_THE_ROWS.fullmatch(n)]
    _, labels = Table(frame[complete] if complete.any() else frame, kept=kept).data()
    if labels:
        notes.append(
            f"In {where}, these columns only label the rows, and are no factors: {', '.join(labels)}. "
            + ("" if images else "Rows belong to the images by position. ")
            + "To keep whole numbers that all differ as a factor, store them as floats."
        )
    factors = {name: factor for name, factor in factors.items() if name not in labels}
    # Truth values are no classes here, as that would change the `sap_kumar` of stored runs.
    worded = {name: list(factor.words) for name, factor in factors.items() if factor.words}
    for name, words in worded.items():
        if words != sorted(words):
            notes.append(
                f"The words of the factor '{name}' are numbered in the order {some(words, 5)}. Runs of "
                "disweep 0.1 sorted them by character, which shows in their mcc and sap_continuous."
            )
    values = np.column_stack([factor.values for factor in factors.values()])
    if places is not None:
        given, values = values, np.empty((len(images), len(factors)), values.dtype)
        values = values if len(given) == len(images) else np.full(values.shape, np.nan)
        values[places] = given
    _check_labels(values, list(factors), where, notes, images)
    return StoredFactors(values, tuple(factors), tuple(worded))


def _check_labels(
    values: NDArray[np.float64], names: list[str], where: str, notes: list[str], images: Sequence[str]
) -> None:
    def first(wrong: NDArray[np.bool_]) -> tuple[str, str]:
        row, column = np.argwhere(wrong)[0]
        return names[column], images[row] if images else f"row {row:,} (counting from 0)"

    if np.isinf(values).any():
        raise InputError(
            "{}: factor '{}' is infinite for {}. Mend it.".format(where, *first(np.isinf(values)))
        )
    missing = np.isnan(values)
    labelled = np.count_nonzero(~missing.any(axis=1))
    if labelled < len(values):
        name, image = first(missing)
        lack = f"{where} has {len(values) - labelled:,} unlabelled rows. The first, {image}, lacks '{name}'."
        if images and labelled + missing.all(axis=1).sum() == len(values):
            lack = f"{where} has no row for {len(values) - labelled:,} of the images, first {image}."
        if labelled < _LEAST_LABELLED:
            raise InputError(
                f"{lack} Scoring needs {_LEAST_LABELLED} that have every factor. Fill in the missing values, "
                "or drop the factor."
            )
        notes.append(f"{lack} All {len(values):,} train, and the {labelled:,} labelled ones are scored.")
    minus_one = (values == -1).all(axis=1)
    if 0 < minus_one.mean() < 1 and not (values[~minus_one] < 0).any():
        notes.append(
            f"In {where}, {minus_one.sum():,} rows have -1 for every factor, which is scored as a value. If "
            "it means no label, save NaN in its place."
        )
