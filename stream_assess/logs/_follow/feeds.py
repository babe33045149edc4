"""Bytes that keep coming from a pipe, or from a file that grows, rotates and is truncated."""

import contextlib
import hashlib
import itertools
import math
import os
import queue
import stat
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, TypeAlias

from ..._kernels.layout import NO_TIME
from ..._values.names import printable
from .._formats.sources import READ_ERRORS, is_plain_text, uncompressed
from .._formats.text_files import Dialect
from .rotations import HEAD_BYTES, Passed, Rotations, Seen, files_beside

_WITNESS = 4096  # bytes, at each end of what has been read
_QUIET = 1.0  # seconds without a write, after which a rotated file is taken to be complete
_UNPACKED_AT_A_TIME = 2**16  # bytes
_LETS_GO = os.name == "nt"  # where a file that is open cannot be renamed or deleted

# A file was read to its end and kept as a rotated file, or read and not kept, or went unread.
Ending: TypeAlias = Literal["rotated", "replaced", "lost"]

_READ_BYTES = 2**16


class Position(NamedTuple):
    """How far a file has been read, and how to know it again under any name."""

    offset: int = 0
    inode: int = 0
    digest: str = ""


class Trail(NamedTuple):
    """Where to go on in a log and its rotated files."""

    position: Position = Position()
    passed: tuple[Passed, ...] | None = None  # if not known, those last written by `history_until`
    trusting: bool = False
    history_until: float = math.inf


@dataclass
class Place:
    """How far a log has been read."""

    trail: Trail = field(default_factory=Trail)
    row: int = 0  # lines read in this file
    files: int = 0  # read before it
    dialect: Dialect | None = None
    newest: int = NO_TIME
    seen: Seen = field(default_factory=Seen)
    ending: Ending | None = None  # of the last file, until this one has been compared with it
    repeats: int = 0  # rows still to come that were read before the file was rewritten
    bookmarks: dict[str, Any] = field(default_factory=dict)  # the owner's


