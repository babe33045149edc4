"""From a prediction and its label to a monitor's row, wherever the prediction has waited."""

import datetime as dt
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._engine.core import Core
from .._engine.engine import Rows
from .._engine.journal import Step
from .._kernels.layout import NO_TIME, Floats, Integers
from .._scoring.metrics.metric_engine import MetricEngine
from .._scoring.scorer import LossFunction, Scorer
from .._values.checks import for_each, real_number
from .._values.clock import as_clock, now
from .._values.inputs import as_weight
from .._values.segment_names import Segmented, SegmentName, as_segments
from .._values.times import DAY, SECOND
from .base import core_of

Age = str | dt.timedelta | float | None
Grade = tuple[list[float], float, int]  # losses, a weight and a time

DEFAULT_LOSS = "squared"
DELAY_MEMORY = 128  # labels
# Measuring a delay costs more than the rest of a label. So where periods hold this many samples,
# one label in two periods is measured once the memory is full, and so many are remembered.
_AMPLE_SAMPLES, _FEW_REMEMBERED = 8, 6
_MOST_SURPRISE = 2.0  # that one of them can show, as a logarithm, since it may be a straggler
_GOLDEN = (5**0.5 - 1) / 2
_LEAP = 7 * DAY  # past max_age, beyond which one time alone is not believed
_TRUE_GAP, _TRUE_RETURN = 2, 10  # times in a row that far ahead, or too old, that are believed


class Entry(NamedTuple):
    serials: tuple[int, ...]  # of the models that made the predictions
    predictions: list[Any]
    weight: float
    time: int  # as given, or NO_TIME
    recorded: int  # by the wall clock, where periods need a time and none was given
    born: int  # what its age counts from, where there is a max_age
    number: int = 0  # among the predictions, from 1; 0 if that is not known
    closed: int = 0  # periods, when it was made
    segment: SegmentName | None = None
    served: Any = None  # what a tournament needs to judge what it served


def as_entry(held: Any) -> Entry:
    """A ledger holds the usual entry as a plain tuple, with its predictions already packed."""
    if type(held) is not tuple:
        return held  # type: ignore[no-any-return]
    serials, packed, number, closed = held
    predictions = memoryview(packed).cast("d")[1:].tolist()
    return Entry(serials, predictions, 1.0, NO_TIME, NO_TIME, NO_TIME, number, closed)


@dataclass(slots=True)
class Pace:
    """How far the predictions have got, and how long their labels take."""

    recorded: int = 0
    newest_time: int = NO_TIME
    latest_time: int = NO_TIME
    present: int = NO_TIME  # what ages count up to
    strays: int = 0  # times in a row that lay far from it
    delays: int = 0
    log_delay: float = 0.0  # a mean of logarithms, which a few stragglers hardly move

    def note_entry(self, entry: Entry, recorded: int) -> None:
        self.recorded, time = recorded, entry.time
        self.latest_time = entry.recorded if time == NO_TIME else time
        if time > self.newest_time:
            self.newest_time = time

    def present_after(self, born: int, max_age: int) -> tuple[int, int]:
        """Ages count from the newest time, unless those that follow show it to be a mistake."""
        leaps = self.present != NO_TIME and born > self.present + max_age + _LEAP
        strays = self.strays + 1 if leaps or born < self.present - max_age else 0
        if strays >= (_TRUE_GAP if leaps else _TRUE_RETURN):
            return born, 0
        return self.present if leaps else max(self.present, born), strays

    def delay_of(self, entry: Entry, periods: int, size: float) -> float:
        """The periods from the newest that was labelled when a prediction was made, to its own."""
        closed = entry.closed
        if entry.number >= self.recorded or periods == closed:
            return 1.0
        # Either count alone can mislead: some predictions get no label, and some labels are
        # worked off long after the last prediction. The first labels have only one to go by.
        since = (self.recorded - entry.number) / size
        return 1.0 + (periods - closed if closed and periods - closed < since else since)

    def delay_after(self, delay: float, count: int) -> tuple[int, float]:
        """The count and mean with one more delay, where periods hold `count` samples."""
        delays, step = min(self.delays + 1, DELAY_MEMORY), math.log(delay) - self.log_delay
        if not self.skips_delays(count):
            return delays, self.log_delay + step / delays
        return delays, self.log_delay + min(step, _MOST_SURPRISE) / _FEW_REMEMBERED

    def skips_delays(self, count: int) -> bool:
        return self.delays >= DELAY_MEMORY and count >= _AMPLE_SAMPLES

    def labels_to_skip(self, count: int, filled: int, periods: int) -> int:
        """Before the next that is measured, whose place no rhythm can follow."""
        if not self.skips_delays(count):
            return 0
        pair, second = divmod(periods, 2)
        place = int(pair * _GOLDEN % 1 * 2 * count)
        return (place - second * count - filled % count) % (2 * count)

    @property
    def delay(self) -> int:
        """In periods; 0 while labels have always been prompt."""
        return round(math.exp(self.log_delay)) if self.log_delay > 0 else 0


