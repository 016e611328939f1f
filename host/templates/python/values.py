"""Between JSON and Python's values."""

import json
import re
import sys
from decimal import Decimal
from typing import Any

# An escaped backslash, a pair of surrogates, or half a pair.
ESCAPE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)
# Spelling out a larger exponent would take more fuel than it can be worth.
LARGEST_EXPONENT = 4000

sys.set_int_max_str_digits(0)


def from_json(text: str) -> Any:
    """Makes each whole number an int, also `10.0` and `1e3`, and half a surrogate pair U+FFFD."""
    text = ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], text)
    return json.loads(text, parse_float=number)


def number(text: str) -> int | float:
    exact = Decimal(text)
    is_whole = exact.adjusted() <= LARGEST_EXPONENT and exact == exact.to_integral_value()
    return int(exact) if is_whole else float(text)


def to_json(value: Any) -> str:
    """Fails for an infinity or NaN, which JSON cannot hold."""
    return json.dumps(value, allow_nan=False)


def well_formed(text: str) -> str:
    """The host takes no text with a surrogate in it."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)
