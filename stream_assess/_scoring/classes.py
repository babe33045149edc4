"""When two values are the same class, however they are spelt."""

import functools
import re
from collections.abc import Hashable
from decimal import Decimal
from typing import Any

import numpy as np

from .._values.words import folded

TRUTHS = {"true": 1, "false": 0, "yes": 1, "no": 0}
_INITIALS = {word[0]: truth for word, truth in TRUTHS.items()}
_NUMERAL = re.compile(r"[-+]?(\d{1,99}\.?\d{0,99}|\.\d{1,99})(e[-+]?\d\d?)?", re.ASCII)


def class_key(value: Any, *, initials: bool = True) -> Hashable:
    """What is equal for the spellings of one class: a number, folded text, or the value itself.

    Without `initials`, the letters t, f, y and n are classes of their own, as among A to Z.

    >>> {class_key(one) for one in (1, 1.0, "1.0", True, "t", "Yes")}, class_key(" Big  Cat")
    ({1}, 'big cat')
    """
    if type(value) is int:
        return value
    if isinstance(value, str):
        key = _text_key(value)
        return _INITIALS.get(key, key) if initials and isinstance(key, str) else key
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(value)
    if isinstance(value, int | np.integer | np.bool_):
        return int(value)
    if isinstance(value, np.floating | Decimal):  # by its digits: float32's 0.1 is not float's
        return _text_key(str(value))
    if isinstance(value, bytes):
        return class_key(value.decode(errors="surrogateescape"), initials=initials)
    return value  # type: ignore[no-any-return]


@functools.lru_cache(2**14)
def _text_key(text: str) -> int | float | str:
    text = folded(text)
    if not _NUMERAL.fullmatch(numeral := text.replace("−", "-")):
        return TRUTHS.get(text, text)
    number = Decimal(numeral)  # a float would merge long ids
    return int(number) if number == int(number) else float(number)
