"""A request's body as checked columns. Nothing here depends on what the service holds."""

import contextlib
import datetime as dt
import json
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from .._kernels.layout import NO_TIME
from .._values.checks import BadRowsError, for_each
from .._values.inputs import as_weight
from .._values.names import SegmentName, as_segment, expected
from .._values.times import as_micros, as_micros_array

MOST_BYTES, MOST_ROWS = 4 * 2**20, 10_000  # of a request
MOST_MONITORS = _MOST_MODELS = 100
LONGEST_NAME = 200  # characters, of an id, a class, a model or a monitor
_MOST_CLASSES = 1000  # in one prediction
_NUMBERS = frozenset({float, int, bool, type(None)})


class RefusalError(Exception):
    """A request that is not taken, for a cause that is no single row's."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Posted(NamedTuple):
    """A request's rows, as columns."""

    ids: list[Any]  # text; None for a row of losses that has no id
    values: list[Any]  # predictions or losses by model, or labels
    times: list[int]
    weights: list[Any]  # None for a label that leaves its predictions' weight alone
    segments: list[SegmentName | None]


def posted(body: bytes, field: str, zone: dt.tzinfo) -> Posted:
    """`field` is the one that holds the values: "predictions", "y" or "losses"."""
    rows = _rows_of(body)
    given = _fields_of(rows, ("id", field, "t", "w", "segment"))

    def column(name: str, check: Callable[[Any], Any], absent: Any) -> list[Any]:
        if name not in given:
            return [absent] * len(rows)
        cells = [row.get(name) for row in rows]
        if (plain := _at_once(name, cells, zone)) is not None:
            return plain
        return for_each(name, lambda cell: absent if cell is None else check(cell), cells)

    ids, values = column("id", _as_id, None), [row.get(field) for row in rows]
    if field != "losses" and None in ids:
        for_each("id", _present, ids)
    if not _are_plain(values, field):
        for_each(field, _check_label if field == "y" else _check_by_model, values)
    return Posted(
        ids,
        values,
        column("t", lambda t: as_micros(_scalar(t), zone), NO_TIME),
        column("w", lambda w: as_weight(_scalar(w)), None if field == "y" else 1.0),
        column("segment", _as_segment, None),
    )


def _rows_of(body: bytes) -> list[Any]:
    try:
        rows = json.loads(body)
    except RecursionError:
        raise RefusalError(400, "the body is nested too deeply; the limit is 4 levels") from None
    except ValueError as error:
        raise RefusalError(400, f"the body is not JSON: {error}") from None
    if not isinstance(rows, list):
        raise RefusalError(400, "the body must be a JSON list of rows, even for one row")
    if len(rows) > MOST_ROWS:
        raise RefusalError(413, f"there are {len(rows):,} rows, over the limit of {MOST_ROWS:,}")
    return rows


def _fields_of(rows: Sequence[Any], known: Sequence[str]) -> set[str]:
    if set(map(type, rows)) - {dict}:
        for_each("", _check_object, rows)
    given = set().union(*rows)
    if unknown := given.difference(known):
        odd = [place for place, row in enumerate(rows) if not unknown.isdisjoint(row)]
        name = next(name for name in rows[odd[0]] if name in unknown)[:60]
        raise BadRowsError(name, odd, f"there is no such field; {expected(name, known)}")
    return given


def _check_object(cell: Any) -> None:
    if type(cell) is not dict:
        raise TypeError(f"expected a JSON object, not {_shown(cell)}")


def _shown(cell: Any) -> str:
    if isinstance(cell, list | dict):
        return "a list" if isinstance(cell, list) else "an object"
    return f"{json.dumps(cell):.60}"


def _present(cell: Any) -> None:
    if cell is None:
        raise ValueError("it is missing")


def _scalar(cell: Any) -> Any:
    if type(cell) is str and len(cell) > LONGEST_NAME:
        raise ValueError(f"{_shown(cell)}... is over {LONGEST_NAME} characters long")
    if type(cell) is list or type(cell) is dict:
        raise TypeError(f"expected a number or text, not {_shown(cell)}")
    return cell


def _as_id(cell: Any) -> str:
    """7 and "7" are one id, since predictions and labels come from different systems."""
    if type(cell) is int or (type(cell) is float and cell.is_integer() and abs(cell) < 2**53):
        cell = str(int(cell))
    if type(cell) is not str or not cell:
        raise TypeError(f"expected text or a whole number, not {_shown(cell)}")
    if len(cell) > LONGEST_NAME or not cell.isascii():
        _scalar(cell).encode()  # half of a surrogate pair cannot be stored
    return cell


def _as_segment(cell: Any) -> SegmentName | None:
    if type(cell) is list and not 0 < len(cell) <= 8:
        raise ValueError(f"a segment has 1 to 8 parts, not {len(cell):,}")
    return as_segment(tuple(cell) if type(cell) is list else cell)


def _at_once(name: str, cells: list[Any], zone: dt.tzinfo) -> list[Any] | None:
    """The usual ids and times, which are checked far more quickly together."""
    kinds = set(map(type, cells))
    if name == "id" and kinds == {str} and all(cells) and "".join(cells).isascii():
        return cells if max(map(len, cells)) <= LONGEST_NAME else None
    if name == "t" and kinds == {float}:
        with contextlib.suppress(ValueError):
            return as_micros_array(cells, zone).tolist()  # type: ignore[no-any-return]
    return None


def _are_plain(values: Sequence[Any], field: str) -> bool:
    """Whether all are numbers, which is seen far more quickly than each can be checked."""
    kinds = set(map(type, values))
    if field == "y":
        return kinds <= {float, bool}
    return kinds == {dict} and set(map(type, chain(*map(dict.values, values)))) <= _NUMBERS


def _check_label(cell: Any) -> None:
    _present(_scalar(cell))


def _check_by_model(cell: Any) -> None:
    _present(cell)
    if type(cell) is not dict:
        raise TypeError(f'expected values by model, such as {{"a": 0.2}}, not {_shown(cell)}')
    for model, value in cell.items():
        if type(value) is not dict and type(value) is not list:
            _scalar(value)
        elif len(value) > _MOST_CLASSES:
            raise ValueError(f"{model!r:.60} has over {_MOST_CLASSES:,} classes, the limit")
        elif set(map(type, value.values() if type(value) is dict else value)) - _NUMBERS:
            raise TypeError(f"the probabilities of {model!r:.60} must be plain numbers")
        elif type(value) is dict:
            _scalar(max(value, key=len, default=""))


def models_with(known: Sequence[Any], rows: Posted, field: str) -> list[str]:
    """The known models, and then those that these rows bring."""
    models = list(dict.fromkeys(chain(known, *rows.values)))
    odd = {name for name in models if not 0 < len(name) <= LONGEST_NAME}
    over = set([name for name in models if name not in odd][_MOST_MODELS:])

    def check(values: dict[str, Any]) -> None:
        if not models:
            raise ValueError("it names no model")
        if not odd.isdisjoint(values):
            raise ValueError(f"a model's name has 1 to {LONGEST_NAME} characters")
        if name := next((name for name in values if name in over), None):
            raise ValueError(f"with {name!r} there would be over {_MOST_MODELS} models, the limit")

    if odd or over or not models:
        for_each(field, check, rows.values)
    return models
