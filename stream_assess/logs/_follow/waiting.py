"""Rows of a growing long log, held until the rest of their sample can be expected no longer."""

import numpy as np
import pyarrow as pa

from ..._values.times import SECOND
from .._cells.labels import Codebook
from .._request import Request
from .._samples import long_rows, scored
from .._tally import Remark, Tally

_STRAGGLING = 60 * SECOND  # how far apart in time one sample's rows may be, with unique ids
_MOST_WAITING, _MOST_WAITING_UNTIMED = 100_000, 10_000  # samples
_RECENT = 4  # times


class Waiting:
    def __init__(self, request: Request, models: Codebook, tally: Tally) -> None:
        self._request, self._models, self._tally = request, models, tally
        self._by_time = request.samples_share_time
        self.rows: pa.RecordBatch | None = None
        # The present is judged by the last few different times, so that a wrong one soon passes.
        self.recent: list[int] = []

    def add(self, new: pa.RecordBatch, *, silent: int) -> pa.RecordBatch:
        """The samples that are now ready, in order of arrival."""
        times = scored.column(new, "time")
        if self._by_time and self.recent and (late := self._have_passed(times)).any():
            reason = "a time that had passed, so they could not join its other rows"
            first = scored.column(new, "place")[np.argmax(late)]
            self._tally.add(Remark("odd", reason, int(late.sum()), first))
        times = np.concatenate([np.array(self.recent, np.int64), times])
        self.recent = times[np.append(True, times[1:] != times[:-1])][-_RECENT:].tolist()
        rows = self._grouped(new if self.rows is None else pa.concat_batches([self.rows, new]))
        starts = long_rows.sample_starts(rows)
        ready = self._ready(rows, starts, silent)
        cut = len(rows) if ready.all() else int(starts[np.argmin(ready)])
        self.rows = rows[cut:].select(new.schema.names)
        return long_rows.pivoted(rows[:cut], len(self._models.labels))

    def _have_passed(self, times: np.ndarray) -> np.ndarray:
        *earlier, last = self.recent
        return np.asarray((times < last) & (times <= max(earlier[-1:], default=last)))

    def release(self) -> pa.RecordBatch | None:
        """Whatever is left, complete or not."""
        rows, self.rows = self.rows, None
        return long_rows.pivoted(self._grouped(rows), len(self._models.labels)) if rows else None

    def _grouped(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        rows = long_rows.by_sample(rows, self._request)
        rows, conflicts = long_rows.without_conflicts(rows, self._models, self._tally.where)
        for remark in conflicts:
            self._tally.add(remark)
        return rows

    def _ready(self, rows: pa.RecordBatch, starts: np.ndarray, silent: int) -> np.ndarray:
        request = self._request
        complete = np.diff(starts, append=len(rows)) >= len(self._models.labels) - silent
        if silent or not request.models:  # a model may yet join or return
            complete &= not self._by_time
            complete[-1] = False
        most = _MOST_WAITING if request.time else _MOST_WAITING_UNTIMED
        overdue = np.arange(len(starts)) < len(starts) - most
        if request.time is not None:
            earliest, latest = self.recent[-1], max(self.recent)
            if not self._by_time:
                earliest, latest = min(self.recent[-2:]) - _STRAGGLING, latest + _STRAGGLING
            times = long_rows.start_times(rows, starts)
            overdue |= (times < earliest) | (times > latest)
        return np.asarray(complete | overdue)
