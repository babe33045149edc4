"""Bytes that keep coming: from a file that grows, rotates and is truncated, or from a pipe."""

import contextlib
import hashlib
import os
import queue
import re
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple, TypeAlias

from ..._values.words import printable

_WITNESS = 4096  # bytes, at each end of what has been read
_QUIET = 1.0  # seconds without a write, after which a rotated file is taken to be complete
_PIPE_READ = 2**16


class Position(NamedTuple):
    """How far a file has been read, and how to know it again under any name."""

    offset: int = 0
    inode: int = 0
    digest: str = ""


def _read_at(file: IO[bytes], offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def _ends(file: IO[bytes], offset: int) -> tuple[bytes, bytes]:
    """The first and last bytes before `offset`."""
    size = min(offset, _WITNESS)
    return _read_at(file, 0, size), _read_at(file, offset - size, size)


def _digest(ends: tuple[bytes, bytes]) -> str:
    return hashlib.sha256(b"".join(ends)).hexdigest()


class FileFeed:
    """Follows a path. Files are known by their contents too, since inodes are used again."""

    def __init__(self, path: Path, position: Position, note: Callable[[str], None]) -> None:
        self._path, self._note = path.absolute(), note
        self.position = position
        self.files = 0  # how many times it has begun afresh
        self._file: IO[bytes] | None = None
        self._ends = b"", b""
        if position.offset:
            self._find_again()

    def _holds_what_was_read(self, file: IO[bytes]) -> bool:
        offset, _, digest = self.position
        return offset == 0 or _digest(_ends(file, offset)) == digest

    def _try(self, path: Path) -> bool:
        """Go on in this file if it begins with what has been read."""
        with contextlib.ExitStack() as stack, contextlib.suppress(FileNotFoundError):
            file = stack.enter_context(path.open("rb", buffering=0))
            if self._holds_what_was_read(file):
                stack.pop_all()
                self.close()
                self._file, self._ends = file, _ends(file, self.position.offset)
                self.position = self.position._replace(inode=os.fstat(file.fileno()).st_ino)
                return True
        return False

    def _neighbours(self) -> Iterator[tuple[Path, os.stat_result]]:
        for path in self._path.resolve().parent.iterdir():
            with contextlib.suppress(OSError):
                if path.is_file() and os.access(path, os.R_OK):
                    yield path, path.stat()

    def _find_again(self) -> None:
        """Find what was being read: renamed, in place, or copied before it was truncated."""
        neighbours = list(self._neighbours())
        renamed = [path for path, status in neighbours if status.st_ino == self.position.inode]
        copies = sorted(
            (-status.st_size, path)
            for path, status in neighbours
            if path.name.startswith(self._path.stem)
        )
        if not any(map(self._try, [*renamed, self._path, *(path for _, path in copies)])):
            self._note(
                f"{printable(str(self._path))} was truncated or replaced, and is read from its "
                "start; any rows of the old one that had not been read are lost"
            )
            self._begin_afresh()

    def _begin_afresh(self) -> None:
        self.close()
        self.position, self._ends = Position(), (b"", b"")
        self.files += 1

    def peek(self, size: int) -> tuple[bytes, bool]:
        """The next bytes, and whether they are the last of their file."""
        if self._file is None and not self._try(self._path):
            return b"", False
        assert self._file is not None
        superseded = self._is_superseded(self._file)
        raw = _read_at(self._file, self.position.offset, size)
        if not self._holds_what_was_read(self._file):  # checked last, so no truncation slips by
            self._find_again()
            return self.peek(size)
        return raw, superseded and len(raw) < size

    def _is_superseded(self, file: IO[bytes]) -> bool:
        """Whether the writer has moved on. Until it has, it may add to a renamed file."""
        try:
            current, mine = self._path.stat(), os.fstat(file.fileno())
        except FileNotFoundError:
            return False
        quiet = abs(time.time() - mine.st_mtime) > _QUIET
        return not os.path.samestat(current, mine) and current.st_size > 0 and quiet

    def consume(self, raw: bytes) -> None:
        """Move past these bytes, with which the last `peek` began."""
        head, tail = self._ends
        self._ends = (head + raw[:_WITNESS])[:_WITNESS], (tail + raw[-_WITNESS:])[-_WITNESS:]
        offset, inode, _ = self.position
        self.position = Position(offset + len(raw), inode, _digest(self._ends))

    def next_file(self) -> bool:
        """Go on from a file that has ended, if there can be another."""
        assert self._file is not None
        finished = os.fstat(self._file.fileno())
        following = self._successor(finished)
        # A log that is saved by replacing it, as rsync and editors do, is still the same log.
        if not (finished.st_nlink == 0 and self.position.offset and self._try(following)):
            self._begin_afresh()
            self._try(following)
        return True

    def _successor(self, finished: os.stat_result) -> Path:
        """The next of log.2, log.1 and log, should it have rotated more than once."""
        pattern = re.compile(re.escape(self._path.name) + r"[-._](\d[-\d_]*)(\.[a-z]\w*)?")
        rotated, after = [], (finished.st_mtime_ns, 0)
        for path, status in self._neighbours():
            if found := pattern.fullmatch(path.name):
                age = (status.st_mtime_ns, -int(found[1]) if len(found[1]) < 4 else 0)
                if os.path.samestat(status, finished):
                    after = age
                else:
                    rotated.append((age, path, bool(found[2])))
        for age, path, compressed in sorted(rotated):
            if age > after and not compressed:
                return path
            if age > after:
                self._note(f"{printable(str(path))} is compressed, so its rows were not read")
        return self._path

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None


class PipeFeed:
    """Reads on a thread of its own, so that waiting for input holds nothing else up."""

    def __init__(self, open_descriptor: Callable[[], int]) -> None:
        self.position, self.files = Position(), 0
        self._arrivals: queue.Queue[bytes | OSError] = queue.Queue(64)
        self._buffer, self._ended = bytearray(), False
        self._stopping = threading.Event()
        threading.Thread(target=self._pump, args=[open_descriptor], daemon=True).start()

    def _pump(self, open_descriptor: Callable[[], int]) -> None:
        try:
            descriptor, raw = open_descriptor(), b"?"
            while raw and not self._stopping.is_set():
                self._arrivals.put(raw := os.read(descriptor, _PIPE_READ))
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

    def close(self) -> None:
        """Take no more from the pipe. What was taken can still be peeked at."""
        self._stopping.set()


ByteFeed: TypeAlias = FileFeed | PipeFeed
