"""Checks of single options, and of rows."""

import contextlib
import math
import numbers
import re
import urllib.parse
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

_Result = TypeVar("_Result")


def real_number(name: str, value: object, *, least: float = -math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, not {number}")
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    return number


def proportion(name: str, value: object) -> float:
    number = real_number(name, value)
    if not 0 < number < 1:
        raise ValueError(f"{name} must lie between 0 and 1, not {number}")
    return number


def whole_number(name: str, value: object, *, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    number = int(value)
    if not least <= number < 2**62:
        raise ValueError(f"{name} must be at least {least} and below 2**62, not {number}")
    return number


def check_token(token: object) -> None:
    """Refuse a token that is empty, or that a header cannot carry. Messages never show it."""
    if token is not None and not isinstance(token, str):
        raise TypeError(f"token must be text, not {type(token).__name__}")
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise ValueError("token must be one or more printable ASCII characters, without spaces")


def web_address(name: str, url: object) -> str:
    """Messages never show it, as it may hold a secret."""
    if not isinstance(url, str):
        raise TypeError(f"{name} must be text, not {type(url).__name__}")
    with contextlib.suppress(ValueError):
        parts = urllib.parse.urlsplit(url)
        plain = url.isprintable() and " " not in url
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise ValueError(f"{name} must be an address that begins with http:// or https://")


class BadRowsError(ValueError):
    """Some of many rows were refused. The message is about the first."""

    def __init__(self, field: str, rows: Sequence[int], cause: str) -> None:
        super().__init__(field, rows, cause)
        self.field, self.rows, self.cause = field, rows, cause

    def __str__(self) -> str:
        where = f"row {self.rows[0]}, {self.field}" if self.field else f"row {self.rows[0]}"
        others = f" (and {len(self.rows) - 1:,} more)" if self.rows[1:] else ""
        return f"{where}: {self.cause}{others}"


def for_each(field: str, check: Callable[..., _Result], *columns: Iterable[Any]) -> list[_Result]:
    """As `map`, but it names every row that is refused."""
    results: list[_Result] = []
    rows: list[int] = []
    for cells in zip(*columns, strict=True):
        try:
            results.append(check(*cells))
        except (OverflowError, TypeError, ValueError) as error:
            if not rows:
                cause = str(error)
            rows.append(len(results) + len(rows))
    if rows:
        raise BadRowsError(field, rows, cause)
    return results
