"""Samples put by until the log has been read, and then handed back in order of time.

This is an external merge sort. Unlike a sort in DuckDB it needs no second copy of the rows, and
costs next to nothing where they are in order already.
"""

import functools
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from ..._kernels.layout import NO_TIME, Integers
from .gathering import Samples

_IN_MEMORY = 2**24  # bytes; more go to a temporary file
_PAGE, _BATCH, _RUN = 2**11, 2**20, 2**22  # numbers of 8 bytes

Result = TypeVar("Result")


class _Run(NamedTuple):
    """Samples in order of time, stored as rows of 8-byte numbers that begin with the time."""

    offset: int
    rows: int
    width: int
    page_starts: Integers  # the time of every so many rows
    page_rows: int


class Spool:
    """Samples of one time come back in the order that they were added."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._runs: list[_Run] = []
        self._open: Integers = np.empty((0, 0), np.int64)
        self._spare, self._filled = self._open, 0
        self._await_write: Callable[[], None] = lambda: None
        self._weighted = self._segmented = self._labelled = False
        self.rows, self.newest = 0, NO_TIME

    def add(self, samples: Samples) -> None:
        losses, micros, weights, segments, places, labels = samples
        if len(micros) == 0:
            return
        self._weighted, self._segmented = weights is not None, segments is not None
        self._labelled = labels is not None
        others = [each for each in (micros, places, weights, labels, segments) if each is not None]
        table = self._claim(len(micros), len(others) + losses.shape[1])
        for index, column in enumerate(others):
            table[:, index] = column.view(np.int64)
        table[:, len(others) :] = losses.view(np.int64)
        self.rows, self.newest = self.rows + len(table), max(self.newest, int(micros.max()))

    def finish(self) -> None:
        """Call this after the last `add`."""
        self._end_run()
        self._await_write()
        self._open = self._spare = np.empty((0, 0), np.int64)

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
            self._await_write = _begun(self._write, self._open[: self._filled])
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

    def samples(self, models: int) -> Iterator[Samples]:
        """Batches with a column for each of `models`, some of which earlier rows may lack."""
        first_loss = 2 + self._weighted + self._labelled + self._segmented
        for table in _merged(self._stretches(first_loss + models)):
            yield Samples(
                table[:, first_loss:].view(np.float64),
                table[:, 0].copy(),
                table[:, 2].view(np.float64) if self._weighted else None,
                table[:, first_loss - 1] if self._segmented else None,
                table[:, 1],
                table[:, 2 + self._weighted].view(np.float64) if self._labelled else None,
            )

    def _stretches(self, width: int) -> Iterator[list[Integers]]:
        """Each run's rows, for one stretch of time after another.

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
                    # At the same time, an earlier run's rows come first.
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
        unscored = np.float64(np.nan).view(np.int64)
        return np.pad(table, ((0, 0), (0, width - run.width)), constant_values=unscored)


def _begun(work: Callable[[Integers], Result], table: Integers) -> Callable[[], Result]:
    """Start work on another thread. Returns a function that waits for its result."""
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(work, table).result
    except RuntimeError:  # pools take no work once the main thread has ended
        return functools.partial(work, table)
    finally:
        pool.shutdown(wait=False)


def _merged(stretches: Iterable[list[Integers]]) -> Iterator[Integers]:
    """Each stretch in order. The next is sorted while the caller works on this one."""
    merges = []
    for pieces in stretches:
        merges.append(_begun(_by_time, np.concatenate(pieces)))
        if len(merges) > 1:
            yield merges.pop(0)()
    yield from (last() for last in merges)


def _by_time(table: Integers) -> Integers:
    order = _order(table)
    return table if order is None else table.take(order, axis=0)


def _order(table: Integers) -> Integers | None:
    """A stable argsort by time, or None if the rows are in order already."""
    times = table[:, 0].copy()
    if (times[1:] >= times[:-1]).all():
        return None
    # numpy sorts values several times faster than it finds their order, so each row's number
    # rides in the low bits of its time.
    since = times - times.min()
    row_bits = len(times).bit_length()
    dropped = max(0, int(since.max()).bit_length() + row_bits - 63)
    order: Integers = np.sort(since >> dropped << row_bits | np.arange(len(times)))
    order &= 2**row_bits - 1
    # Only times that differ in the dropped bits alone are still out of order, so this is quick.
    return order[np.argsort(times[order], kind="stable")] if dropped else order
