"""A bounded record of a monitor's snapshots."""

import numpy as np

from .._engine import reading
from .._kernels.layout import NO_TIME, POINT, Integers, Records
from .._values.names import Name
from .._values.results import Snapshot, Trace
from .._values.times import as_micros

MOST_ROWS = 400
NEWEST_ROWS = 100  # never thinned
_REMOVED = -1  # as the index of a past best model or champion


class Past:
    """The newest snapshots, and older ones evenly thinned, so that it spans the whole run."""

    def __init__(self) -> None:
        self._names: tuple[Name, ...] = ()
        self._points = _unknown(1, 0)  # it grows, since thousands of monitors may stay short
        self._periods = np.zeros(MOST_ROWS, np.int64)
        self._serials = np.zeros(MOST_ROWS, np.int64)
        self._rows = self._added = 0
        self._stride = 1

    def add(self, snapshot: Snapshot) -> None:
        names = tuple(snapshot.models)
        if names != self._names:
            self._set_models(names)
        if not snapshot.periods:
            return
        if not self._rows or self._periods[self._rows - 1] != snapshot.periods:
            self._begin_row(snapshot.periods)
        points = self._points[self._rows - 1]
        for field in ("value", "window", "low", "high"):
            points[field] = [getattr(estimate, field) for estimate in snapshot.models.values()]
        points["best"] = names.index(snapshot.best)
        points["champion"] = names.index(snapshot.champion)
        time = snapshot.last_time
        points["time"] = as_micros(time, time.tzinfo) if time and time.tzinfo else NO_TIME

    def read(self) -> tuple[Trace, Integers]:
        """The rows, and the period of each. A model since removed has the index -1."""
        trace = reading.trace(self._names, self._points[: self._rows])
        return trace, self._periods[: self._rows].copy()

    def _begin_row(self, period: int) -> None:
        if self._rows == MOST_ROWS:
            self._thin()
        elif self._rows == len(self._points):
            room = _unknown(min(self._rows, MOST_ROWS - self._rows), len(self._names))
            self._points = np.concatenate([self._points, room])
        self._periods[self._rows], self._serials[self._rows] = period, self._added
        self._rows += 1
        self._added += 1

    def _thin(self) -> None:
        older = self._serials[:-NEWEST_ROWS]
        if np.count_nonzero(older % self._stride) < NEWEST_ROWS // 4:
            self._stride *= 2
        kept = np.append(older % self._stride == 0, np.ones(NEWEST_ROWS, bool))
        self._rows = int(kept.sum())
        for array in (self._points, self._periods, self._serials):
            array[: self._rows] = array[kept]

    def _set_models(self, names: tuple[Name, ...]) -> None:
        old, self._points = self._points, _unknown(len(self._points), len(names))
        # The extra last entry is where an index of -1 leads.
        moves = [names.index(name) if name in names else _REMOVED for name in self._names]
        for origin, position in enumerate(moves):
            if position != _REMOVED:
                self._points[:, position] = old[:, origin]
        if self._names:
            self._points["time"] = old["time"][:, :1]
            for role in ("best", "champion"):
                self._points[role] = np.array([*moves, _REMOVED])[old[role][:, :1]]
        self._names = names


def _unknown(rows: int, models: int) -> Records:
    points = np.zeros((rows, models), POINT)
    for field in ("value", "low", "high", "mean", "weight"):
        points[field] = np.nan
    return points
