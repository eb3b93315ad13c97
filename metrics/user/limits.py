"""The sizes of table that can be scored. Past them, scores would mean nothing or take hours."""

from disweep.errors import InputError

MIN_ROWS = 15
MAX_LATENTS = 2_048
MAX_FACTORS = 100
MAX_CLASSES = 1_000
MAX_CELLS = 100_000_000
MAX_SCORED_ROWS = 500_000
MAX_SCORED_CELLS = 50_000_000


def check_shape(what: str, shape: tuple[int, ...], most_columns: int) -> None:
    """Needs only a shape, so that a file can be refused before it is loaded."""
    if len(shape) not in (1, 2) or 0 in shape[1:]:
        raise InputError(
            f"The {what} have shape {shape}. Give a table with a row per example and at least one column, "
            "for instance with .reshape(rows, -1)."
        )
    rows, columns = shape[0], shape[1] if len(shape) == 2 else 1
    flipped = " If examples are in columns, transpose the table." if columns > rows > 0 else ""
    if rows < MIN_ROWS:
        raise InputError(
            f"The {what} have {rows} rows, too few to score: the least is {MIN_ROWS}, and thousands are "
            f"better.{flipped}"
        )
    if columns > most_columns:
        raise InputError(
            f"The {what} have {columns:,} columns, over the limit of {most_columns:,}. Keep fewer.{flipped}"
        )
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"The {what} have {rows:,} x {columns:,} values, over the limit of {MAX_CELLS:,}. "
            "Keep a random subset of the rows."
        )


def check_work(rows: int, latents: int, classes: int) -> None:
    """`rows` are those that fit and test, and `classes` the most that any factor has."""
    most = min(MAX_SCORED_ROWS, MAX_SCORED_CELLS // max(latents, classes))
    if rows > most:
        raise InputError(
            f"{rows:,} fitting and test rows are over the limit, which is {most:,} for {latents:,} latents "
            f"and {classes:,} classes. Ask for fewer."
        )
