"""Checks of options, rows and installed extras, and the messages about what fails them."""

import collections
import contextlib
import importlib
import logging
import math
import numbers
import re
import string
import urllib.parse
from collections.abc import Callable, Hashable, Iterable, Sequence
from types import ModuleType
from typing import Any, Self, TypeVar

import numpy as np

_Result = TypeVar("_Result")
_log = logging.getLogger("stream_assess")


class Message(str):
    """Text that names options: by their keywords as it stands, and by their flags in `flagged`.

    The template is `str.format`'s. Unnamed fields take the values, which may be messages too, and
    named fields are options. Any error, warning or note can carry one.

    >>> said = Message("{memory_budget} is {:,}; try {metric=:f1} or {blend=:True}", 1024)
    >>> print(said)
    memory_budget is 1,024; try metric="f1" or blend=True
    >>> print(flagged(ValueError(said)))
    --memory-budget is 1,024; try --metric f1 or --blend
    """

    template: str
    values: tuple[object, ...]

    def __new__(cls, template: str, *values: object) -> Self:
        message = super().__new__(cls, _filled(template, values, _Keyword))
        message.template, message.values = template, values
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)  # the values may not pickle


class _Keyword(str):
    def __format__(self, value: str) -> str:
        if self == "classes=" and value:
            return f"{self!s}{value.split(',')}"
        return self + (value if value in ("", "True", "0", '""') else f'"{value}"')


class _Flag(str):
    def __format__(self, value: str) -> str:
        flag = "--" + self.removesuffix("=").replace("_", "-")
        return flag if value in ("", "True") else f"{flag} {value}"


def _filled(template: str, values: Sequence[object], spelling: type[str]) -> str:
    fields = (field for _, field, _, _ in string.Formatter().parse(template))
    options = {field: spelling(field) for field in fields if field and not field.isdecimal()}
    return template.format(*values, **options)


def flagged(said: object) -> str:
    """A text, an error or a warning, as a command says it."""
    if isinstance(said, Exception) and len(said.args) == 1 and isinstance(said.args[0], Message):
        said = said.args[0]
    if not isinstance(said, Message):
        return str(said)
    values = [flagged(v) if isinstance(v, Message | Exception) else v for v in said.values]
    return _filled(said.template, values, _Flag)


def about(option: str, template: str, *values: object) -> Message:
    """A message that begins with an option's name."""
    return Message("{" + option + "} " + template, *values)


class OptionError(ValueError):
    """Options that are wrong whatever the data holds. To a command it is an error of usage."""


def real_number(option: str, value: object, *, least: float = -math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(about(option, "must be a number, not {!r}", value))
    number = float(value)
    if not math.isfinite(number):
        raise ValueError(about(option, "must be finite, not {}", number))
    if number < least:
        raise ValueError(about(option, "must be at least {}, not {}", least, number))
    return number


def proportion(option: str, value: object) -> float:
    number = real_number(option, value)
    if not 0 < number < 1:
        raise ValueError(about(option, "must lie between 0 and 1, not {}", number))
    return number


def whole_number(option: str, value: object, *, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(about(option, "must be a whole number, not {!r}", value))
    number = int(value)
    if not least <= number < 2**62:
        bounds = f"at least {least} and below 2**62"
        raise ValueError(about(option, "must be {}, not {}", bounds, number))
    return number


def check_token(token: object) -> None:
    """Refuse a token that is empty, or that a header cannot carry. Messages never show it."""
    if token is not None and not isinstance(token, str):
        raise TypeError(f"token must be text, not {type(token).__name__}")
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise ValueError("token must be one or more printable ASCII characters, without spaces")


def web_address(option: str, url: object) -> str:
    """Messages never show it, as it may hold a secret."""
    if not isinstance(url, str):
        raise TypeError(about(option, "must be text, not {}", type(url).__name__))
    with contextlib.suppress(ValueError):
        parts = urllib.parse.urlsplit(url)
        plain = url.isprintable() and " " not in url
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise ValueError(about(option, "must be an address that begins with http:// or https://"))


class BadRowsError(ValueError):
    """Some of many rows were refused. The message is about the first."""

    def __init__(self, field: str, rows: Sequence[int], cause: str) -> None:
        where = f"row {rows[0]}, {field}" if field else f"row {rows[0]}"
        others = f" (and {len(rows) - 1:,} more)" if rows[1:] else ""
        super().__init__(Message("{}: {}{}", where, cause, others))
        self.field, self.rows, self.cause = field, rows, cause

    def __reduce__(self) -> tuple[Any, ...]:
        return BadRowsError, (self.field, self.rows, self.cause)


def for_each(field: str, check: Callable[..., _Result], *columns: Iterable[Any]) -> list[_Result]:
    """As `map`, but it names every row that is refused."""
    results: list[_Result] = []
    rows: list[int] = []
    for cells in zip(*columns, strict=True):
        try:
            results.append(check(*cells))
        except (OverflowError, TypeError, ValueError) as error:
            if not rows:
                cause = Message("{}", error)
            rows.append(len(results) + len(rows))
    if rows:
        raise BadRowsError(field, rows, cause)
    return results


def require(module: str, feature: str, *, extra: str | None = None) -> ModuleType:
    """Import `module`, or say what to install to get `feature`."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        remedy = f"stream-assess with its '{extra}' extra" if extra else "it"
        raise ModuleNotFoundError(
            f"{feature} needs {error.name}: install {remedy}", name=error.name
        ) from error


class Notices(collections.Counter[Hashable]):
    def note(self, kind: Hashable, message: str, *values: object) -> None:
        """Count one more of its kind, and log the 1st, the 10th, the 100th and so on."""
        self.note_many(kind, 1, message, *values)

    def note_each(self, kind: Hashable, message: str, culprits: Sequence[object]) -> None:
        """Count them all; the message names the first."""
        if culprits:
            self.note_many(kind, len(culprits), message, culprits[0])

    def note_many(self, kind: Hashable, count: int, message: str, *values: object) -> None:
        before = self[kind]
        self[kind] = total = before + count
        if count and (not before or len(str(total)) > len(str(before))):
            _log.warning(f"{message} (%d so far)", *values, total)
