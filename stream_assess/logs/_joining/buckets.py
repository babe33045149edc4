"""Rows that are dealt into buckets on disk, so that each bucket can be read alone."""

import collections
from typing import IO

import numpy as np

from ..._kernels.layout import Integers

_MOST_WAITING = 2**18  # rows


class Buckets:
    """A row is some whole numbers. Those of one bucket stay in their order."""

    def __init__(self, file: IO[bytes], width: int) -> None:
        self._file, self._width = file, width
        self._waiting: list[tuple[Integers, Integers]] = []
        self._pieces: dict[int, list[tuple[int, int]]] = collections.defaultdict(list)

    def add(self, buckets: Integers, rows: Integers) -> None:
        self._waiting.append((buckets, rows))
        if sum(len(each) for each, _ in self._waiting) >= _MOST_WAITING:
            self._write()

    def _write(self) -> None:
        buckets, rows = map(np.concatenate, zip(*self._waiting, strict=True))
        self._waiting.clear()
        # numpy sorts small types by radix.
        order = buckets.astype(np.min_scalar_type(buckets.max(initial=0))).argsort(kind="stable")
        start = self._file.seek(0, 2)
        self._file.write(rows.take(order, axis=0).data)
        for bucket, count in enumerate(np.bincount(buckets).tolist()):
            if count:
                self._pieces[bucket].append((start, count))
                start += 8 * self._width * count

    def read(self, bucket: int) -> Integers:
        if self._waiting:
            self._write()
        pieces, done = self._pieces[bucket], 0
        rows = np.empty((sum(count for _, count in pieces), self._width), np.int64)
        for start, count in pieces:
            self._file.seek(start)
            self._file.readinto(rows[done : (done := done + count)])  # type: ignore[attr-defined]
        return rows
