"""The forms in which a stretch of rows travels: as columns of cells, and then as samples."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .._kernels.layout import Floats, Integers
from .._values.times import latest_believable
from ._tally import Remark, Tally

BLOCK_ROWS = 2**16
SCALES = ("mase", "rmsse")  # the columns of a series' scales, named for their metrics

# From a table's column names, the positions to read, and whether each holds plain numbers.
Choose: TypeAlias = Callable[[Sequence[str]], Mapping[int, bool]]
Progress: TypeAlias = Callable[[str, float], None]  # a stage, and the share of it that is done
# What separates the cells, which hints at the decimal mark; "typed" formats have real numbers.
Separation: TypeAlias = Literal["commas", "semicolons", "other", "typed"]

_LOSSES_AT_A_TIME = 2**21


class Cells(NamedTuple):
    names: Sequence[str]
    columns: Mapping[int, pa.Array]  # the chosen ones, by position
    rows: Integers  # as an editor or a spreadsheet numbers them
    style: Separation
    remarks: Sequence[Remark] = ()
    progress: float = 1.0  # the share of the source read so far
    whole_header: bool = True  # in JSON, or under another header, other rows may have more names
    only_if_named: tuple[str, ...] = ()  # columns that are never models by default
    unlabelled: Mapping[str, NDArray[np.bool_]] = {}  # rows that a join gave no label, by reason
    samples: Integers | None = None  # where rows share ids: the place of the first with each one's


class Source(NamedTuple):
    name: str
    read: Callable[[Choose], Iterator[Cells]]  # from the start, as often as needed


class Samples(NamedTuple):
    losses: Floats  # samples by models; for a metric or a blend, their predictions
    micros: Integers
    weights: Floats | None
    segments: Integers | None
    places: Integers
    labels: Floats | None  # for a metric or a blend
    dates: Integers | None = None  # of forecasts: when each was made, and when it was due
    scales: Floats | None = None  # samples by SCALES
    covered: Floats | None = None  # samples by models by intervals: whether it holds the label
    units: Floats | None = None  # their buckets
    measures: Floats | None = None  # samples by models by the request's measures

    def take(self, rows: slice | Integers) -> "Samples":
        return Samples(*(None if column is None else column[rows] for column in self))  # type: ignore[arg-type]

    def of_models(self, order: list[int]) -> "Samples":
        tables = {name: getattr(self, name) for name in ("losses", "covered", "measures")}
        return self._replace(
            **{n: each[:, order] for n, each in tables.items() if each is not None}
        )


def rows_at_a_time(models: int) -> int:
    return min(BLOCK_ROWS, _LOSSES_AT_A_TIME // max(1, models))


def column(rows: pa.RecordBatch, name: str) -> np.ndarray:
    return np.asarray(rows[name].to_numpy(zero_copy_only=False))


def as_samples(rows: pa.RecordBatch) -> Samples:
    """Wide rows."""
    names = rows.schema.names
    losses = [column(rows, name) for name in names if name.startswith("loss")]
    table = np.column_stack(losses) if losses else np.zeros((len(rows), 0))
    weights, segments, labels, units = (
        column(rows, name) if name in names else None
        for name in ("weight", "segment", "label", "unit")
    )
    further = [column(rows, name) for name in names if name.startswith("measure")]
    measures = np.column_stack(further).reshape(*table.shape, -1) if further and len(rows) else None
    segments = None if segments is None else segments.clip(-1)  # all past the limit have none
    dates, scales = (
        np.column_stack([column(rows, name) for name in pair]) if pair[0] in names else None
        for pair in (("made", "due"), SCALES)
    )
    times, places = column(rows, "time"), column(rows, "place")
    return Samples(
        table, times, weights, segments, places, labels, dates, scales, None, units, measures
    )


def numbered(*columns: pa.Array | Integers) -> Integers:
    """A number for each row, from 0 in order of appearance. Equal rows have the same."""
    numbers, *others = (pc.dictionary_encode(each).indices.to_numpy() for each in columns)
    for codes in others:
        pairs = numbers.astype(np.int64) * len(codes) + codes
        numbers = pc.dictionary_encode(pairs).indices.to_numpy()
    return np.asarray(numbers, np.int64)


def firsts_of(numbers: Integers) -> Integers:
    """The row in which each of such numbers appears."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1) > 0)


def in_order(numbers: Integers) -> bool:
    return bool((numbers[1:] >= numbers[:-1]).all())


def without_leaps(samples: Samples, newest: int, tally: Tally) -> Samples:
    """Leave out times so far ahead that they would pass for the present ever after."""
    kept = samples.micros <= latest_believable(newest)
    while (reached := int(samples.micros[kept].max(initial=newest))) > newest:
        newest, kept = reached, samples.micros <= latest_believable(reached)
    if kept.all():
        return samples
    first = samples.places[np.argmin(kept)]
    tally.add(Remark("skipped", "a time over ten years ahead", int((~kept).sum()), first))
    return samples.take(np.flatnonzero(kept))
