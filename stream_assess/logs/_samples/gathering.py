"""Scored rows as samples. In a long log, a sample's rows must first be brought together."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from ..._kernels.layout import Floats, Integers
from ..._values.clock import latest_believable
from .._blocks import BLOCK_ROWS
from .._cells.labels import Codebook
from .._request import Request
from .._tally import Remark, Tally, quoted

_LOSSES_AT_A_TIME = 2**21


class Samples(NamedTuple):
    losses: Floats  # samples by models; for a metric, their predictions
    micros: Integers
    weights: Floats | None
    segments: Integers | None
    places: Integers
    labels: Floats | None  # for a metric

    def take(self, rows: slice | Integers) -> "Samples":
        return Samples(*(None if column is None else column[rows] for column in self))  # type: ignore[arg-type]


def rows_at_a_time(models: int) -> int:
    return min(BLOCK_ROWS, _LOSSES_AT_A_TIME // max(1, models))


def column(rows: pa.RecordBatch, name: str) -> np.ndarray:
    return np.asarray(rows[name].to_numpy(zero_copy_only=False))


def as_samples(rows: pa.RecordBatch) -> Samples:
    """Wide rows."""
    names = rows.schema.names
    losses = [column(rows, name) for name in names if name.startswith("loss")]
    return _with_losses(rows, np.array(losses).reshape(len(losses), len(rows)).T, "time")


def _with_losses(rows: pa.RecordBatch, losses: Floats, time: str) -> Samples:
    weights, segments, labels = (
        column(rows, name) if name in rows.schema.names else None
        for name in ("weight", "segment", "label")
    )
    segments = None if segments is None else segments.clip(-1)  # all past the limit have none
    return Samples(losses, column(rows, time), weights, segments, column(rows, "place"), labels)


def by_sample(rows: duckdb.DuckDBPyRelation, request: Request) -> duckdb.DuckDBPyRelation:
    """Long rows, each `sample`'s together. A sample is known by its first row's place."""
    optional = {"time": not request.unique_ids, "segment": bool(request.by)}
    identity = ", ".join(["key", *(name for name, counts in optional.items() if counts)])
    window = f"OVER (PARTITION BY {identity})"
    start = f"min(time) {window}" if request.unique_ids else "time"
    numbered = rows.project(f"*, min(place) {window} AS sample, {start} AS start")
    return numbered.order("sample, place")


def sample_starts(rows: pa.RecordBatch) -> Integers:
    return np.flatnonzero(np.diff(column(rows, "sample"), prepend=-1))


def without_conflicts(rows: pa.RecordBatch, models: Codebook, tally: Tally) -> pa.RecordBatch:
    """Leave out the rows that contradict an earlier one of their sample."""
    rows = _without_repeats(rows, models, tally)
    if "label" not in rows.schema.names:
        return rows
    starts, labels, places = sample_starts(rows), column(rows, "label"), column(rows, "place")
    firsts = np.repeat(starts, np.diff(starts, append=len(rows)))
    if not (others := labels != labels[firsts]).any():
        return rows
    row = int(np.argmax(others))
    detail = (
        f": this sample has another target at {tally.where(places[firsts[row]])}. Name the "
        "columns that tell samples apart with --id-columns"
    )
    tally.add(
        Remark("bad", "a second target for one sample", int(others.sum()), places[row], detail)
    )
    return rows.filter(~others)


def _without_repeats(rows: pa.RecordBatch, models: Codebook, tally: Tally) -> pa.RecordBatch:
    """Of a sample's rows for one model, only the first."""
    sample = np.cumsum(np.diff(column(rows, "sample"), prepend=-1) != 0)
    model = column(rows, "model")
    _, first, owner = np.unique(
        sample * len(models.labels) + model, return_index=True, return_inverse=True
    )
    if len(first) == len(rows):
        return rows
    repeats = first[owner] != np.arange(len(rows))
    row, places = int(np.argmax(repeats)), column(rows, "place")
    detail = (
        f": the model {quoted(models.labels[model[row]])} already has a value for this sample, at "
        f"{tally.where(places[first[owner[row]]])}. Name the columns that tell samples apart "
        "with --id-columns, or pick rows with --where"
    )
    reason = "a second value for one model and sample"
    tally.add(Remark("bad", reason, int(repeats.sum()), places[row], detail))
    return rows.filter(~repeats)


def pivoted(rows: pa.RecordBatch, models: int) -> Samples:
    """The long rows of whole samples."""
    starts = sample_starts(rows)
    sample = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(rows)))
    losses = np.full((len(starts), models), np.nan)
    losses[sample, column(rows, "model")] = column(rows, "loss")
    return _with_losses(rows.take(starts), losses, "start")


def whole_samples(
    batches: Iterable[pa.RecordBatch], models: Codebook, tally: Tally
) -> Iterator[tuple[Samples, int]]:
    """Samples from batches of `by_sample`, which may split one, and the rows read for them."""
    rest, shared, count = None, False, len(models.labels)
    for batch in filter(len, batches):
        rows = batch if rest is None else pa.concat_batches([rest, batch])
        rows = without_conflicts(rows, models, tally)
        starts = sample_starts(rows)
        shared |= len(starts) < len(rows)
        rest = rows[starts[-1] :]
        yield pivoted(rows[: starts[-1]], count), len(batch)
    if rest is not None:
        yield pivoted(rest, count), 0
    if count > 1 and not shared:
        tally.note(
            "no two models share a sample, so they compare fairly only if traffic was split "
            "at random; if the rows of one sample differ in time, pass --unique-ids"
        )


def without_leaps(samples: Samples, newest: int, tally: Tally) -> Samples:
    """Leave out times so far ahead that they would pass for the present ever after."""
    times = samples.micros
    kept, start = np.ones(len(times), bool), 0
    while (ahead := times[start:] > latest_believable(newest)).any():
        if ahead[0]:
            stop = len(times) if ahead.all() else start + int(np.argmin(ahead))
            kept[start:stop] = False
        else:
            stop = start + int(np.argmax(ahead))
            newest = max(newest, int(times[start:stop].max()))
        start = stop
    if kept.all():
        return samples
    first = samples.places[np.argmin(kept)]
    tally.add(Remark("skipped", "a time over ten years ahead", int((~kept).sum()), first))
    return samples.take(np.flatnonzero(kept))
