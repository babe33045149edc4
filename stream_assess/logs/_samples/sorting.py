"""An external merge sort, for rows of 8-byte numbers.

Unlike a sort in DuckDB it needs no second copy of the rows, and costs next to nothing where they
are in order already.
"""

import functools
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..._kernels.layout import Integers
from .._threads import begun

_IN_MEMORY = 2**24  # bytes; more go to a temporary file
_PAGE, _BATCH, _RUN = 2**11, 2**20, 2**22  # numbers of 8 bytes

_Result = TypeVar("_Result")


class _Run(NamedTuple):
    """Rows in order of their keys."""

    offset: int
    rows: int
    width: int
    page_starts: Integers  # the key of every so many rows
    page_rows: int


class Sorter:
    """A row's first number is its key. Rows of one key come back in the order that they came."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._runs: list[_Run] = []
        self._open: Integers = np.empty((0, 0), np.int64)
        self._spare, self._filled = self._open, 0
        self._await_write: Callable[[], None] = lambda: None
        self.rows = 0

    def add(self, *columns: NDArray[Any]) -> None:
        """Each is one column, or a table of several."""
        if rows := len(columns[0]):
            parts = [column.view(np.int64).reshape(rows, -1) for column in columns]
            width = sum(part.shape[1] for part in parts)
            np.concatenate(parts, axis=1, out=self._claim(rows, width))
            self.rows += rows

    def _claim(self, rows: int, width: int) -> Integers:
        """The next rows of the open run. Runs are long, so that merging takes few seeks."""
        if width != self._open.shape[1] or self._filled + rows > len(self._open):
            self._end_run()
        if width != self._open.shape[1] or rows > len(self._open):
            self._open = np.empty((max(rows, _RUN // width), width), np.int64)
        self._filled += rows
        return self._open[self._filled - rows : self._filled]

    def _end_run(self) -> None:
        if self._filled:
            self._await_write()
            self._await_write = _aside(self._write, self._open[: self._filled])
            self._open, self._spare, self._filled = self._spare, self._open, 0

    def _write(self, table: Integers) -> None:
        (rows, width), order = table.shape, _order(table)
        page_rows = max(1, _PAGE // width)
        starts = table[::page_rows, 0].copy() if order is None else table[order[::page_rows], 0]
        self._runs.append(_Run(self._file.tell(), rows, width, starts, page_rows))
        if order is None:
            self._file.write(table.data)
            return
        for part in np.array_split(order, 64):  # each stays in the processor's cache
            self._file.write(table.take(part, axis=0).ravel().data)

    def tables(self, width: int) -> Iterator[Integers]:
        """After the last `add`, all rows in order. Narrower ones end in the bits of NaN."""
        self._end_run()
        self._await_write()
        self._open = self._spare = np.empty((0, 0), np.int64)
        return _merged(self._stretches(width) if self.rows else ())

    def _stretches(self, width: int) -> Iterator[list[Integers]]:
        """Each run's rows, for one stretch of keys after another.

        Pages are opened in order of their first rows; rows before the next unopened one are due.
        """
        runs = self._runs
        starts = np.concatenate([run.page_starts for run in runs])
        owners = np.repeat(np.arange(len(runs)), [len(run.page_starts) for run in runs])
        order = np.argsort(starts, kind="stable")
        sizes, page_rows = np.array([(run.rows, run.page_rows) for run in runs]).T
        opened, done = np.zeros((2, len(runs)), np.int64)
        step = max(1, _BATCH // (width * int(page_rows.max())))
        for first in range(0, len(order), step):
            pages = np.bincount(owners[order[first : first + step]], minlength=len(runs))
            opened = np.minimum(opened + pages * page_rows, sizes)
            pieces = []
            for index in np.flatnonzero(done < opened):
                piece = self._read(runs[index], int(done[index]), int(opened[index]), width)
                for unopened in order[first + step : first + step + 1]:
                    # Within one key, an earlier run's rows come first.
                    due = starts[unopened] + (index <= owners[unopened])
                    piece = piece[: np.searchsorted(piece[:, 0], due)]
                done[index] += len(piece)
                pieces.append(piece)
            if any(map(len, pieces)):
                yield pieces

    def _read(self, run: _Run, start: int, stop: int, width: int) -> Integers:
        self._file.seek(run.offset + 8 * run.width * start)
        raw = self._file.read(8 * run.width * (stop - start))
        table = np.frombuffer(raw, np.int64).reshape(-1, run.width)
        if run.width == width:
            return table
        nan = np.float64(np.nan).view(np.int64)
        return np.pad(table, ((0, 0), (0, width - run.width)), constant_values=nan)


def _aside(work: Callable[[Integers], _Result], table: Integers) -> Callable[[], _Result]:
    """On a thread that ends with the work, since nobody closes a sorter."""
    pool = ThreadPoolExecutor(1)
    result = begun(pool, functools.partial(work, table))
    pool.shutdown(wait=False)
    return result


def _merged(stretches: Iterable[list[Integers]]) -> Iterator[Integers]:
    """Each stretch in order. The next is sorted while the caller works on this one."""
    merges = []
    for pieces in stretches:
        merges.append(_aside(_by_key, np.concatenate(pieces)))
        if len(merges) > 1:
            yield merges.pop(0)()
    yield from (last() for last in merges)


def _by_key(table: Integers) -> Integers:
    order = _order(table)
    return table if order is None else table.take(order, axis=0)


def _order(table: Integers) -> Integers | None:
    """A stable argsort by key, or None if the rows are in order already."""
    keys = table[:, 0].copy()
    if (keys[1:] >= keys[:-1]).all():
        return None
    # numpy sorts values several times faster than it finds their order, so each row's number
    # rides in the low bits of its key.
    since = keys - keys.min()
    row_bits = len(keys).bit_length()
    dropped = max(0, int(since.max()).bit_length() + row_bits - 63)
    order: Integers = np.sort(since >> dropped << row_bits | np.arange(len(keys)))
    order &= 2**row_bits - 1
    # Only keys that differ in the dropped bits alone are still out of order, so this is quick.
    return order[np.argsort(keys[order], kind="stable")] if dropped else order
