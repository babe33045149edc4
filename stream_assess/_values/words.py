"""Names and numbers, fit for a message."""

import math

from .names import Name


def printable(name: Name) -> str:
    """A name on one line, with nothing in it that a terminal would act on."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(name))


def number(value: float, *, signed: bool = False) -> str:
    """Four significant digits, without an exponent for everyday sizes."""
    if math.isnan(value):
        return "-"
    sign = "+" if signed and value else ""
    return f"{value:{sign},.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:{sign}.4g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
