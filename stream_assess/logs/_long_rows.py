"""Bringing together the rows of each sample of a long log, finished or growing."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._kernels.layout import Integers
from .._values.checks import Message
from .._values.times import SECOND
from ._blocks import Progress, column, firsts_of, in_order, numbered, rows_at_a_time
from ._cells.numbers import as_mask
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

_SIX_DIGITS = 5e-6  # to which one model's rows may have rounded the target
_STRAGGLING = 60 * SECOND  # how far apart in time one sample's rows may be, with unique ids
_MOST_WAITING, _MOST_WAITING_UNTIMED = 100_000, 10_000  # samples
_RECENT = 4  # times


class ScatteredError(Exception):
    """Rows are out of order of time, or too many share one, to be grouped as they come."""


def _identity(request: Request) -> list[str]:
    """The columns that are the same in all of a sample's rows, and tell it from the others."""
    counts = {"time": request.samples_share_time, "segment": request.by, "key": request.id_columns}
    return [name for name in counts if counts[name]]


def _grouped(
    rows: pa.RecordBatch, request: Request, models: Collection[str], tally: Tally
) -> tuple[pa.RecordBatch, Integers, list[Remark]]:
    """The rows that contradict no earlier one, their samples' numbers, and remarks on the rest."""
    samples, remarks = numbered(*rows.select(_identity(request)).columns), []
    places, codes = column(rows, "place"), column(rows, "model")
    cells, checks = samples * len(models) + codes, []
    if not (cells[1:] > cells[:-1]).all():  # rising cells cannot repeat
        cells = numbered(cells)
        earlier = firsts_of(cells)[cells]
        checks.append((places != places[earlier], earlier, *_SECOND_VALUE))
    for name in {"label", "truth"}.intersection(rows.schema.names):
        labels, earlier = column(rows, name), firsts_of(samples)[samples]
        rounding = _SIX_DIGITS if request.takes == "numbers" else 0  # a class is never rounded
        differs = abs(labels - labels[earlier]) > rounding * abs(labels)
        checks.append((differs, earlier, *_SECOND_TARGET))
    kept = np.ones(len(rows), bool)
    for differs, earlier, reason, problem in checks:
        if (bad := kept & differs).any():
            row = np.flatnonzero(bad)[places[bad].argmin()]
            model = quoted(list(models)[codes[row]])
            detail = Message(problem, model, tally.where(places[earlier[row]]))
            remarks.append(Remark("bad", reason, int(bad.sum()), places[row], detail, strays=False))
            kept &= ~bad
    return rows.filter(kept) if remarks else rows, samples[kept], remarks


def _start_times(rows: pa.RecordBatch, samples: Integers) -> Integers:
    """A sample's time is its rows' earliest. They differ only under --unique-ids."""
    times = column(rows, "time")[firsts_of(samples)]
    np.minimum.at(times, samples, column(rows, "time"))
    return times


def _pivoted(rows: pa.RecordBatch, samples: Integers, models: Collection[str]) -> pa.RecordBatch:
    """The rows of whole samples, as a wide log has them."""
    firsts = firsts_of(samples)
    own = [name for name in rows.schema.names if name.startswith(("loss", "measure"))]
    tables = np.full((len(models), len(own), len(firsts)), np.nan)
    for at, name in enumerate(own):
        tables[column(rows, "model"), at, samples] = column(rows, name)
    shared = {"place", "weight", "segment", "label", "made", "due", "series", "unit"}
    shared.intersection_update(rows.schema.names)
    wide = {name: column(rows, name)[firsts] for name in sorted(shared)}
    wide["time"] = _start_times(rows, samples)
    for model, table in enumerate(tables):
        wide |= {f"{name}{model}": each for name, each in zip(own, table, strict=True)}
    return pa.record_batch(wide)


def sorted_by_sample(
    batches: Iterable[pa.RecordBatch], request: Request, progress: Progress
) -> Iterator[pa.RecordBatch]:
    """The rows of a log in which those of one sample may lie anywhere."""
    spool, done = Spool(), 0
    for rows in batches:
        spool.add(rows)
    for rows in spool.sorted_by([*_identity(request), "place"]):
        yield rows
        progress("Matching samples", (done := done + len(rows)) / spool.rows)


