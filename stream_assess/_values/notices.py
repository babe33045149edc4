"""Counting mishaps, and logging them without flooding the log."""

import collections
import logging
from collections.abc import Hashable

_log = logging.getLogger("stream_assess")


class Notices(collections.Counter[Hashable]):
    def note(self, kind: Hashable, message: str, *values: object) -> None:
        """Count one more of its kind, and log the 1st, the 10th, the 100th and so on."""
        self.reach(kind, self[kind] + 1, message, *values)

    def note_many(self, kind: Hashable, count: int, message: str, *values: object) -> None:
        self.reach(kind, self[kind] + count, message, *values)

    def reach(self, kind: Hashable, count: int, message: str, *values: object) -> None:
        """Bring the total to `count`, which is harmless to do twice."""
        before, self[kind] = self[kind], count
        if count > before and (not before or len(str(count)) > len(str(before))):
            _log.warning(f"{message} (%d so far)", *values, count)