class Graded(NamedTuple):
    """Many rows for a core, with what their predictions showed."""

    losses: Floats
    weights: Floats
    times: Integers
    segments: Segmented | None
    vouched: int | None = None  # the time that predictions have got to
    delay: int = 0


def add_graded(core: Core, graded: Graded, *steps: Step) -> None:
    """Give the core these rows and take these steps with them, or raise and do neither."""
    if graded.delay:
        steps += (partial(core.note_delay, graded.delay),)
    if graded.vouched is not None:
        steps += (partial(core.vouch, graded.vouched),)
    rows = Rows(graded.losses, graded.weights, core.keys(graded.times), graded.times)
    core.add_rows(rows, graded.segments, steps)


class Grader:
    """Makes entries and scores them, but keeps none. It moves only a pace that it is given."""

    def __init__(self, monitor: Any, loss: str | LossFunction, max_age: Age = None) -> None:
        self.monitor, self.core, self.scorer = monitor, core_of(monitor), Scorer(loss)
        self.loss = loss if self.scorer.name is None else self.scorer.name
        if isinstance(self.core.engine, MetricEngine):
            if self.scorer.name != DEFAULT_LOSS:
                raise ValueError("a MetricMonitor scores by its own metric; leave loss out")
            self.scorer = self.core.engine.scorer
        self.max_age, self.pace = as_age(max_age), Pace()

    def dated(
        self,
        pace: Pace,
        serials: tuple[int, ...],
        row: list[Any],
        time: int,
        w: float,
        segment: SegmentName | None,
        closed: int,
    ) -> Entry:
        core, recorded, born = self.core, NO_TIME, time
        if time != NO_TIME:
            core.intake.check_time(time, pace.newest_time)
        elif core.timed or self.max_age:
            born = now()
            recorded = born if core.timed else NO_TIME
        if time == NO_TIME and pace.newest_time != NO_TIME:
            born = pace.newest_time  # beside times that are given, the wall clock says nothing
        return Entry(serials, row, w, time, recorded, born, pace.recorded + 1, closed, segment)

    def dated_many(
        self, pace: Pace, serials: tuple[int, ...], fresh: Sequence[bool], *columns: Sequence[Any]
    ) -> list[Entry]:
        """From columns of rows, times, weights and segments. The `fresh` ones move the pace."""

        closed, _ = self.progress()

        def dated(counts: bool, row: list[Any], time: int, w: float, segment: Any) -> Entry:
            entry = self.dated(pace, serials, row, time, w, segment, closed)
            if counts:
                pace.note_entry(entry, entry.number)
                if self.max_age:
                    pace.present, pace.strays = pace.present_after(entry.born, self.max_age)
            return entry

        return for_each("t", dated, fresh, *columns)

    def grade(self, entry: Entry, y: Any, t: Any, w: float | None, *, alone: bool = False) -> Grade:
        """Unless it is `alone`, it is for `gathered`."""
        core, score = self.core, self.scorer.losses if alone else self.scorer.deferred
        serials, predictions, weight, time, recorded, _, _, _, _, _ = entry
        if serials is not core.serials and serials != core.serials:
            by_serial = dict(zip(serials, predictions, strict=True))
            predictions = [by_serial.get(serial) for serial in core.serials]
        losses = score(predictions, y, core.serials)
        if time == NO_TIME:
            time = recorded if t is None and recorded != NO_TIME else core.time_of(t)
            core.intake.check_time(time, self.pace.newest_time)
        return losses, weight if w is None else as_weight(w), time

    def progress(self) -> tuple[int, float]:
        """The periods that have closed, and their usual number of samples."""
        return self.core.engine.periods, self.core.usual_size()

    def gathered(self, pace: Pace, entries: Sequence[Entry], grades: Sequence[Grade]) -> Graded:
        """One or more grades as a batch. Their delays move the pace."""
        losses, weights, moments = zip(*grades, strict=True)
        times = np.array(moments, np.int64)
        closes, sizes = self.core.progress_over(times)
        count, filled = self.core.clock.count, self.core.intake.filled
        for entry, periods, size in zip(entries, closes.tolist(), sizes.tolist(), strict=True):
            if entry.number and not pace.labels_to_skip(count, filled, periods):
                delay = pace.delay_of(entry, periods, size)
                pace.delays, pace.log_delay = pace.delay_after(delay, count)
            filled += 1
        segments = as_segments([entry.segment for entry in entries], len(entries))
        vouched = pace.latest_time if self.core.timed else None
        table = self.scorer.finished(losses)
        return Graded(table, np.array(weights), times, segments, vouched, pace.delay)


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
