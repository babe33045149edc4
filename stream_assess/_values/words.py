"""Names and numbers, fit for a message or for comparing."""

import functools
import math
import unicodedata

from .names import Name

_INVISIBLE = str.maketrans("\u00a0\u202f", "  ", "\0\ufeff\u200b\u00ad")


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE).strip())


@functools.lru_cache(2**14)
def folded(name: str) -> str:
    """What is left of a name when letter case and spacing do not count."""
    return " ".join(unicodedata.normalize("NFKC", tidy(name)).casefold().split())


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