def whole_samples(
    batches: Iterable[pa.RecordBatch],
    request: Request,
    models: Collection[str],
    tally: Tally,
    *,
    by_time: bool,
) -> Iterator[pa.RecordBatch]:
    """Wide rows, from long ones that are sorted by sample, or are hoped to be so `by_time`."""
    rest, shared, conflicts = None, False, []

    def grouped(rows: pa.RecordBatch) -> tuple[pa.RecordBatch, Integers]:
        nonlocal shared
        rows, samples, remarks = _grouped(rows, request, models, tally)
        conflicts.extend(remarks)
        shared |= samples.max() + 1 < len(rows)
        return rows, samples

    def wide(rows: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """In parts, since each sample gets a cell for every model, however few its rows."""
        (rows, samples), most = grouped(rows), rows_at_a_time(len(models))
        for first in range(0, samples.max() + 1, most):
            part = (first <= samples) & (samples < first + most)
            yield _pivoted(rows if part.all() else rows.filter(part), samples[part] - first, models)

    for batch in batches:
        size, count = rows_at_a_time(1), len(models)
        for start in range(0, len(batch), size):
            rows = pa.concat_batches([*([rest] if rest else []), batch[start : start + size]])
            too_many = len(rows) > _MOST_PIECES * size + count
            if by_time and (too_many or not in_order(column(rows, "time"))):
                raise ScatteredError
            keys = rows.select(["time"] if by_time else _identity(request)).columns
            cut = np.all([as_mask(pc.equal(key, key[-1])) for key in keys], axis=0).argmax()
            rest = rows[cut:]  # the last time or sample may have more rows to come
            if cut:
                yield from wide(rows[:cut])
            else:  # one sample's endless repeats must not fill the memory
                rest, _ = grouped(rest)
    if rest is not None:
        yield from wide(rest)
    for remark in sorted(conflicts, key=lambda remark: remark.first):
        tally.add(remark)
    if rest is not None and len(models) > 1 and not shared:
        tally.note(
            Message(
                "no two models share a sample, so they compare fairly only if traffic was "
                "split at random; if the rows of one sample differ in time, pass "
                "{unique_ids=:True}"
            )
        )


class PendingSamples:
    """The rows of a growing long log, until each sample is whole or overdue."""

    def __init__(self, request: Request, models: Collection[str], tally: Tally) -> None:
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
        held = new[:0] if self.rows is None else self.rows
        for name, unknown in (("truth", np.nan), ("unit", 0.0)):  # which earlier rows may lack
            if name in new.schema.names and name not in held.schema.names:
                held = held.append_column(name, pa.array(np.full(len(held), unknown)))
        rows = pa.concat_batches([held.select(new.schema.names), new])
        rows, samples, conflicts = _grouped(rows, self._request, self._models, self._tally)
        for remark in conflicts:
            self._tally.add(remark)
        ready = np.logical_and.accumulate(self._ready(rows, samples, silent))[samples]
        self.rows = rows.filter(~ready)
        return _pivoted(rows.filter(ready), samples[ready], self._models)

    def _have_passed(self, times: np.ndarray) -> np.ndarray:
        *earlier, last = self.recent
        return np.asarray((times < last) & (times <= max(earlier[-1:], default=last)))

    def release(self) -> pa.RecordBatch | None:
        """Whatever is left, complete or not."""
        rows, self.rows = self.rows, None
        if not rows:
            return None
        return _pivoted(
            rows, numbered(*rows.select(_identity(self._request)).columns), self._models
        )

    def _ready(self, rows: pa.RecordBatch, samples: Integers, silent: int) -> np.ndarray:
        request = self._request
        complete = np.bincount(samples) >= len(self._models) - silent
        if silent or not request.models:  # a model may yet join or return
            complete &= not self._by_time
            complete[-1] = False
        most = _MOST_WAITING if request.time else _MOST_WAITING_UNTIMED
        overdue = np.arange(len(complete)) < len(complete) - most
        if request.time is not None:
            earliest, latest = self.recent[-1], max(self.recent)
            if not self._by_time:
                earliest, latest = min(self.recent[-2:]) - _STRAGGLING, latest + _STRAGGLING
            times = _start_times(rows, samples)
            overdue |= (times < earliest) | (times > latest)
        return np.asarray(complete | overdue)
