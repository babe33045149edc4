"""A request's body as checked columns. Nothing here depends on what the service holds."""

import datetime as dt
import json
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from .._engine.extras import NO_UNIT, bucket_of
from .._kernels.layout import NO_TIME
from .._monitors.ledger_core import as_version
from .._scoring.predictions import from_records
from .._values.checks import BadRowsError, for_each
from .._values.inputs import as_weight
from .._values.names import SegmentName, as_segment, expected
from .._values.times import as_micros

MOST_BYTES, MOST_ROWS = 4 * 2**20, 10_000  # of a request
_MOST_CELLS = 10**6  # of a request: rows times the monitor's models, named in them or not
MOST_MONITORS, _MOST_MODELS = 100, 5000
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
    versions: list[int]  # of labels
    buckets: list[int]  # of the units of predictions or losses
    measures: list[Any]


def posted(body: bytes, field: str, zone: dt.tzinfo) -> Posted:
    """`field` is the one that holds the values: "predictions", "y" or "losses"."""
    rows = _rows_of(body)
    known = (
        "id",
        field,
        "t",
        "w",
        "segment",
        *(["version"] if field == "y" else ["unit", "measures"]),
    )
    for_each("", _check_object, rows)
    if (given := set[str]().union(*rows)).difference(known):
        odd = [place for place, row in enumerate(rows) if row.keys() - known]
        name = next(name for name in rows[odd[0]] if name not in known)[:60]
        raise BadRowsError(name, odd, f"there is no such field; {expected(name, known)}")

    def column(
        name: str, check: Callable[[Any], Any], absent: Any = None, *, required: bool = False
    ) -> list[Any]:
        def read(row: dict[str, Any]) -> Any:
            if (cell := row.get(name)) is None and required:
                raise ValueError("it is missing")
            return absent if cell is None else check(cell)

        return for_each(name, read, rows) if required or name in given else [absent] * len(rows)

    return Posted(
        column("id", _as_id, required=field != "losses"),
        column(field, _scalar if field == "y" else _by_model, required=True),
        column("t", lambda t: as_micros(_scalar(t), zone), NO_TIME),
        column("w", lambda w: as_weight(_scalar(w)), None if field == "y" else 1.0),
        column("segment", _as_segment),
        column("version", as_version, as_version(None)),
        column("unit", _as_bucket, NO_UNIT),
        column("measures", _by_measure),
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


def _check_object(cell: Any) -> None:
    if type(cell) is not dict:
        raise TypeError(f"expected a JSON object, not {_shown(cell)}")


def _shown(cell: Any) -> str:
    if isinstance(cell, list | dict):
        return "a list" if isinstance(cell, list) else "an object"
    return f"{json.dumps(cell):.60}"


def _scalar(cell: Any) -> Any:
    if type(cell) is str and len(cell) > LONGEST_NAME:
        raise ValueError(f"{_shown(cell)}... is over {LONGEST_NAME} characters long")
    if type(cell) is list or type(cell) is dict:
        raise TypeError(f"expected a number or text, not {_shown(cell)}")
    return cell


def _as_id(cell: Any) -> str:
    """7 and "7" are one id, since predictions and labels come from different systems."""
    if type(cell) is str and 0 < len(cell) <= LONGEST_NAME and cell.isascii():
        return cell
    if type(cell) is int or (type(cell) is float and cell.is_integer() and abs(cell) < 2**53):
        cell = str(int(cell))
    if type(cell) is not str or not cell:
        raise TypeError(f"expected text or a whole number, not {_shown(cell)}")
    _scalar(cell).encode()  # half of a surrogate pair cannot be stored
    return cell


def _as_segment(cell: Any) -> SegmentName | None:
    if type(cell) is list and not 0 < len(cell) <= 8:
        raise ValueError(f"a segment has 1 to 8 parts, not {len(cell):,}")
    return as_segment(tuple(cell) if type(cell) is list else cell)


def _as_bucket(cell: Any) -> int:
    return bucket_of(tuple(map(_scalar, cell)) if type(cell) is list else _scalar(cell))


def _by_measure(cell: Any) -> dict[str, Any]:
    _check_object(cell)
    return {name: None if each is None else _by_model(each) for name, each in cell.items()}


def _by_model(cell: Any) -> dict[str, Any]:
    if type(cell) is not dict:
        raise TypeError(f'expected values by model, such as {{"a": 0.2}}, not {_shown(cell)}')
    if _NUMBERS.issuperset(map(type, cell.values())):
        return cell
    values = {model: from_records(value) for model, value in cell.items()}
    for model, value in values.items():
        if type(value) is not dict and type(value) is not list:
            _scalar(value)
        elif len(value) > _MOST_CLASSES:
            raise ValueError(f"{model!r:.60} has over {_MOST_CLASSES:,} classes, the limit")
        elif set(map(type, value.values() if type(value) is dict else value)) - _NUMBERS:
            raise TypeError(f"the probabilities of {model!r:.60} must be plain numbers")
        elif type(value) is dict:
            _scalar(max(map(str, value), key=len, default=""))
    return values


def check_size(rows: Posted, models: int) -> None:
    if len(rows.ids) * models > _MOST_CELLS:
        limit = f"with {models:,} models the limit is {_MOST_CELLS // models:,}"
        raise RefusalError(413, f"there are {len(rows.ids):,} rows, and {limit}")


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
            raise ValueError(f"with {name!r} it would pass the limit of {_MOST_MODELS:,} models")

    if odd or over or not models:
        for_each(field, check, rows.values)
    return models
