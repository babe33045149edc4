"""Parts of the stream, each with an engine of its own that closes its periods with the whole's.

The whole stops at each close. One call then hands its rows out to their segments, keyed by the
whole's periods, and another closes those that had any. So a segment sees the whole as it then was.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._kernels.entries import CLOSE_SEATS, HAND_OUT, compiled
from .._kernels.layout import Integers, Records
from .._kernels.state import CLUSTERS, SEAT, with_clusters
from .._kernels.stepping import CLOSE, LOOK, WAIT
from .._values.checks import Notices
from .._values.config import over_budget
from .._values.inputs import Segmented
from .._values.names import Name, SegmentName, as_segment
from . import capacity, history
from .engine import NO_ROWS, Engine, Recorder, Rows, summarised
from .headers import segment_header, state_with
from .periodizer import Periodizer
from .rearranging import Sums

MOST_SEGMENTS = 10_000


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
        # The whole and its segments, and then likewise for each follower. Those close first.
        self._tiers = [self._numbered, *([follower] for follower in whole.followers)]
        self._shown = 0  # the whole's samples when they last closed
        self._unweighed = self._bytes = 0  # chances to grow since the bytes were counted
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
        if len(whole.state.clusters):
            states = list(map(with_clusters, states))
        engine = whole.alike(whole.names, states)
        if self.first_champion is not None:
            engine.deploy(self.first_champion)
        engine.keep_history()
        return engine

    def adopt(self, name: SegmentName, engine: Engine) -> None:
        """Take on an engine, which is new or has been loaded."""
        whole, number = self.whole, len(self._numbered)
        if number == 1:
            self._shown = self._periodizer.position.samples
        engine.segment, engine.unannounced, engine.told = name, whole.unannounced, whole.told
        engine.whole, engine.most_rows = whole, self._most_rows
        for tier, member in zip(self._tiers, (engine, *engine.followers), strict=True):
            _seat(member, tier)
        for follower in engine.followers:
            follower.state.header["borrows"] = 0
        if self.recorder_for:
            engine.record(self.recorder_for(name))
        self._numbers[name], self.engines[name] = number, engine
        if number & (number - 1) == 0:
            self._weigh()

    def feed(self, rows: Rows, stop: int, numbers: Integers | None, order: int = WAIT) -> None:
        """Run rows in the whole and in their segments, taking any turns on the way."""
        whole, row, routes = self.whole, 0, None
        if self.engines and numbers is not None:
            routes = np.concatenate([numbers[:stop], rows.keys[:stop]])
        while True:
            start, going = row, False
            if self.engines or whole.limits:
                key = whole.state.header[0]["open_key"]
                row, going = whole.advance(rows, stop, order, start)
            else:
                row = whole.run(rows, stop, order, start)
            done = row == stop and not going
            for follower in whole.followers:
                closing = whole.state.header[0]["paused"]
                follower.run(rows, row, CLOSE if closing else order if done else WAIT, start)
            if routes is not None and row > start:
                if not self._periodizer.timed:
                    routes[stop + start : stop + row] = key
                self._hand_out(rows, routes, start, row)
            if self.engines:
                self._close_with_whole()
            if done:
                return
            if not going:
                self._take_turn(rows.keys.item(row), rows.times.item(row))

    def _hand_out(self, rows: Rows, routes: Integers, start: int, stop: int) -> None:
        for tier in reversed(self._tiers):
            row = start
            while (row := _ask(tier[0], HAND_OUT, rows, routes, row, stop)) < stop:
                self._prepared(tier[routes[row]])

    def _close_with_whole(self) -> None:
        header = self.whole.state.header[0]
        if header["samples"] == self._shown or header["reviewing"]:
            return
        self._shown = header["samples"]
        for tier in reversed(self._tiers):
            number, end = 0, len(tier)
            while (number := _ask(tier[0], CLOSE_SEATS, NO_ROWS, NO_ROWS.keys, number, end)) < end:
                self._prepared(tier[number]).run(NO_ROWS, 0, CLOSE)

    def _prepared(self, engine: Engine) -> Engine:
        """With its errand run, with room for a period, and with the whole's horizon."""
        engine.reserve(2)
        engine.attend()
        if engine.horizon != self.whole.horizon:
            engine.set_horizon(self.whole.horizon)
        self._unweighed += 1
        if self._unweighed > len(self._numbered):
            self._weigh()
        return engine

    def _take_turn(self, key: int, time: int) -> None:
        show, go_back = self._periodizer.turn_at(key, time)
        if show:
            self.show_late()
        for engine in self._numbered if go_back else ():
            for member in (engine, *engine.followers):
                member.go_back(key, time)

    def show_late(self) -> None:
        """Give the late rows a close of their own."""
        open_key = self._periodizer.position.key
        for tier in reversed(self._tiers):
            tier[0].show_before(open_key)
            for number in np.flatnonzero(tier[0].state.seats["open"]):
                self._prepared(tier[number]).show_before(open_key)
        self._shown = self._periodizer.position.samples

    def absorb(self, sums: Sums, key: int, time: int, number: int) -> None:
        """Fold summarised rows into the whole, and into their segment."""
        whole, timed = self.whole, self._periodizer.timed
        if timed and sums.samples and not whole.run(summarised(key, time, 1), 1, LOOK):
            self._take_turn(key, time)
        own_key = key if timed else self._periodizer.position.key
        _absorb(whole, sums, key, time)
        # The whole may have closed either to make way for them, or because they filled its period.
        if self.engines and self._periodizer.position.filled:
            self._close_with_whole()
        if number and sums.samples:
            _absorb(self._prepared(self._numbered[number]), sums, own_key, time)
            for tier in self._tiers:
                tier[0].state.seats[number]["open"] = 1
        if self.engines:
            self._close_with_whole()

    def _weigh(self) -> None:
        """Share out what is spare among the histories, and count the bytes."""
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

    def count_units(self) -> None:
        """From now on, or refuse."""
        members = [engine for tier in self._tiers for engine in tier]
        needed = sum(each.nbytes + len(each.state.series) * CLUSTERS.itemsize for each in members)
        if needed > self.whole.budget:
            said = f"with units the state would take {needed:,} bytes, over the memory budget"
            raise over_budget(f"{said} of {self.whole.budget:,}; watch fewer models or segments")
        for engine in members:
            engine.move_to(with_clusters(engine.state))

    def stop_borrowing(self) -> None:
        """Have each answer alone. This is not saved."""
        for header in (self.header, *(engine.state.header for engine in self.engines.values())):
            header["borrows"] = 0

    def deploy(self, model: Name) -> None:
        self.first_champion = model
        for engine in self._numbered:
            engine.deploy(model)


def _absorb(engine: Engine, sums: Sums, key: int, time: int) -> None:
    """A summary has no further measures, but their periods must keep in step."""
    for follower in engine.followers:
        follower.absorb(sums._replace(stats=np.zeros_like(sums.stats)), key, time)
    engine.absorb(sums, key, time)


def _seat(engine: Engine, tier: list[Engine]) -> None:
    """Add an engine to those that the first one's kernels take along."""
    seats, engine.number, moving = tier[0].state.seats, len(tier), [engine]
    tier.append(engine)
    if len(seats) < len(tier):
        seats, moving = np.append(seats, np.zeros(len(tier), SEAT)), tier
    for each in moving:
        each.move_to(dataclasses.replace(each.state, seats=seats))
    header = engine.state.header[0]
    seats[engine.number]["open"] = header["open_rows"] + header["late_rows"] > 0


def _ask(whole: Engine, order: int, rows: Rows, keys: Integers, start: int, stop: int) -> int:
    losses, weights, _, times = rows
    kernels = compiled()
    pin = whole.state.pin or kernels.pinned(whole.state)
    return kernels.advance(pin, losses, weights, keys, times, start, stop, order)[0]
