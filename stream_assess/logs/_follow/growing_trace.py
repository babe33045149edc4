"""A CSV trace that is added to in step with a watch's state."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from ..._values.names import printable
from .._traces import TraceWriter
from .feeds import digest_before
from .watcher import Watcher


class GrowingTrace:
    """Each closed period is in the file, or in the state, or will close again after a restart.

    The file is opened for each addition, so it can be renamed or emptied at any time.
    """

    def __init__(self, path: Path, watcher: Watcher, *, by: Sequence[str]) -> None:
        self._path, self._watcher = path, watcher
        self._unwritten = io.BytesIO()  # a header and rows, or nothing
        self._unwritten.write(watcher.bookmarks.get("unwritten", "").encode())
        self.recorder = TraceWriter(self._unwritten, parquet=False, by=by)
        name, size, *digest = watcher.bookmarks.get("trace", (None, 0))
        with path.open("a+b") as file:
            end = file.seek(0, os.SEEK_END)
            # Earlier states know their trace only by its name.
            same = digest == [digest_before(file, size)] if digest else name == path.name
            # Periods written after the last save will be closed, and written, again.
            self._end_at(file, min(size, end) if same or not size else end)

    def _end_at(self, file: IO[bytes], size: int) -> None:
        file.truncate(size)
        self._watcher.bookmarks["trace"] = self._path.name, size, digest_before(file, size)

    def save(self) -> None:
        """Add to the file and save the state. What the file has no room for goes in the state."""
        self.recorder.flush()
        try:
            self._add()
        finally:
            self._save_state()

    def _save_state(self) -> None:
        self._watcher.bookmarks["unwritten"] = self._unwritten.getvalue().decode()
        self._watcher.save()

    def _add(self) -> None:
        if not (text := self._unwritten.getvalue()):
            return
        with self._path.open("a+b", buffering=0) as file:
            _, size, digest = self._watcher.bookmarks["trace"]
            if digest_before(file, size) != digest:  # renamed or emptied; a restart must know
                self._end_at(file, size := file.seek(0, os.SEEK_END))
                self._save_state()
            rest = memoryview(text.partition(b"\n")[2] if size else text)
            end = size + len(rest)
            try:
                while rest:
                    rest = rest[file.write(rest) :]
                os.fsync(file.fileno())
            except OSError as error:
                self._end_at(file, size)
                raise OSError(
                    f"cannot add to {printable(str(self._path))}: {error.strerror}"
                ) from error
            self._watcher.bookmarks["trace"] = self._path.name, end, digest_before(file, end)
        self._unwritten.seek(0)
        self._unwritten.truncate()

    def close(self) -> None:
        """Add the periods that were closed for the last answer. A restart takes them out again."""
        self.recorder.flush()
        self._add()
