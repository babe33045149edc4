"""Bringing together the rows of each sample of a long log, finished or growing."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._kernels.layout import Integers
from .._values.checks import Message
from .._values.times import SECOND
from ._blocks import column, in_order, rows_at_a_time
from ._cells.names import Codebook
from ._database import Spool
from ._request import Request
from ._tally import Remark, Tally, quoted

_MOST_PIECES = 4  # times `rows_at_a_time` may wait for the end of one time
_SECOND_VALUE = (
    "a second value for one model and sample",
    ": the model {0} already has a value for this sample, at {1}. Name the columns that tell "
    "samples apart with {id_columns=}, or pick rows with {where=}",
)
_SECOND_TARGET = (
    "a second target for one sample",
    ": this sample has another target at {1}. Name the columns that tell samples apart with "
    "{id_columns=}",
)

_STRAGGLING = 60 * SECOND  # how far apart in time one sample's rows may be, with unique ids
_MOST_WAITING, _MOST_WAITING_UNTIMED = 100_000, 10_000  # samples
_RECENT = 4  # times


class ScatteredError(Exception):
    """Rows are out of order of time, or too many share one, to be grouped as they come."""


def _identity(request: Request) -> list[str]:
    """The columns that are the same in all of a sample's rows, and tell it from the others."""
    counts = {"time": request.samples_share_time, "segment": request.by, "key": request.id_columns}
    return [name for name in counts if counts[name]]


def _codes(rows: pa.RecordBatch, names: Sequence[str]) -> list[Integers]:
    """Columns as numbers that are equal where their cells are."""
    return [
        rows[name].dictionary_encode().indices.to_numpy() if name == "key" else column(rows, name)
        for name in names
    ]


def _changes(*columns: Integers) -> NDArray[np.bool_]:
    """Whether each row differs from the one before."""
    changes = np.ones(len(columns[0]), bool)
    changes[1:] = functools.reduce(np.logical_or, (each[1:] != each[:-1] for each in columns))
    return changes


def by_sample(rows: pa.RecordBatch, request: Request) -> pa.RecordBatch:
    """Each sample's rows together, with the place of the first as their `sample`, in its order."""
    identity = _codes(rows, _identity(request))
    starts = np.flatnonzero(_changes(*identity))  # of runs, which are often whole samples
    runs, places = [each[starts] for each in identity], column(rows, "place")[starts]
    if not any((each[1:] > each[:-1]).all() for each in runs):
        order = np.lexsort(runs)
        firsts = _changes(*(each[order] for each in runs))
        places[order] = places[order[firsts]][firsts.cumsum() - 1]
    samples = places.repeat(np.diff(starts, append=len(rows)))
    rows = rows.append_column("sample", pa.array(samples))
    return rows if in_order(samples) else rows.take(samples.argsort(kind="stable"))


def sample_starts(rows: pa.RecordBatch) -> Integers:
    return np.flatnonzero(_changes(column(rows, "sample")))


def _numbered(rows: pa.RecordBatch) -> tuple[Integers, Integers]:
    """Where each sample starts, and which of them each row is of."""
    starts = sample_starts(rows)
    return starts, np.arange(len(starts)).repeat(np.diff(starts, append=len(rows)))


def without_conflicts(
    rows: pa.RecordBatch, models: Codebook, where: Callable[[int], str]
) -> tuple[pa.RecordBatch, list[Remark]]:
    """Leave out the rows that contradict an earlier one of their sample."""
    remarks = []

    def refuse(
        bad: NDArray[np.bool_], earlier: Integers, reason: str, detail: str
    ) -> pa.RecordBatch:
        places = column(rows, "place")
        row = np.flatnonzero(bad)[places[bad].argmin()]
        model = quoted(models.labels[column(rows, "model")[row]])
        detail = Message(detail, model, where(places[earlier[row]]))
        remarks.append(Remark("bad", reason, int(bad.sum()), places[row], detail))
        return rows.filter(~bad)

    cells = _numbered(rows)[1] * len(models.labels) + column(rows, "model")
    if not (cells[1:] > cells[:-1]).all():
        _, firsts, owners = np.unique(cells, return_index=True, return_inverse=True)
        if len(firsts) < len(rows):
            rows = refuse(firsts[owners] != np.arange(len(rows)), firsts[owners], *_SECOND_VALUE)
    if "label" in rows.schema.names:
        labels, firsts = column(rows, "label"), np.take(*_numbered(rows))
        if (others := labels != labels[firsts]).any():
            rows = refuse(others, firsts, *_SECOND_TARGET)
    return rows, remarks


def start_times(rows: pa.RecordBatch, starts: Integers) -> Integers:
    """A sample's time is its rows' earliest. They differ only under --unique-ids."""
    times: Integers = np.minimum.reduceat(column(rows, "time"), starts)
    return times


def pivoted(rows: pa.RecordBatch, models: int) -> pa.RecordBatch:
    """The rows of whole samples, as a wide log has them."""
    starts, samples = _numbered(rows)
    losses = np.full((models, len(starts)), np.nan)
    losses.ravel()[column(rows, "model") * len(starts) + samples] = column(rows, "loss")
    shared = {"place", "weight", "segment", "label"}.intersection(rows.schema.names)
    wide = {name: column(rows, name)[starts] for name in sorted(shared)}
    wide["time"] = start_times(rows, starts)
    return pa.record_batch(wide | {f"loss{model}": each for model, each in enumerate(losses)})


