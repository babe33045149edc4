"""Knowing what has been read, once a log has been rotated or written anew.

Rotated files are known by their contents, since rotation changes names, compression changes inodes
and times, and a deleted file's inode goes to the next new one.

In a log that was written anew, as loggers do to add a column, bytes cannot tell, since columns,
quotes and the spelling of numbers may all have changed. Cells are compared instead, as numbers.
"""

import collections
import contextlib
import hashlib
import itertools
import math
import os
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from ..._kernels.layout import Floats
from ..._values.names import printable
from .._blocks import Cells, Choose
from .._cells.numbers import factorised
from .._formats.sources import READ_ERRORS, is_plain_text, uncompressed

HEAD_BYTES = 2**20  # by which a file is known
_REMEMBERED = 1000  # files, beyond those still in the folder
_STAMP = r"(?P<mark>[-._])(?P<stamp>\d[-\d_.T: ]*?)(?:Z|\+\d\d:?\d\d)?"
_PACKED = r"(?P<packed>\.(?:gz|bz2|xz|zst|zstd|lz4|lzma|zip|Z|br|7z|lzo|tar\.\w+))?"
_DOUBT = "may be a rotated file or another log, and was not read"
_GREW = "grew after the log had moved on; its last rows were not read"

_KEPT = 32  # rows, at each end
_ROUNDING = 1e-13  # pandas reads a number, and writes its neighbour

_Row: TypeAlias = dict[str, float]  # its cells that are in use and not empty


class RotatedFile(NamedTuple):
    path: Path
    status: os.stat_result
    numbers: tuple[int, ...]  # in its name
    packed: bool
    doubtful: bool  # log_2.csv may as well be another program's log


class Passed(NamedTuple):
    """A file that was read to its end, or was rotated before the log was first followed."""

    size: int
    digest: str


def _passed(head: bytes, size: int) -> Passed:
    return Passed(max(size, len(head)), hashlib.sha256(head).hexdigest()[:24])


def _head(path: Path) -> bytes | None:
    """The first bytes, uncompressed; None if they cannot be had."""
    with contextlib.suppress(*READ_ERRORS), uncompressed(path) as (stream, file):
        if stream is not file or not re.fullmatch(_PACKED, path.suffix or "."):
            return stream.read(HEAD_BYTES)
    return None


