"""The columns that follow a row's values and label: its unit's bucket, and each further measure."""

import math
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._kernels.layout import Floats
from .._kernels.state import BUCKETS
from .._values.inputs import aligned_rows, as_row, cells_of
from .._values.names import expected
from .engine import Engine

NO_UNIT = 0


def bucket_of(unit: Any) -> int:
    """The same in every process, and for 7, 7.0 and "7"."""
    if type(unit) is not str:
        if unit is None or type(unit).__name__ in ("NAType", "NaTType"):
            return NO_UNIT
        if isinstance(unit, float | np.floating) and not math.isfinite(unit):
            return NO_UNIT
        if isinstance(unit, tuple):
            unit = "\0".join(map(str, unit))
        unit = str(int(unit) if isinstance(unit, float | np.floating) and unit % 1 == 0 else unit)
    # The lowest bits of a checksum of ids that count up are far from random.
    mixed = zlib.crc32(unit.encode("utf-8", "replace")) * 2654435761 % 2**32
    return 1 + (mixed * BUCKETS >> 32) if unit else NO_UNIT


def _checked(engine: Engine, measures: Any) -> Mapping[str, Any]:
    if measures is None:
        return {}
    if not isinstance(measures, Mapping):
        raise TypeError(f"measures must map names, such as 'cost', to values, not {measures!r:.60}")
    for name in measures:
        if name not in engine.measures:
            advice = expected(name, engine.measures) if engine.measures else "name it in limits="
            raise ValueError(f"there is no limit on the measure {name!r}; {advice}")
    return measures


def extras_of_one(engine: Engine, bucket: int, measures: Any) -> list[float]:
    given, row = _checked(engine, measures), [float(bucket)]
    for name in engine.measures:
        try:
            row += as_row({} if given.get(name) is None else given[name], engine.positions)
        except (TypeError, ValueError) as error:
            raise type(error)(f"in the measure {name!r}: {error}") from None
    return row


def buckets_of(units: Any, samples: int) -> Floats:
    """From one unit for all samples, a column of them, or several columns."""
    if isinstance(units, str | bytes | tuple) or not isinstance(units, Iterable):
        return np.full(samples, float(bucket_of(units)))
    cells = cells_of(units, "unit")
    if len(cells) != samples:
        raise ValueError(f"expected {samples} units, one for each sample, not {len(cells)}")
    return np.fromiter(map(bucket_of, cells), float, samples)


def with_extras(engine: Engine, rows: Floats, buckets: Floats | None, measures: Any) -> Floats:
    """`measures` maps names to tables of samples by models."""
    given = _checked(engine, measures)
    columns = [rows, np.zeros(len(rows)) if buckets is None else buckets]
    for name in engine.measures:
        try:
            table = aligned_rows(given[name], engine.positions) if name in given else None
        except (TypeError, ValueError) as error:
            raise type(error)(f"in the measure {name!r}: {error}") from None
        if table is not None and len(table) != len(rows):
            raise ValueError(f"there are {len(rows)} samples, but {name!r} has {len(table)}")
        columns.append(np.full((len(rows), len(engine.names)), np.nan) if table is None else table)
    return np.column_stack(columns)
