"""Bringing together the rows of each sample of a long log."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..._kernels.layout import Integers
from .._cells.labels import Codebook
from .._request import Request
from .._tally import Remark, Tally, quoted
from .digests import digests
from .gathering import Samples, column, rows_at_a_time, with_losses
from .sorting import Sorter
from .spool import Spool

_MOST_PIECES = 4  # times `rows_at_a_time` may wait for the end of one time
_IDENTITY = ("identity", "check")
_SECOND_VALUE = (
    "a second value for one model and sample",
    ": the model {model} already has a value for this sample, at {at}. Name the columns that tell "
    "samples apart with --id-columns, or pick rows with --where",
)
_SECOND_TARGET = (
    "a second target for one sample",
    ": this sample has another target at {at}. Name the columns that tell samples apart with "
    "--id-columns",
)


def identities(rows: pa.RecordBatch, request: Request) -> list[Integers]:
    """One or two columns that are the same in a sample's rows. The first is fit to sort by."""
    if not (request.id_columns or request.by):
        return [column(rows, "time")]
    counts = {"time": not request.unique_ids, "segment": bool(request.by)}
    first, second = digests(rows["key"], *(column(rows, name) for name in counts if counts[name]))
    return [first >> 2, second]  # so that no difference between two overflows


def _changes(*columns: Integers) -> NDArray[np.bool_]:
    """Whether each row differs from the one before."""
    changes = np.ones(len(columns[0]), bool)
    changes[1:] = functools.reduce(np.logical_or, (each[1:] != each[:-1] for each in columns))
    return changes


def _in_order(numbers: Integers) -> bool:
    return bool((numbers[1:] >= numbers[:-1]).all())


def by_sample(rows: pa.RecordBatch, identity: Sequence[Integers]) -> pa.RecordBatch:
    """Each sample's rows together, with the place of the first as their `sample`, in its order."""
    starts = np.flatnonzero(_changes(*identity))  # of runs, which are often whole samples
    runs, places = [each[starts] for each in identity], column(rows, "place")[starts]
    if not (runs[0][1:] > runs[0][:-1]).all():
        order = np.lexsort(runs)
        firsts = _changes(*(each[order] for each in runs))
        places[order] = places[order[firsts]][firsts.cumsum() - 1]
    samples = places.repeat(np.diff(starts, append=len(rows)))
    rows = rows.append_column("sample", pa.array(samples))
    return rows if _in_order(samples) else rows.take(samples.argsort(kind="stable"))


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
        detail = detail.format(model=model, at=where(places[earlier[row]]))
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


def pivoted(rows: pa.RecordBatch, models: int) -> Samples:
    """The rows of whole samples."""
    starts, samples = _numbered(rows)
    losses = np.full((len(starts), models), np.nan)
    losses.ravel()[samples * models + column(rows, "model")] = column(rows, "loss")
    return with_losses(rows, losses, starts)._replace(micros=start_times(rows, starts))


class ScatteredError(Exception):
    """Rows are out of order of time, or too many share one, to be gathered as they come."""


def gathered_as_read(
    batches: Iterable[pa.RecordBatch], request: Request, models: Codebook, tally: Tally
) -> Iterator[Samples]:
    """The samples of a log that is in order of time, with no sort."""
    return _whole_samples((_identified(rows, request) for rows in batches), "time", models, tally)


def gathered_on_disk(
    batches: Iterable[pa.RecordBatch],
    request: Request,
    models: Codebook,
    tally: Tally,
    progress: Callable[[float], None],
) -> Iterator[Samples]:
    """The samples of a log whose rows may lie anywhere, in the order that they began."""
    rows = _sorted((_identified(rows, request) for rows in batches), progress)
    spool = Spool(by="places")
    for samples in _whole_samples(rows, _IDENTITY[0], models, tally):
        spool.add(samples)
    return spool.samples(len(models.labels))


def _identified(rows: pa.RecordBatch, request: Request) -> pa.RecordBatch:
    columns = dict(zip(_IDENTITY, identities(rows, request), strict=False))
    return pa.record_batch(columns | {n: rows[n] for n in rows.schema.names if n != "key"})


def _sorted(
    batches: Iterable[pa.RecordBatch], progress: Callable[[float], None]
) -> Iterator[pa.RecordBatch]:
    """By their first column."""
    sorter, schema, done = Sorter(), pa.schema([]), 0
    for rows in batches:
        schema = rows.schema
        sorter.add(*(column(rows, name) for name in schema.names))
    for table in sorter.tables(len(schema)):
        columns = zip(table.T, schema.types, strict=True)
        yield pa.record_batch([pa.array(bits).view(kind) for bits, kind in columns], schema)
        progress((done := done + len(table)) / sorter.rows)


def _whole_samples(
    batches: Iterable[pa.RecordBatch], order: str, models: Codebook, tally: Tally
) -> Iterator[Samples]:
    """From rows in the `order` of a column that is the same throughout a sample."""
    rest, shared, conflicts = None, False, []

    def grouped(rows: pa.RecordBatch) -> pa.RecordBatch:
        nonlocal shared
        rows = by_sample(rows, [column(rows, n) for n in _IDENTITY if n in rows.schema.names])
        rows, remarks = without_conflicts(rows, models, tally.where)
        conflicts.extend(remarks)
        shared = shared or len(sample_starts(rows)) < len(rows)
        return rows

    for batch in batches:
        size = rows_at_a_time(count := len(models.labels))
        for start in range(0, len(batch), size):
            rows = pa.concat_batches([*([rest] if rest else []), batch[start : start + size]])
            keys = column(rows, order)
            if not _in_order(keys) or len(rows) > _MOST_PIECES * size + count:
                raise ScatteredError
            cut = keys.searchsorted(keys[-1])  # the last may have more rows to come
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
            "no two models share a sample, so they compare fairly only if traffic was split "
            "at random; if the rows of one sample differ in time, pass --unique-ids"
        )
