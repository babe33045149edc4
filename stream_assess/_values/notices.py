"""Counting mishaps, and logging them without flooding the log."""

import collections
import logging
from collections.abc import Hashable, Sequence

_log = logging.getLogger("stream_assess")


class Notices(collections.Counter[Hashable]):
    def note(self, kind: Hashable, message: str, *values: object) -> None:
        """Count one more of its kind, and log the 1st, the 10th, the 100th and so on."""
        self.note_many(kind, 1, message, *values)

    def note_each(self, kind: Hashable, message: str, culprits: Sequence[object]) -> None:
        """Count them all; the message names the first."""
        if culprits:
            self.note_many(kind, len(culprits), message, culprits[0])

    def note_many(self, kind: Hashable, count: int, message: str, *values: object) -> None:
        before = self[kind]
        self[kind] = total = before + count
        if count and (not before or len(str(total)) > len(str(before))):
            _log.warning(f"{message} (%d so far)", *values, total)
