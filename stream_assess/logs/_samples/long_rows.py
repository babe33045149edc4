"""Bringing together the rows of each sample of a long log."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..._kernels.layout import Integers
from .._cells.labels import Codebook
from .._request import Request
from .._tally import Remark, quoted
from .digests import digests
from .scored import Samples, column, with_losses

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


def in_order(numbers: Integers) -> bool:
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