def _read_at(file: IO[bytes], offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def _ends(file: IO[bytes], offset: int) -> tuple[bytes, bytes]:
    """The first and last bytes before `offset`."""
    size = min(offset, _WITNESS)
    return _read_at(file, 0, size), _read_at(file, offset - size, size)


def _digest(ends: tuple[bytes, bytes]) -> str:
    return hashlib.sha256(b"".join(ends)).hexdigest()


def digest_before(file: IO[bytes], offset: int) -> str:
    """What tells whether a file still begins with the same `offset` bytes."""
    return _digest(_ends(file, offset))


class FileFeed:
    """Follows a path. Files are known by their contents too, since inodes are used again."""

    def __init__(self, path: Path, place: Place, note: Callable[[str], None]) -> None:
        self._path, self._place, self._note, trail = path.absolute(), place, note, place.trail
        self.position = trail.position
        self._rotations = Rotations(self._path, trail.passed or (), trail.trusting, note)
        self._file: IO[bytes] | None = None
        self._source: os.stat_result | None = None  # of the file, or of what it was unpacked from
        self._ends = b"", b""
        if trail.passed is None:
            self._pass_over_history(trail.history_until)

    @property
    def trail(self) -> Trail:
        return Trail(self.position, tuple(self._rotations.passed), self._rotations.trusting)

    def _pass_over_history(self, until: float) -> None:
        files = self._rotations.files()
        history = list(
            itertools.takewhile(
                lambda file: not (self.position.offset and self._try(file.path)),
                (file for file in files if file.status.st_mtime <= until),
            )
        )
        self.close()
        self._rotations.pass_over(history)
        if until == math.inf and (own := [file for file in history if not file.doubtful]):
            self._note(
                f"{printable(own[-1].path.name)} and any older files were rotated before this "
                "began, and are not read; `stream-assess report` reads them"
            )

    def _holds_what_was_read(self, file: IO[bytes]) -> bool:
        offset, _, digest = self.position
        return offset == 0 or digest_before(file, offset) == digest

    def _try(self, path: Path, expected: os.stat_result | None = None) -> bool:
        """Go on in this file if it begins with what has been read."""
        with contextlib.ExitStack() as stack:
            try:
                file: IO[bytes] = stack.enter_context(path.open("rb", buffering=0))
            except (FileNotFoundError, PermissionError):
                if path == self._path and path.exists():
                    raise
                return False
            source = os.fstat(file.fileno())
            if expected and not os.path.samestat(source, expected):  # it has just been renamed
                return False
            if path != self._path and not is_plain_text(file.read(8)):
                file.close()
                file = stack.enter_context(tempfile.TemporaryFile())
                self._unpack(path, file)
            if not self._holds_what_was_read(file):
                return False
            stack.pop_all()
        self.close()
        self._file, self._source, self._ends = file, source, _ends(file, self.position.offset)
        self.position = self.position._replace(inode=source.st_ino)
        return True

    def _unpack(self, path: Path, copy: IO[bytes]) -> None:
        with uncompressed(path) as (stream, _):
            while True:
                try:
                    raw = stream.read(_UNPACKED_AT_A_TIME)
                except READ_ERRORS:
                    self._note(f"{printable(path.name)} is damaged, so its last rows are lost")
                    raw = b""
                if not raw:
                    return
                copy.write(raw)

    def _candidates(self) -> Iterator[tuple[Path, os.stat_result | None]]:
        """Where what was being read may be: renamed, in place, or copied before a truncation."""
        yield from self._renamed()
        yield from ((file.path, file.status) for file in self._rotations.unread())
        yield self._path, None
        yield from sorted(self._rotations.others(), key=lambda other: -other[1].st_size)

    def _renamed(self) -> Iterator[tuple[Path, os.stat_result]]:
        if not self._is_live(inode := self.position.inode):
            for path, status in files_beside(self._path):
                if status.st_ino == inode and stat.S_ISREG(status.st_mode):
                    yield path, status

    def _find_again(self) -> None:
        # A second look finds a file that was renamed during the first.
        for _ in range(2):
            if any(itertools.starmap(self._try, self._candidates())):
                return
        self._begin_afresh("lost")

    def _choose(self) -> None:
        """With nothing of a file read, there is no telling it from the next: take the oldest."""
        inode, rotations = self.position.inode, self._rotations
        if unread := rotations.unread():
            oldest = unread[0]
            if oldest.status.st_ino == inode and self._file:
                return
            self.close()
            if self._try(oldest.path, oldest.status) and inode:
                vanished = self._is_gone(inode) and not oldest.packed
                if vanished or rotations.all_gone():
                    self._place.ending = "lost"
        elif self._file is None:
            renamed = (other for other in rotations.others() if other[1].st_ino == inode)
            if any(itertools.starmap(self._try, renamed)):
                return
            if self._try(self._path) and inode and self._is_gone(inode):
                self._place.ending = "lost"

    def _is_live(self, inode: int) -> bool:
        with contextlib.suppress(OSError):
            return self._path.stat().st_ino == inode
        return False

    def _is_gone(self, inode: int) -> bool:
        neighbours = (status.st_ino for _, status in self._rotations.neighbours())
        return not self._is_live(inode) and inode not in neighbours

    def _begin_afresh(self, ending: Ending) -> None:
        self.close()
        self.position, self._ends, place = Position(), (b"", b""), self._place
        place.row, place.files, place.repeats = 0, place.files + 1, 0
        place.ending = "lost" if place.ending == "lost" else ending

    def peek(self, size: int) -> tuple[bytes, bool]:
        """The next bytes, and whether they are the last of their file."""
        if self._file is None and self.position.offset:
            self._find_again()
        if self._file is None:
            self._choose()
        if (file := self._file) is None:
            return b"", False
        superseded = self._is_superseded(file)
        raw = _read_at(file, self.position.offset, size)
        # These are checked last, so that no truncation slips by.
        if self.position.offset == 0:
            self._choose()
        elif not self._holds_what_was_read(file):
            self.close()
        return (raw, superseded and len(raw) < size) if self._file is file else self.peek(size)

    def rewound(self) -> IO[bytes]:
        """The file that was last peeked at, from its start."""
        assert self._file is not None
        self._file.seek(0)
        return self._file

    def _is_superseded(self, file: IO[bytes]) -> bool:
        """Whether the writer has moved on. Until it has, it may add to a renamed file."""
        mine, begun = os.fstat(file.fileno()), False
        if self._is_unpacked():
            return True
        with contextlib.suppress(FileNotFoundError):
            if os.path.samestat(current := self._path.stat(), mine):
                return False
            begun = current.st_size > 0
        return abs(time.time() - mine.st_mtime) > _QUIET and (
            begun or any(not os.path.samestat(f.status, mine) for f in self._rotations.unread())
        )

    def _is_unpacked(self) -> bool:
        if self._file is None or self._source is None:
            return False
        return not os.path.samestat(os.fstat(self._file.fileno()), self._source)

    def consume(self, raw: bytes) -> None:
        """Move past these bytes, with which the last `peek` began."""
        head, tail = self._ends
        self._ends = (head + raw[:_WITNESS])[:_WITNESS], (tail + raw[-_WITNESS:])[-_WITNESS:]
        offset, inode, _ = self.position
        self.position = Position(offset + len(raw), inode, _digest(self._ends))

    def next_file(self) -> bool:
        """Go on from a file that has ended, if there can be another."""
        assert self._file is not None
        assert self._source is not None
        source, size = self._source, self.position.offset
        deleted = os.fstat(self._file.fileno()).st_nlink == 0 and not self._is_unpacked()
        head = self.rewound().read(min(size, HEAD_BYTES))
        # A log that is saved by replacing it, as rsync and editors do, is still the same log.
        if deleted and size:
            following = [file.path for file in self._rotations.unread()]
            if self._try([*following, self._path][0]):
                return True
        kept = any(os.path.samestat(file.status, source) for file in self._rotations.files())
        if not kept:
            self._rotations.look_for_namesakes(source)
        self._rotations.finish(head, size, source)
        self._begin_afresh("rotated" if kept else "replaced")
        return True

    def rest(self) -> None:
        """There is nothing to read for now."""
        if _LETS_GO:
            self.close()

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None


class PipeFeed:
    """Reads on a thread of its own, so that waiting for input holds nothing else up."""

    def __init__(self, open_descriptor: Callable[[], int]) -> None:
        self.position, self.trail = Position(), Trail()
        self._arrivals: queue.Queue[bytes | OSError] = queue.Queue(64)
        self._buffer, self._ended = bytearray(), False
        self._stopping = threading.Event()
        threading.Thread(target=self._pump, args=[open_descriptor], daemon=True).start()

    def _pump(self, open_descriptor: Callable[[], int]) -> None:
        try:
            descriptor, raw = open_descriptor(), b"?"
            while raw and not self._stopping.is_set():
                self._arrivals.put(raw := os.read(descriptor, _READ_BYTES))
        except OSError as error:
            self._arrivals.put(error)

    def peek(self, size: int) -> tuple[bytes, bool]:
        while len(self._buffer) < size and not self._arrivals.empty():
            if isinstance(raw := self._arrivals.get(), OSError):
                raise raw
            self._buffer += raw
            self._ended = not raw
        return bytes(self._buffer[:size]), self._ended and len(self._buffer) <= size

    def consume(self, raw: bytes) -> None:
        del self._buffer[: len(raw)]
        self.position = Position(self.position.offset + len(raw))

    def next_file(self) -> bool:
        return False

    def rest(self) -> None:
        """Nobody rotates a pipe, so there is nothing to let go of."""

    def close(self) -> None:
        """Take no more from the pipe. What was taken can still be peeked at."""
        self._stopping.set()
