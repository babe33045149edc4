"""Bytes that keep coming from a pipe, offered as a `FileFeed` offers a file's."""

import os
import queue
import threading
from collections.abc import Callable

from .feeds import Position, Trail

_READ_BYTES = 2**16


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
