"""Users' columns under names of our own, so that no text of theirs ever enters a query."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from .._values.checks import require
from .._values.names import expected

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

NUMBERS = ("byte", "short", "integer", "long", "float", "double", "decimal")
TEXT = ("string", "varchar", "char")
_CALENDAR = ("timestamp", "timestamp_ntz", "date")
_KINDS = {
    "losses": (*NUMBERS, "boolean", "void"),
    "weights": (*NUMBERS, "boolean"),
    "times": (*NUMBERS, *TEXT, *_CALENDAR),
    "segments": (*NUMBERS, *TEXT, *_CALENDAR, "boolean", "binary", "void"),
}


class Columns(NamedTuple):
    """The names of the columns that hold each thing."""

    losses: Sequence[str]
    time: str | None
    weight: str | None
    segment: str | None


def expr(sql: str) -> "Column":
    column: Column = require("pyspark.sql.functions", "Spark", extra="spark").expr(sql)
    return column


def renamed(frame: "DataFrame", columns: Columns) -> "DataFrame":
    """The columns loss_0, loss_1, ..., stamp, weight and segment."""
    if not hasattr(frame, "selectExpr"):
        raise TypeError(f"expected a Spark DataFrame, not {type(frame)}")
    if frame.isStreaming:
        raise ValueError("a stream has no end to summarize; give a MonitorSink to its foreachBatch")
    names = frame.columns
    kinds = [field.dataType.typeName() for field in frame.schema]

    def source(name: str | None, role: str, default: str = "") -> str:
        if name is None:
            return default
        position = _position(name, names)
        if kinds[position] not in _KINDS[role]:
            raise TypeError(f"the column {name!r} is of type {kinds[position]}, not fit for {role}")
        return f"c{position}"

    return frame.toDF(*(f"c{position}" for position in range(len(names)))).selectExpr(
        *(f"double({source(name, 'losses')}) AS loss_{i}" for i, name in enumerate(columns.losses)),
        f"{source(columns.time, 'times', '0')} AS stamp",
        f"coalesce(double({source(columns.weight, 'weights', '1')}), double('NaN')) AS weight",
        f"{source(columns.segment, 'segments', 'false')} AS segment",
    )


def _position(name: str, names: list[str]) -> int:
    if not isinstance(name, str):
        raise TypeError(f"a column must be given by its name, not as {name!r}")
    if names.count(name) > 1:
        raise ValueError(f"{names.count(name)} columns are named {name!r}")
    if name not in names:
        raise ValueError(f"no column is named {name!r}; {expected(name, names)}")
    return names.index(name)