def sorted_by_sample(
    batches: Iterable[pa.RecordBatch], request: Request, progress: Callable[[float], None]
) -> Iterator[pa.RecordBatch]:
    """The rows of a log in which those of one sample may lie anywhere."""
    spool, done = Spool(), 0
    for rows in batches:
        spool.add(rows)
    for rows in spool.sorted_by([*_identity(request), "place"]):
        yield rows
        progress((done := done + len(rows)) / spool.rows)


def whole_samples(
    batches: Iterable[pa.RecordBatch],
    request: Request,
    models: Codebook,
    tally: Tally,
    *,
    by_time: bool,
) -> Iterator[pa.RecordBatch]:
    """Wide rows, from long ones that are sorted by sample, or are hoped to be so `by_time`."""
    rest, shared, conflicts = None, False, []

    def grouped(rows: pa.RecordBatch) -> pa.RecordBatch:
        nonlocal shared
        rows, remarks = without_conflicts(by_sample(rows, request), models, tally.where)
        conflicts.extend(remarks)
        shared = shared or len(sample_starts(rows)) < len(rows)
        return rows

    for batch in batches:
        size = rows_at_a_time(count := len(models.labels))
        for start in range(0, len(batch), size):
            rows = pa.concat_batches([*([rest] if rest else []), batch[start : start + size]])
            keys = _codes(rows, ["time"] if by_time else _identity(request))
            if by_time and (not in_order(keys[0]) or len(rows) > _MOST_PIECES * size + count):
                raise ScatteredError
            cut = np.flatnonzero(_changes(*keys))[-1]  # the last may have more rows to come
            rest = rows[cut:]
            if cut:
                yield pivoted(grouped(rows[:cut]), count)
            else:  # one sample's endless repeats must not fill the memory
                rest = grouped(rest).drop_columns("sample")
    if rest is not None:
        yield pivoted(grouped(rest), len(models.labels))
    for remark in sorted(conflicts, key=lambda remark: remark.first):
        tally.add(remark)
    if rest is not None and len(models.labels) > 1 and not shared:
        tally.note(
            Message(
                "no two models share a sample, so they compare fairly only if traffic was "
                "split at random; if the rows of one sample differ in time, pass "
                "{unique_ids=:True}"
            )
        )


class PendingSamples:
    """The rows of a growing long log, until each sample is whole or overdue."""

    def __init__(self, request: Request, models: Codebook, tally: Tally) -> None:
        self._request, self._models, self._tally = request, models, tally
        self._by_time = request.samples_share_time
        self.rows: pa.RecordBatch | None = None
        # The present is judged by the last few different times, so that a wrong one soon passes.
        self.recent: list[int] = []

    def add(self, new: pa.RecordBatch, *, silent: int) -> pa.RecordBatch:
        """The samples that are now ready, in order of arrival."""
        times = column(new, "time")
        if self._by_time and self.recent and (late := self._have_passed(times)).any():
            reason = "a time that had passed, so they could not join its other rows"
            first = column(new, "place")[np.argmax(late)]
            self._tally.add(Remark("odd", reason, int(late.sum()), first))
        times = np.concatenate([np.array(self.recent, np.int64), times])
        self.recent = times[np.append(True, times[1:] != times[:-1])][-_RECENT:].tolist()
        rows = self._grouped(new if self.rows is None else pa.concat_batches([self.rows, new]))
        starts = sample_starts(rows)
        ready = self._ready(rows, starts, silent)
        cut = len(rows) if ready.all() else int(starts[np.argmin(ready)])
        self.rows = rows[cut:].select(new.schema.names)
        return pivoted(rows[:cut], len(self._models.labels))

    def _have_passed(self, times: np.ndarray) -> np.ndarray:
        *earlier, last = self.recent
        return np.asarray((times < last) & (times <= max(earlier[-1:], default=last)))

    def release(self) -> pa.RecordBatch | None:
        """Whatever is left, complete or not."""
        rows, self.rows = self.rows, None
        return pivoted(self._grouped(rows), len(self._models.labels)) if rows else None

    def _grouped(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        rows = by_sample(rows, self._request)
        rows, conflicts = without_conflicts(rows, self._models, self._tally.where)
        for remark in conflicts:
            self._tally.add(remark)
        return rows

    def _ready(self, rows: pa.RecordBatch, starts: np.ndarray, silent: int) -> np.ndarray:
        request = self._request
        complete = np.diff(starts, append=len(rows)) >= len(self._models.labels) - silent
        if silent or not request.models:  # a model may yet join or return
            complete &= not self._by_time
            complete[-1] = False
        most = _MOST_WAITING if request.time else _MOST_WAITING_UNTIMED
        overdue = np.arange(len(starts)) < len(starts) - most
        if request.time is not None:
            earliest, latest = self.recent[-1], max(self.recent)
            if not self._by_time:
                earliest, latest = min(self.recent[-2:]) - _STRAGGLING, latest + _STRAGGLING
            times = start_times(rows, starts)
            overdue |= (times < earliest) | (times > latest)
        return np.asarray(complete | overdue)