def files_beside(log: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Whatever can be seen in the folder that really holds a log."""
    with contextlib.suppress(OSError):
        for path in log.resolve().parent.iterdir():
            with contextlib.suppress(OSError):
                yield path, path.stat()


def _shape(path: Path) -> str:
    return re.sub(r"\d+|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", "0", path.name.lower())


def _oldest_first(files: Sequence[RotatedFile]) -> list[RotatedFile]:
    """By name where the names can tell, since compressing a file may renew its time."""
    by_name = sorted(files, key=lambda file: file.numbers)
    if all(file.numbers[0] >= 1970 for file in files):  # dates
        return by_name
    if any(len(file.numbers) > 1 or file.numbers[0] >= 1970 for file in files):
        return sorted(files, key=lambda file: (file.status.st_mtime_ns, -file.numbers[0]))
    # Most programs give the oldest file the highest number, and some the lowest.
    rising = 0
    for packed in (False, True):
        times = [file.status.st_mtime_ns for file in by_name if file.packed == packed]
        rising += sum((a < b) - (a > b) for a, b in itertools.pairwise(times))
    return by_name if (rising or by_name[0].packed - by_name[-1].packed) > 0 else by_name[::-1]


class Rotations:
    def __init__(
        self, log: Path, passed: Sequence[Passed], trusting: bool, note: Callable[[str], None]
    ) -> None:
        self._log, self._note = log, note
        self.passed = list(passed)
        self.trusting = trusting  # whether the log has been seen to take a doubtful name
        self._known: dict[tuple[int, int, int], Passed | None] = {}

    def neighbours(self) -> Iterator[tuple[Path, os.stat_result]]:
        """Files whose names begin as the log's does, beside it or beside what it links to."""
        for log in dict.fromkeys([self._log, self._log.resolve()]):
            with contextlib.suppress(OSError):
                names = [name for name in os.listdir(log.parent) if name.startswith(log.stem)]  # noqa: PTH208
                for path in (log.with_name(name) for name in names if name != log.name):
                    with contextlib.suppress(OSError):
                        if path.is_file():
                            yield path.resolve(), path.stat()

    def files(self) -> list[RotatedFile]:
        """log.csv.1, log.csv-20240105.gz, log.2024-01-05.csv and the like, oldest first."""
        live, found = self._log.resolve(), {}
        stems = "|".join(re.escape(log.stem) for log in (self._log, live))
        suffix = re.escape(live.suffix)
        pattern = re.compile(f"(?:{stems})(?P<whole>{suffix})?{_STAMP}(?(whole)|{suffix}){_PACKED}")
        for path, status in self.neighbours():
            if path != live and (name := pattern.fullmatch(path.name)):
                numbers = tuple(map(int, re.findall(r"\d+", name["stamp"])))
                plain = name["whole"] is not None or name["mark"] == "." or len(name["stamp"]) >= 8
                found[path] = RotatedFile(path, status, numbers, bool(name["packed"]), not plain)
        # While a file is being compressed it is there twice.
        whole = [f for f in found.values() if not (f.packed and f.path.with_suffix("") in found)]
        return _oldest_first(whole)

    def others(self) -> list[tuple[Path, os.stat_result]]:
        """Neighbours that are not plainly rotated files, such as log.csv.old."""
        rotated = {file.path for file in self.files() if not file.doubtful}
        return [(path, status) for path, status in self.neighbours() if path not in rotated]

    def _identity(self, file: RotatedFile) -> Passed | None:
        key = file.status.st_ino, file.status.st_size, file.status.st_ctime_ns
        if self._known.get(key) is None:
            head = _head(file.path)
            size = 0 if file.packed else file.status.st_size
            self._known[key] = None if head is None else _passed(head, size)
            if len(self._known) > len(self.passed) + _REMEMBERED:
                del self._known[next(iter(self._known))]
        return self._known.get(key)

    def pass_over(self, files: Sequence[RotatedFile]) -> None:
        self.passed += filter(None, map(self._identity, files))

    def _not_passed(self) -> Iterator[RotatedFile]:
        left = collections.Counter(passed.digest for passed in self.passed)
        sizes = {passed.digest: passed.size for passed in self.passed}
        for file in self.files():
            if (known := self._identity(file)) and left[known.digest]:
                left[known.digest] -= 1
                if known.size > sizes[known.digest] >= HEAD_BYTES:
                    self._say(file, _GREW)
            else:
                yield file

    def unread(self) -> list[RotatedFile]:
        """The files still to be read, oldest first. One that cannot be gets a note."""
        found = []
        for file in self._not_passed():
            head = _head(file.path)
            if file.doubtful and not self.trusting:
                self._say(file, _DOUBT)
            elif head is None or not is_plain_text(head):
                if file.path.exists():
                    self._say(file, "cannot be opened or uncompressed, so its rows were not read")
            elif (_head(self._log) or b"").startswith(head):  # as just before a truncation
                self._say_copy(file, head)
            elif self._has_grown(head):
                self._say(file, _GREW)
            else:
                found.append(file)
        return found

    def _has_grown(self, head: bytes) -> bool:
        present = set(map(self._identity, self.files()))
        return any(
            head.count(b"\n", 0, old.size) > 1 and _passed(head[: old.size], 0) == old
            for old in self.passed
            if old.size < len(head) and old not in present
        )

    def finish(self, head: bytes, size: int, status: os.stat_result) -> None:
        """Remember a file that has been read to its end, and any earlier copies of it."""
        for file in list(self._not_passed()):
            if os.path.samestat(file.status, status):
                break
            if (own := _head(file.path)) is not None and head.startswith(own):
                self.pass_over([file])
                if len(own) < len(head):
                    self._say_copy(file, own)
        files = self.files()
        for index, file in enumerate(files):
            if os.path.samestat(file.status, status):
                self.trusting |= file.doubtful
                self._look_for_gap(file, files[index + 1 :])
        self.passed = [*self.passed[-len(files) - _REMEMBERED :], _passed(head, size)]

    def _look_for_gap(self, file: RotatedFile, later: Sequence[RotatedFile]) -> None:
        if later and len(file.numbers) == 1 and file.numbers[0] < 1970:
            gap = abs(later[0].numbers[0] - file.numbers[0])
            if gap > 1:
                self._say(file, f"is followed by {later[0].path.name}; rows in between are lost")

    def look_for_namesakes(self, status: os.stat_result) -> None:
        """After a file with a name of no known scheme, tell of later ones that are named alike."""
        live, beside = self._log.resolve(), dict(files_beside(self._log))
        shapes = {_shape(path) for path, own in beside.items() if os.path.samestat(own, status)}
        for path, other in sorted(beside.items()):
            later = other.st_mtime_ns >= status.st_mtime_ns and not os.path.samestat(other, status)
            if later and path != live and _shape(path) in shapes:
                self._note(f"{printable(path.name)} {_DOUBT}")

    def all_gone(self) -> bool:
        """Whether the last file passed has been deleted, and so perhaps later ones too."""
        present = {known.digest for known in map(self._identity, self.files()) if known}
        return bool(self.passed) and self.passed[-1].digest not in present

    def _say_copy(self, file: RotatedFile, head: bytes) -> None:
        if head.count(b"\n") > 1:
            self._say(file, "begins as another file of the log does, and was taken for a copy")

    def _say(self, file: RotatedFile, what: str) -> None:
        self._note(printable(f"{file.path.name} {what}"))


def _as_number(text: str) -> float:
    text = text.strip().lower()
    try:
        return float(text)
    except ValueError:
        return math.nan if text in ("", "na", "n/a", "null", "none") else zlib.crc32(text.encode())


def _as_numbers(column: pa.Array) -> Floats:
    if pa.types.is_floating(column.type):
        return np.asarray(column.to_numpy(zero_copy_only=False), float)
    texts, codes = factorised(column)
    return np.array([_as_number(text) for text in texts], float)[codes]


def _rows(cells: Cells, start: int, stop: int) -> list[_Row]:
    columns = {cells.names[p]: _as_numbers(c[start:stop]) for p, c in cells.columns.items()}
    return [
        {name: float(column[row]) for name, column in columns.items() if math.isfinite(column[row])}
        for row in range(stop - start)
    ]


class Seen(NamedTuple):
    """What has been read of one file."""

    rows: int = 0
    names: Sequence[str] = ()
    first: Sequence[_Row] = ()
    last: Sequence[_Row] = ()

    def extended(self, cells: Cells) -> "Seen":
        if not (size := len(cells.rows)):
            return self
        wanted = min(size, _KEPT - self.rows)
        first = [*self.first, *_rows(cells, 0, wanted)] if wanted > 0 else self.first
        last = [*self.last, *_rows(cells, max(size - _KEPT, 0), size)][-_KEPT:]
        return Seen(self.rows + size, list(cells.names), first, last)


class Overlap(NamedTuple):
    rows: int  # at the top of the new file
    exact: bool = True


def without_first(cells: Cells, rows: int) -> Cells:
    if not rows:
        return cells
    return cells._replace(
        columns={position: column[rows:] for position, column in cells.columns.items()},
        rows=cells.rows[rows:],
        remarks=[remark for remark in cells.remarks if remark.first > cells.rows[rows - 1]],
    )


def _table(rows: Sequence[_Row], names: Sequence[str]) -> Floats:
    return np.array([[row.get(name, np.nan) for name in names] for row in rows])


def _agree(new: Floats, old: Floats) -> np.ndarray:
    """For each row. A cell that was empty may have been filled since."""
    return np.asarray((np.isclose(new, old, _ROUNDING, 0) | np.isnan(old)).all(axis=-1))


def find_overlap(
    seen: Seen, blocks: Callable[[Choose], Iterator[Cells]], *, rotated: bool, final: bool
) -> Overlap | None:
    """How many rows of a new file were read in the old one; None if it is too short to tell."""
    names = sorted({name for row in (*seen.first, *seen.last) for name in row})
    if not names:
        return Overlap(0)
    first, last = _table(seen.first, names), _table(seen.last, names)
    kinds = len({row.tobytes() for row in last})
    # Rows that differ from each other, as timed ones do, will not come again by chance.
    telling = kinds > 0.9 * len(last) and bool(seen.last[-1])
    done, begins_alike, reshaped = 0, True, False
    table = np.zeros((0, len(names)))
    for cells in blocks(lambda found: {p: False for p, n in enumerate(found) if n in names}):
        if not (size := len(cells.rows)):
            continue
        columns = {cells.names[p]: _as_numbers(column) for p, column in cells.columns.items()}
        if done == 0:
            reshaped = cells.whole_header and list(cells.names) != list(seen.names)
            if not reshaped and (rotated or kinds == 1 < len(last)):
                return Overlap(0)
            if cells.whole_header and 2 * len(columns) > len(names):  # a few may have been dropped
                dropped = [name not in columns for name in names]
                first[:, dropped] = last[:, dropped] = np.nan
        new = np.column_stack([columns.get(name, np.full(size, np.nan)) for name in names])
        top = first[done : done + size]
        begins_alike &= bool(_agree(new[: len(top)], top).all())
        table, done = np.concatenate([table[-_KEPT:], new]), done + size
        ends = _ends_of(last, table) + done - len(table)
        ends = ends[ends > done - size]
        if begins_alike and seen.rows in ends:
            return Overlap(seen.rows)
        # Old rows may have been dropped from the top, or ragged ones made whole.
        if telling and len(ends) and ends[0] <= seen.rows + _KEPT and len(last) > 2:
            return Overlap(int(ends[0]))
        if done >= seen.rows:
            alike = begins_alike and (telling or reshaped) and seen.rows > _KEPT
            return Overlap(seen.rows if alike else 0, exact=False)
        if not (begins_alike or telling):
            break
    if begins_alike and not final:
        return None
    return Overlap(done if begins_alike and (telling or reshaped) else 0, exact=False)


def _ends_of(last: Floats, table: Floats) -> np.ndarray:
    """The rows of `table` with which the `last` rows end, as many of them as fit. From 1."""
    ends = np.arange(1, len(table) + 1)
    for back, row in enumerate(last[::-1], 1):
        ends = ends[(ends < back) | _agree(table[np.maximum(ends - back, 0)], row)]
    return ends
