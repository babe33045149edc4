"""How far a ledger's predictions have got, how long their labels take, and how many are lost."""

import datetime as dt
import functools
import math
import numbers
from dataclasses import dataclass

import numpy as np

from .._engine.cautions import Caution
from .._kernels.layout import NO_TIME
from .._values.checks import real_number
from .._values.names import counted
from .._values.times import DAY, SECOND, as_clock
from .pending import Entry

Age = str | dt.timedelta | float | None

DELAY_MEMORY = 128  # labels
# Measuring a delay costs more than the rest of a label. So where periods hold this many samples,
# one label in two periods is measured once the memory is full, and so many are remembered.
_AMPLE_SAMPLES, _FEW_REMEMBERED = 8, 6
_MOST_SURPRISE = 2.0  # that one of them can show, as a logarithm, since it may be a straggler
_GOLDEN = (5**0.5 - 1) / 2
_LEAP = 7 * DAY  # past max_age, beyond which one time alone is not believed
_TRUE_GAP, _TRUE_RETURN = 2, 10  # times in a row that far ahead, or too old, that are believed
_RECENT_ROWS, _RECENT_PERIODS = 10_000, 10  # whichever is more
_SMALL_SHARE, _FEW_ROWS = 0.02, 5


@dataclass(slots=True)
class Pace:
    recorded: int = 0
    newest_time: int = NO_TIME
    latest_time: int = NO_TIME
    present: int = NO_TIME  # what ages count up to
    strays: int = 0  # times in a row that lay far from it
    delays: int = 0
    log_delay: float = 0.0  # a mean of logarithms, which a few stragglers hardly move

    def note_entry(self, entry: Entry, max_age: int, pending: int) -> None:
        self.recorded += 1
        if entry.time == NO_TIME:
            self.latest_time = entry.recorded
        else:
            self.latest_time, self.newest_time = entry.time, max(entry.time, self.newest_time)
        if max_age:
            self._note_birth(entry.born, max_age, pending)

    def _note_birth(self, born: int, max_age: int, pending: int) -> None:
        """Ages count from the newest time, unless those that follow show it to be a mistake."""
        leaps = self.present != NO_TIME and born > self.present + max_age + _LEAP
        self.strays = self.strays + 1 if leaps or born < self.present - max_age else 0
        # A leap would expire all that came before it, so it must outnumber them.
        if self.strays >= (max(_TRUE_GAP, pending + 1 - self.strays) if leaps else _TRUE_RETURN):
            self.present, self.strays = born, 0
        elif not leaps:
            self.present = max(self.present, born)

    def delay_of(self, entry: Entry, periods: int, size: float) -> float:
        """The periods from the newest that was labelled when a prediction was made, to its own."""
        closed = entry.closed
        if entry.number >= self.recorded or periods == closed:
            return 1.0
        # Either count alone can mislead: some predictions get no label, and some labels are
        # worked off long after the last prediction. The first labels have only one to go by.
        since = (self.recorded - entry.number) / size
        return 1.0 + (periods - closed if closed and periods - closed < since else since)

    def note_delay(self, delay: float, count: int) -> None:
        """Add one to the mean, where periods hold `count` samples."""
        step = math.log(delay) - self.log_delay
        if self.delays >= DELAY_MEMORY and count >= _AMPLE_SAMPLES:
            self.log_delay += min(step, _MOST_SURPRISE) / _FEW_REMEMBERED
        else:
            self.delays = min(self.delays + 1, DELAY_MEMORY)
            self.log_delay += step / self.delays

    def measures(self, count: int, filled: int, periods: int) -> bool:
        """Whether to measure the next label's delay."""
        if self.delays < DELAY_MEMORY or count < _AMPLE_SAMPLES:
            return True
        return filled % count == _place_measured(periods, count)

    @property
    def delay(self) -> int:
        """In periods; 0 while labels have always been prompt."""
        return round(math.exp(self.log_delay)) if self.log_delay > 0 else 0


@functools.lru_cache
def _place_measured(period: int, count: int) -> int:
    """One place in each two periods, counted from the start of this one. No rhythm follows it."""
    return int(period // 2 * _GOLDEN % 1 * 2 * count) - period % 2 * count


@dataclass(slots=True)
class Shortfall:
    """Fading counts of the rows that found no partner. Each method takes a ledger's `tally`."""

    expired: float = 0.0
    unmatched: float = 0.0
    rows: float = 0.0  # of all kinds, when those were last faded

    def _now(self, tally: dict[str, int], size: float) -> tuple[float, float, int, float]:
        """The fields as of now, and a fading count of all rows. `size` is a period's."""
        rows = tally["scored"] + tally["expired"] + tally["unmatched"] + tally["early"]
        memory = max(_RECENT_ROWS, _RECENT_PERIODS * size)
        kept = math.exp(min(self.rows - rows, 0) / memory)
        return (
            self.expired * kept,
            self.unmatched * kept,
            rows,
            -memory * math.expm1(-rows / memory),
        )

    def note(
        self, tally: dict[str, int], size: float, expired: int, unmatched: int, waiting: int
    ) -> None:
        """`waiting` is how many more labels wait, or below 0 how many found their predictions.

        Each of those vouches for one more that waits, since labels may often come first.
        """
        self.expired, self.unmatched, self.rows, _ = self._now(tally, size)
        self.expired += expired
        self.unmatched += unmatched + (waiting if waiting > 0 else 2 * waiting)

    def warnings(self, tally: dict[str, int], size: float) -> list[Caution]:
        expired, unmatched, _, rows = self._now(tally, size)
        most, labels = negligible(rows), tally["unmatched"] + tally["early"]
        found = []
        if expired > most:
            said = f"{counted(tally['expired'], 'prediction')} expired with no label"
            found.append(Caution("expired", f"{said}, so slow labels may be missing."))
        if min(unmatched, labels) > most:
            said = f"{counted(labels, 'label')} matched no prediction"
            found.append(Caution("unmatched", f"{said}; check their ids, and the ledger's bounds."))
        return found


def negligible(rows: float) -> float:
    """How many of these rows may be lost without a warning."""
    return max(_SMALL_SHARE * rows, _FEW_ROWS)


def as_age(age: Age, name: str = "max_age") -> int:
    """In microseconds; 0 for no limit."""
    if age is None:
        return 0
    try:
        if isinstance(age, numbers.Real) and not isinstance(age, np.timedelta64):
            micros = round(real_number(name, age) * SECOND)
        else:
            micros = as_clock(age, "UTC").micros
    except (TypeError, ValueError):
        micros = 0
    if micros <= 0:
        raise ValueError(
            f"{name} must be a positive duration of fixed length, such as '90min', '30d', "
            f"a timedelta or a number of seconds, not {age!r}"
        )
    return min(micros, 2**61)
