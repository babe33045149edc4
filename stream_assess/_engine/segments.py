"""Parts of the stream, each with an engine of its own that closes its periods with the whole's.

A segment is given its own rows in the order that they came, keyed by the whole's periods. They
wait here until the whole closes, so that a segment costs one call for each period that it is in.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._kernels.layout import Floats, Integers, Records
from .._kernels.stepping import CLOSE, LOOK, WAIT
from .._values.checks import Notices
from .._values.config import over_budget
from .._values.inputs import Segmented
from .._values.names import Name, SegmentName, as_segment
from . import capacity, history
from .engine import Engine, Recorder, Rows, summarised
from .headers import segment_header, state_with
from .periodizer import Periodizer
from .rearranging import Sums

MOST_SEGMENTS = 10_000
_MOST_WAITING = 2**19  # losses


class _Waiting(NamedTuple):
    losses: Floats
    weights: Floats
    keys: Integers
    times: Integers
    numbers: Integers  # of their segments
    epochs: Integers  # the key that the whole had open when each came


class Segments:
    """They are numbered from 1 in order of first appearance; 0 is no segment."""

    def __init__(self, whole: Engine, periodizer: Periodizer, header: Records) -> None:
        self.header = segment_header(header)
        self.whole, self._periodizer = whole, periodizer
        self.engines: dict[SegmentName, Engine] = {}
        self.first_champion = whole.incumbent  # whom every segment begins with
        self.recorder_for: Callable[[SegmentName], Recorder] | None = None
        self._numbers: dict[SegmentName, int] = {}
        self._numbered: list[Engine] = [whole]
        self._waiting: list[_Waiting] = []
        self._open: set[int] = set()  # those that hold rows not yet shown
        self._seen = periodizer.position  # where the whole was when they last followed it
        self._unweighed = self._bytes = 0  # periods given out since the bytes were counted
        self._most_rows = history.FEWEST_ROWS
        self._notices = Notices()

    def known_number(self, segment: Any) -> int | None:
        """None for one that has yet to be admitted. It refuses what `admit_one` would."""
        self.check_budget()
        if type(segment) is str and segment in self._numbers:
            return self._numbers[segment]
        name = as_segment(segment)
        return 0 if name is None else self._numbers.get(name)

    def admit_one(self, segment: Any) -> int:
        name: Any = as_segment(segment)
        return self._admit([name])[0]

    def admit_many(self, segmented: Segmented | None) -> Integers | None:
        """Each sample's number. A segment that has no sample is not admitted."""
        if segmented is None:
            return None
        names, codes = segmented
        present, firsts = np.unique(codes, return_index=True)
        used = [code for code in present[firsts.argsort()].tolist() if code >= 0]
        numbers = np.zeros(len(names) + 1, np.int64)
        numbers[used] = self._admit([names[code] for code in used])
        return numbers[codes]

    @property
    def overgrown(self) -> bool:
        return self._bytes > self.whole.budget and bool(self.engines)

    def check_budget(self) -> None:
        if self.overgrown:
            raise over_budget(
                f"{len(self.engines):,} segments take {self._bytes:,} bytes, over the memory "
                f"budget of {self.whole.budget:,}; keep fewer periods"
            )

    def _admit(self, names: Sequence[SegmentName]) -> list[int]:
        """Each name's number, which is 0 past the limit."""
        if new := [name for name in dict.fromkeys(names) if name not in self._numbers]:
            room = max(self._most(len(self.whole.names)) - len(self.engines), 0)
            for name in new[:room]:
                self.adopt(name, self._new_engine())
            if len(new) > room:
                message = (
                    "the segment %r counts only overall, since %d is the most that the limit of "
                    f"{MOST_SEGMENTS:,} and memory_budget allow"
                )
                self._notices.note("full", message, new[room], len(self.engines))
        return [self._numbers.get(name, 0) for name in names]

    @property
    def full(self) -> bool:
        """Whether new ones would count only overall."""
        return len(self.engines) >= self._most(len(self.whole.names))

    def _most(self, models: int) -> int:
        """How many segments fit the budget beside the whole."""
        each = capacity.lifetime_bytes(self.whole.state, models) * (1 + len(self.whole.followers))
        return min(max(self.whole.budget // each - 1, 0), MOST_SEGMENTS)

    def _new_engine(self) -> Engine:
        whole = self.whole
        models, members = len(whole.names), (whole, *whole.followers)
        states = [state_with(self.header, models, capacity.NO_BUDGET) for _ in members]
        engine = whole.around(states)
        if self.first_champion is not None:
            engine.deploy(self.first_champion)
        engine.keep_history()
        return engine

    def adopt(self, name: SegmentName, engine: Engine) -> None:
        """Take on an engine, which is new or has been loaded."""
        whole, header, number = self.whole, engine.state.header[0], len(self._numbered)
        if number == 1:
            self._seen = self._periodizer.position
        engine.segment, engine.unannounced, engine.told = name, whole.unannounced, whole.told
        engine.whole, engine.most_rows = whole, self._most_rows
        if self.recorder_for:
            engine.record(self.recorder_for(name))
        if header["open_rows"] + header["late_rows"]:
            self._open.add(number)
        self._numbered.append(engine)
        self._numbers[name], self.engines[name] = number, engine
        if number & (number - 1) == 0:
            self._weigh()

    def feed(self, rows: Rows, stop: int, numbers: Integers | None, order: int = WAIT) -> None:
        """Run rows in the whole and in their segments, taking any turns on the way."""
        while True:
            row = self.whole.feed(rows, 0, stop, order)
            if self.engines:
                self._follow(rows, row, np.zeros(row, np.int64) if numbers is None else numbers)
            if row == stop:
                return
            self._take_turn(rows.keys.item(row), rows.times.item(row))
            rows, stop = Rows._make(column[row:] for column in rows), stop - row
            numbers = None if numbers is None else numbers[row:]

    def _take_turn(self, key: int, time: int) -> None:
        show, go_back = self._periodizer.turn_at(key, time)
        if show:
            self.show_late()
        for engine in self._numbered if go_back else ():
            for member in (engine, *engine.followers):
                member.go_back(key, time)
        self._seen = self._periodizer.position

    def show_late(self) -> None:
        """Give the late rows a close of their own."""
        self.flush()
        open_key = self._periodizer.position.key
        for number in (0, *sorted(self._open)):
            engine = self._prepared(number, 0)
            for member in (engine, *engine.followers):
                member.show_before(open_key)
            if not engine.state.header[0]["open_rows"]:
                self._open.discard(number)
        self._seen = self._periodizer.position

    def _follow(self, rows: Rows, stop: int, numbers: Integers) -> None:
        """Follow the whole, which has just run these rows."""
        before, self._seen = self._seen, self._periodizer.position
        if stop == 1 == self._periodizer.count:  # the row is a period, and arrays would cost more
            if number := numbers.item(0):
                keyed = rows._replace(keys=np.array([before.key]))
                self._prepared(number, 1).feed(keyed, 0, 1, CLOSE)
            return
        key, keys, epochs = self._periodizer.retrace(rows.keys[:stop], before)
        new = _Waiting(rows.losses, rows.weights, keys, rows.times, numbers, epochs)
        places = numbers[:stop].nonzero()[0]
        if self._seen.samples > before.samples:
            unshown = self._seen.filled + int(self.whole.state.header[0]["late_rows"])
            shown, places = np.split(places, [places.searchsorted(stop - unshown)])
            self._close(key, _at(new, shown))
        if len(places):
            self._waiting.append(_at(new, places))
        if len(self._waiting) > 4096 or sum(w.losses.size for w in self._waiting) > _MOST_WAITING:
            self.flush()

    def absorb(self, sums: Sums, key: int, time: int, number: int) -> None:
        """Fold summarised rows into the whole, and into their segment."""
        timed = self._periodizer.timed
        if timed and sums.samples and not self.whole.run(summarised(key, time, 1), 1, LOOK):
            self._take_turn(key, time)
        self.whole.absorb(sums, key, time)
        if not self.engines:
            return
        before, self._seen = self._seen, self._periodizer.position
        # The whole may have closed either to make way for them, or because they filled its period.
        closed = self._seen.samples > before.samples
        if closed and self._seen.filled:
            self._close(0)
        if number and sums.samples:
            key = key if timed else before.key
            self._prepared(number, 1).absorb(sums, key, time)
            self._open.add(number)
        if closed and not self._seen.filled:
            self._close(0)

    def flush(self) -> None:
        """Hand out the rows that wait, and leave their periods open."""
        rows, self._waiting = _by_segment(self._waiting), []
        for number, start, stop in self._runs(rows, _changes(rows.numbers)):
            self._numbered[number].feed(Rows(*rows[:4]), start, stop, WAIT)
            self._open.add(number)

    def _close(self, epoch: int, *newer: _Waiting) -> None:
        """Hand out the rows that wait, which came in this epoch, and close as the whole has."""
        waiting = [each._replace(epochs=np.full(len(each.keys), epoch)) for each in self._waiting]
        rows = _by_segment([*waiting, *newer])
        cuts = _changes(rows.numbers)
        if self._periodizer.timed:
            # A row that is on time closes the period before it, as it did in the whole.
            late = rows.keys != rows.epochs
            cuts |= _changes(rows.epochs) & (late | np.roll(late, 1))
        idle = self._open.difference(rows.numbers[rows.epochs == epoch].tolist())
        self._waiting, self._open = [], set()
        runs, table = self._runs(rows, cuts), Rows(*rows[:4])
        for number in sorted(idle):
            self._prepared(number, 0).feed(table, 0, 0, CLOSE)
        for number, start, stop in runs:
            self._numbered[number].feed(table, start, stop, CLOSE)

    def _runs(self, rows: _Waiting, cuts: Any) -> list[tuple[int, int, int]]:
        """The number, start and stop of each run between cuts. It makes room for them all."""
        if not len(cuts):
            return []
        firsts, starts = _changes(rows.numbers).nonzero()[0], cuts.nonzero()[0]
        periods = np.add.reduceat(_changes(rows.keys) | cuts, firsts, dtype=np.int64)
        for number, count in zip(rows.numbers[firsts].tolist(), periods.tolist(), strict=True):
            self._prepared(number, count)
        stops = [*starts[1:].tolist(), len(cuts)]
        return list(zip(rows.numbers[starts].tolist(), starts.tolist(), stops, strict=True))

    def _prepared(self, number: int, periods: int) -> Engine:
        """A segment's engine, with room for so many periods and with the whole's horizon."""
        engine = self._numbered[number]
        if engine.room < periods:
            engine.reserve(periods)
        if engine.horizon != self.whole.horizon:
            engine.set_horizon(self.whole.horizon)
        self._unweighed += periods
        if self._unweighed > 64 * len(self._numbered):
            self._weigh()
        return engine

    def _weigh(self) -> None:
        """Share out what is spare among the historys, and count the bytes."""
        whole, models = self.whole, len(self.whole.names)
        members = [each for engine in self._numbered for each in (engine, *engine.followers)]
        share = whole.budget // (2 * len(members))  # they may double before the next count
        rows = capacity.history_rows(whole.state, models, share, history.MOST_SEGMENT_ROWS)
        for engine in self._numbered[1:]:
            engine.most_rows = self._most_rows = rows
            if len(engine.state.history) > rows:
                engine.keep_history()
        whole.lent = len(self.engines) * max(share, capacity.lifetime_bytes(whole.state, models))
        whole.trim_history()
        self._bytes, self._unweighed = sum(each.nbytes for each in members), 0

    def check_models(self, names: Sequence[Name]) -> None:
        if len(names) > len(self.whole.names) and len(self.engines) > self._most(len(names)):
            raise over_budget(
                f"{len(self.engines):,} segments of {len(names):,} models would be over the memory "
                f"budget of {self.whole.budget:,} bytes; remove a model"
            )

    def set_models(self, names: tuple[Name, ...]) -> None:
        """Follow the whole, which has just added or dropped models."""
        for engine in self.engines.values():
            engine.set_models(names)
        if self.first_champion not in names:
            self.first_champion = self.whole.incumbent
        self._weigh()

    def deploy(self, model: Name) -> None:
        self.first_champion = model
        for engine in self._numbered:
            engine.deploy(model)


_NONE = np.zeros(0, np.int64)
_NOTHING = _Waiting(np.zeros((0, 0)), np.zeros(0), _NONE, _NONE, _NONE, _NONE)


def _at(rows: _Waiting, places: Integers) -> _Waiting:
    return _Waiting._make([column[places] for column in rows])


def _by_segment(parts: Sequence[_Waiting]) -> _Waiting:
    if not parts:
        return _NOTHING
    rows = _Waiting(*map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]
    return _at(rows, rows.numbers.astype(np.uint16).argsort(kind="stable"))


def _changes(column: Integers) -> Any:
    """Whether each differs from the one before."""
    changed = np.ones(len(column), bool)
    np.not_equal(column[1:], column[:-1], out=changed[1:])
    return changed
