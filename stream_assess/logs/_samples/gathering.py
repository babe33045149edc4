"""A finished long log as samples, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

from .._cells.labels import Codebook
from .._request import Request
from .._tally import Tally
from .long_rows import by_sample, identities, in_order, pivoted, sample_starts, without_conflicts
from .scored import Samples, column, rows_at_a_time
from .sorting import Sorter
from .spool import Spool

_MOST_PIECES = 4  # times `rows_at_a_time` may wait for the end of one time
_IDENTITY = ("identity", "check")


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
            if not in_order(keys) or len(rows) > _MOST_PIECES * size + count:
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
