"""Counting mishaps, and logging them without flooding the log."""

import collections
import logging
from collections.abc import Hashable

_log = logging.getLogger("stream_assess")


class Notices(collections.Counter[Hashable]):
    def note(self, kind: Hashable, message: str, *values: object) -> None:
        """Count one more of its kind, and log the 1st, the 10th, the 100th and so on."""
        self[kind] = count = self[kind] + 1
        if str(count).rstrip("0") == "1":
            _log.warning(f"{message} (%d so far)", *values, count)
