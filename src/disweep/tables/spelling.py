"""How numbers and missing values are spelled. The patterns suit both Python's `re` and Arrow's RE2."""

import re

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none")

# Space, no-break space, narrow no-break space and the Swiss apostrophe.
THOUSANDS_MARKS = " \u00a0\u202f'"
MINUS_SIGN = "\u2212"


def _number(decimal: str, thousands: str) -> str:
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{THOUSANDS_MARKS}][0-9]{{3}})+)"
    digits = f"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return f"(?i)^[-+{MINUS_SIGN}]?(?:{digits}(?:e[-+]?[0-9]+)?|inf|infinity)$"


NUMBER_BY_DECIMAL_MARK = {".": _number(".", ","), ",": _number(",", ".")}
_WITH_POINT, _WITH_COMMA = map(re.compile, NUMBER_BY_DECIMAL_MARK.values())


def is_number(cell: str) -> bool:
    return bool(_WITH_POINT.match(cell) or _WITH_COMMA.match(cell))


def is_word(cell: str) -> bool:
    return cell.lower() not in MISSING and not is_number(cell)


def has_decimal_point(cell: str) -> bool:
    """Whether `cell` is a number whose point cannot be a thousands mark."""
    return bool(_WITH_POINT.match(cell) and not _WITH_COMMA.match(cell))
