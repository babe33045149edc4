"""Parts of the stream, each with an engine of its own that closes its periods with the whole's.

A segment is given its own rows in the order that they came, keyed by the whole's periods. They
wait here until the whole closes, so that a segment costs one call for each period that it is in.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._kernels.layout import Floats, Integers, Records
from .._kernels.stepping import CLOSE, WAIT
from .._values.clock import Clock
from .._values.names import Name
from .._values.notices import Notices
from .._values.segment_names import Segmented, SegmentName
from . import capacity, chronicle
from .engine import Engine, Recorder, Rows
from .headers import segment_header, state_with
from .journal import Plan, Step
from .rearranging import Sums

MOST_SEGMENTS = 10_000
_MOST_WAITING = 2**19  # losses
_RUNS_AT_A_TIME = 256  # since the journal is a list


class _Waiting(NamedTuple):
    losses: Floats
    weights: Floats
    keys: Integers
    times: Integers
    numbers: Integers  # of their segments
    epochs: Integers  # the key that the whole had open when each came


class Segments:
    """They are numbered from 1 in order of first appearance; 0 is no segment.

    Methods whose names end in -ing return steps for the journal, as an engine's do.
    """

    def __init__(self, whole: Engine, clock: Clock, header: Records) -> None:
        self.header = segment_header(header)
        self.whole, self._timed, self._count = whole, clock.timed, clock.count
        self.engines: dict[SegmentName, Engine] = {}
        self.first_champion = whole.champion  # whom every segment begins with
        self.packers: dict[Any, Callable[..., bytes]] = {}  # the intake's, for names it may take
        self.recorder_for: Callable[[SegmentName], Recorder] | None = None
        self._numbers: dict[SegmentName, int] = {}
        self._numbered: list[Engine] = [whole]
        self._room: dict[int, int] = {}  # periods that each is sure to hold
        self._waiting: tuple[_Waiting, ...] = ()
        self._open: frozenset[int] = frozenset()  # those that hold rows not yet shown
        self._seen = self._progress()
        self._unweighed = self._bytes = 0  # periods given out since the bytes were counted
        self._most_rows = chronicle.FEWEST_ROWS
        self._notices = Notices()

    def _progress(self) -> tuple[int, int, int]:
        header = self.whole.state.header[0]
        return int(header["open_key"]), int(header["open_rows"]), int(header["samples"])

    def numbering(self, names: Sequence[SegmentName]) -> tuple[list[int], Plan]:
        """Each name's number, which is 0 past the limit, and the steps that admit the new ones."""
        if self.engines and self._bytes > self.whole.budget:
            raise ValueError(
                f"{len(self.engines):,} segments take {self._bytes:,} bytes, over the memory "
                f"budget of {self.whole.budget:,}; keep fewer periods or raise memory_budget"
            )
        known = self._numbers
        if not (new := [name for name in dict.fromkeys(names) if name not in known]):
            return [known[name] for name in names], ()
        room = max(self._most(len(self.whole.names)) - len(known), 0)
        numbers = {name: number for number, name in enumerate(new[:room], len(known) + 1)}
        steps: list[Step] = [partial(self._admitting, name) for name in numbers]
        if len(new) > room:
            message = (
                "the segment %r counts only overall, since %d is the most that the limit of "
                f"{MOST_SEGMENTS:,} and memory_budget allow"
            )
            self._notices.note("full", message, new[room], len(known) + room)
        return [known.get(name) or numbers.get(name, 0) for name in names], steps

    def placing(self, segmented: Segmented | None) -> tuple[Integers | None, Plan]:
        """The same for many samples, of which some segments may have none."""
        if segmented is None:
            return None, ()
        names, codes = segmented
        present, firsts = np.unique(codes, return_index=True)
        used = [code for code in present[firsts.argsort()].tolist() if code >= 0]
        numbers = np.zeros(len(names) + 1, np.int64)
        numbers[used], steps = self.numbering([names[code] for code in used])
        return numbers[codes], steps

    @property
    def full(self) -> bool:
        """Whether new ones would count only overall."""
        return len(self.engines) >= self._most(len(self.whole.names))

    def _most(self, models: int) -> int:
        """How many segments fit the budget beside the whole."""
        each = capacity.lifetime_bytes(self.whole.state, models) * (1 + len(self.whole.followers))
        return min(max(self.whole.budget // each - 1, 0), MOST_SEGMENTS)

    def _admitting(self, name: SegmentName) -> Plan:
        whole = self.whole
        models, members = len(whole.names), (whole, *whole.followers)
        states = [state_with(self.header, models, capacity.NO_BUDGET) for _ in members]
        for state in states:
            state.header["champion"] = whole.positions[self.first_champion]
        (engine := whole.around(states)).keep_chronicle()
        return (partial(self.adopt, name, engine, len(self.engines) + 1),)

    def adopt(self, name: SegmentName, engine: Engine, number: int) -> None:
        """Take on an engine, which is new or has been loaded."""
        whole, header = self.whole, engine.state.header[0]
        if number == 1:
            self._seen = self._progress()
        engine.segment, engine.events, engine.told = name, whole.events, whole.told
        engine.most_rows = self._most_rows
        for member in (engine, *engine.followers):
            member.journal = whole.journal
        if self.recorder_for:
            engine.record(self.recorder_for(name))
        if header["open_rows"] + header["late_rows"]:
            self._open |= {number}
        self._numbered[number:], self._numbers[name], self.engines[name] = [engine], number, engine
        if number & (number - 1) == 0:
            self._weigh()

    def taking(self, rows: Rows, stop: int, numbers: Integers | None) -> Plan:
        """Follow the whole, which has just run these rows."""
        (key, filled, samples), now = self._seen, self._progress()
        if self._timed:
            # After one mistaken time, the period that is now open may be another.
            last = min(now[0], self.whole.newest_key + 1) if self.whole.aside else now[0]
            keys = rows.keys[:stop]
            key, epochs = _epochs(keys, key, filled, last)
        else:
            keys = epochs = key + (filled + np.arange(stop)) // (self._count or filled + stop + 1)
        numbers = np.zeros(stop, np.int64) if numbers is None else numbers
        new = _Waiting(rows.losses, rows.weights, keys, rows.times, numbers, epochs)
        places = numbers[:stop].nonzero()[0]
        if now[2] == samples:
            waiting = (*self._waiting, _at(new, places)) if len(places) else self._waiting
            full = len(waiting) > 4096 or sum(w.losses.size for w in waiting) > _MOST_WAITING
            return partial(self._keep, waiting, self._open, now), *([self.flushing] * full)
        unshown = now[1] + int(self.whole.state.header[0]["late_rows"])
        shown, later = np.split(places, [places.searchsorted(stop - unshown)])
        earlier = [each._replace(epochs=np.full(len(each.keys), key)) for each in self._waiting]
        return (
            *self._handing_out([*earlier, _at(new, shown)], CLOSE, key),
            partial(self._keep, (_at(new, later),) if len(later) else (), frozenset(), now),
        )

    def taking_one(self, rows: Rows, number: int) -> Plan:
        """The same for the intake's first row, where each is a period. Arrays would cost more."""
        if not number:
            return (self._catch_up,)
        rows.keys[0], engine = self._seen[0], self._numbered[number]
        self._prepare(number, 1)
        return *engine.feeding(rows, 0, 1, CLOSE), self._catch_up

    def _catch_up(self) -> None:
        self._seen = self._progress()

    def absorbing(self, sums: Sums, key: int, time: int, number: int) -> Plan:
        """Follow the whole, which has just absorbed these."""
        header, steps = self.whole.state.header[0], list[Step]()
        if number and sums.samples:
            self._prepare(number, 1)
            key = key if self._timed else self._seen[0]
            steps += self._numbered[number].absorbing(sums, key, time)
            steps.append(partial(self._note_open, number))
        if header["samples"] == self._seen[2]:
            return *steps, self._catch_up
        # The whole has closed either to make way for them, or because they filled its period.
        return (self._closing, *steps) if header["open_rows"] else (*steps, self._closing)

    def _closing(self) -> Plan:
        done = partial(self._keep, (), frozenset(), self._progress())
        waiting = [each._replace(epochs=0 * each.epochs) for each in self._waiting]
        return *self._handing_out(waiting, CLOSE, 0), done

    def flushing(self) -> Plan:
        """Hand out the rows that wait, and leave their periods open."""
        given = {number for each in self._waiting for number in each.numbers.tolist()}
        done = partial(self._keep, (), self._open | given, self._seen)
        return *self._handing_out(self._waiting, WAIT, 0), done

    def _note_open(self, number: int) -> None:
        self._open |= {number}

    def _keep(
        self, waiting: tuple[_Waiting, ...], opened: frozenset[int], seen: tuple[int, int, int]
    ) -> None:
        self._waiting, self._open, self._seen = waiting, opened, seen

    def _handing_out(self, parts: Sequence[_Waiting], order: int, first_epoch: int) -> Plan:
        rows = _by_segment(parts or [_NOTHING])
        *_, keys, _, numbers, epochs = rows
        new_segment, new_key = _changes(numbers), _changes(keys)
        cuts = new_segment
        if order == CLOSE and self._timed:
            # A row that is on time closes the period before it, as it did in the whole.
            late = (keys != epochs) | bool(self.whole.aside)
            cuts = cuts | (_changes(epochs) & (late | np.roll(late, 1)))
        firsts, starts = new_segment.nonzero()[0], cuts.nonzero()[0]
        periods = np.add.reduceat(new_key | cuts, firsts, dtype=np.int64) if len(firsts) else firsts
        for number, count in zip(numbers[firsts].tolist(), periods.tolist(), strict=True):
            self._prepare(number, count)
        stops = [*starts[1:].tolist(), len(keys)]
        runs = list(zip(numbers[starts].tolist(), starts.tolist(), stops, strict=False))
        if order == CLOSE and self._open:
            idle = self._open.difference(numbers[epochs == first_epoch].tolist())
            for number in idle:
                self._prepare(number, 0)
            runs = [(number, 0, 0) for number in sorted(idle)] + runs
        return [
            partial(self._running, Rows(*rows[:4]), runs[start : start + _RUNS_AT_A_TIME], order)
            for start in range(0, len(runs), _RUNS_AT_A_TIME)
        ]

    def _running(self, rows: Rows, runs: list[tuple[int, int, int]], order: int) -> Plan:
        engines, steps = self._numbered, list[Step]()
        wary = order == CLOSE and self.whole.aside
        newest = self.whole.newest_key if wary else 0
        for number, start, stop in runs:
            steps += engines[number].feeding(rows, start, stop, WAIT if wary else order)
            if wary:
                for member in (engines[number], *engines[number].followers):
                    steps.append(partial(member.closing_up_to, newest))
        return steps

    def _prepare(self, number: int, periods: int) -> None:
        """Make room, which changes no result and so needs no step of its own."""
        engine, room = self._numbered[number], self._room.get(number, 0) - periods
        self._room[number] = room if room >= 0 else engine.reserve(periods) - periods
        if engine.horizon != self.whole.horizon:
            engine.set_horizon(self.whole.horizon)
        self._unweighed += periods
        if self._unweighed > 64 * len(self._numbered):
            self._weigh()

    def _weigh(self) -> None:
        """Share out what is spare among the chronicles, and count the bytes."""
        whole, models = self.whole, len(self.whole.names)
        members = [each for engine in self._numbered for each in (engine, *engine.followers)]
        share = whole.budget // (2 * len(members))  # they may double before the next count
        rows = capacity.chronicle_rows(whole.state, models, share, chronicle.MOST_SEGMENT_ROWS)
        for engine in self._numbered[1:]:
            engine.most_rows = self._most_rows = rows
            if len(engine.state.chronicle) > rows:
                engine.keep_chronicle()
        whole.lent = len(self.engines) * max(share, capacity.lifetime_bytes(whole.state, models))
        whole.trim_chronicle()
        self._bytes, self._unweighed = sum(each.nbytes for each in members), 0
        if self._bytes > whole.budget:
            self.packers.clear()

    def changing_models(self, names: Sequence[Name]) -> Plan:
        """Add or drop models in every segment, or refuse to."""
        if len(names) > len(self.whole.names) and len(self.engines) > self._most(len(names)):
            raise ValueError(
                f"{len(self.engines):,} segments of {len(names):,} models would be over the memory "
                f"budget of {self.whole.budget:,} bytes; remove a model or raise memory_budget"
            )
        changes = (partial(engine.changing_models, names) for engine in self.engines.values())
        inherit = partial(self._inherit, names)
        return self.flushing, *changes, inherit, self.packers.clear, self._weigh

    def _inherit(self, names: Sequence[Name]) -> None:
        if self.first_champion not in names:
            self.first_champion = self.whole.champion


_NONE = np.zeros(0, np.int64)
_NOTHING = _Waiting(np.zeros((0, 0)), np.zeros(0), _NONE, _NONE, _NONE, _NONE)


def _epochs(keys: Integers, key: int, filled: int, last: int) -> tuple[int, Integers]:
    """The key that was open before some timed rows, and that which was open after each.

    A key beyond the `last` has been set aside.
    """
    believed = np.where(keys > last, min(key, keys.min(initial=last)), keys)
    if key > last or not filled:
        opening = believed if key > last else believed[believed >= key]
        key = int(opening[0]) if len(opening) else min(key, last)
    return key, np.maximum.accumulate(np.maximum(believed, key))


def _at(rows: _Waiting, places: Integers) -> _Waiting:
    return _Waiting._make([column[places] for column in rows])


def _by_segment(parts: Sequence[_Waiting]) -> _Waiting:
    rows = _Waiting(*map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]
    return _at(rows, rows.numbers.astype(np.uint16).argsort(kind="stable"))


def _changes(column: Integers) -> Any:
    """Whether each differs from the one before."""
    changed = np.ones(len(column), bool)
    np.not_equal(column[1:], column[:-1], out=changed[1:])
    return changed
