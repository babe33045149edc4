"""Finding the predictions that a label belongs to. docs/river.md states the contract."""

import array
import bisect
import collections
import dataclasses
import datetime as dt
import fractions
import functools
import hashlib
import math
import numbers
import operator
import pickle
import sys
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Literal

from .._kernels.layout import NO_TIME
from .._monitors.ledger_core import MemoryLedger, check_id
from .._monitors.pending import Entry, MemoryStore

_CONVINCING = 12  # labels that fit a pattern, after which it is no longer put down to chance

# Late labels take the oldest prediction. Prompt ones take the new one, and the older ones were
# idle calls. Where that is only presumed, they take the new one but strike off the oldest, which
# keeps the queue right should they prove to be late.
Timing = Literal["late", "presumed", "prompt"]


@dataclasses.dataclass(eq=False, slots=True)
class _Call:
    """Equal calls in a row to predict, with no id. They wait as one prediction."""

    features: bytes
    number: int
    count: int = 1

    @property
    def id(self) -> tuple[bytes, int]:
        return self.features, self.number


class IndexedStore(MemoryStore):
    """A store that can also find, by their features, the predictions that came with no id."""

    def __init__(self, *bounds: int) -> None:
        super().__init__(*bounds)
        self.calls: dict[Hashable, _Call] = {}
        self.queues: dict[bytes, list[_Call]] = {}  # oldest first

    def index(self, call: _Call) -> None:
        self.calls[call.id] = call
        self.queues.setdefault(call.features, []).append(call)

    def remove(self, sample_id: Hashable) -> None:
        super().remove(sample_id)
        if call := self.calls.pop(sample_id, None):
            self.queues[call.features].remove(call)
            if not self.queues[call.features]:
                del self.queues[call.features]


@dataclasses.dataclass
class _Order:
    """What the order of calls has shown. A call is new if it was made since the last label."""

    timing: Timing = "late"
    lead: int = 0  # of the labels that followed their prediction, over those that were late
    numbered: int = 0  # the newest call's number
    labelled: int = 0  # and what that was at the last label
    new_calls: int = 0
    fresh_start: bool = True  # the last label left nothing waiting
    asks_once: bool = False  # some sample was asked about only once

    def judge(
        self, calls: list[_Call], *, just_asked: bool, alone: bool, recurs: bool, spare: bool
    ) -> tuple[Timing, int]:
        """The timing and the lead, given a label for whose features these calls wait.

        Args:
            just_asked: The very last call is among them.
            alone: One prediction waits, and no other of any kind.
            recurs: The last label had these features too.
            spare: And its prediction was asked for again, perhaps for this label's sample.
        """
        late: tuple[Timing, int] = "late", min(self.lead, 0) - 1
        if not calls or calls[-1].number <= self.labelled:  # none is new
            return late
        if self.fresh_start:  # then every call is new, however late the label is
            if alone:
                return "presumed" if spare else "prompt", 0
            if just_asked and (self.timing != "prompt" or len(calls) > 1):
                return "presumed", 0
            return ("prompt", 0) if self.timing == "prompt" else late
        if self.timing == "prompt" or (calls[0].number > self.labelled and not spare):
            return "prompt", self.lead + 1
        if calls[-1].count < self.new_calls:  # other samples were predicted as well
            return late
        lead = self.lead + (not recurs)  # a run of equal features looks prompt at any delay
        return "presumed" if self.timing == "presumed" or lead >= _CONVINCING else "late", lead


@dataclasses.dataclass
class _Wrapper:
    """The signs of a wrapper that predicts again as it teaches, as `RegressionJackknife` does.

    Its calls come straight before every label, and always find their sample waiting already. Chance
    can do the same for a while, so they are only suspects until one of them would be scored.
    """

    calls_per_label: int = sys.maxsize  # the fewest such calls that any label has had
    suspects: list[Hashable] = dataclasses.field(default_factory=list)  # the calls' ids
    interleaved: bool = False  # other calls came too, as they do not in a prompt loop
    certain: bool = False

    def suspect(self, calls: list[_Call], *, others_came: bool) -> list[Hashable]:
        """Note the newest of the calls that wait for a label. Returns those now known as its."""
        if self.certain:
            return [calls[-1].id]
        must_decide = calls[0].id in self.suspects or len(self.suspects) >= _CONVINCING
        self.suspects.append(calls[-1].id)
        self.interleaved |= others_came
        self.certain = self.interleaved and must_decide
        if not self.interleaved and len(self.suspects) > _CONVINCING:
            self.calls_per_label = 0  # they were idle calls in a prompt loop
        return self.suspects if self.certain else []


class Matcher:
    """Takes predictions and labels to a ledger. Every method needs the core's lock."""

    def __init__(self, ledger: MemoryLedger) -> None:
        self.ledger, self._order, self._wrapper = ledger, _Order(), _Wrapper()
        self.guessed = False  # whether a label has passed over an older prediction
        self.old_fingerprint: Callable[[Any], bytes] | None = None  # of calls from an old pickle
        # The features of a batch's rows as they were predicted; None where two had one index.
        self._by_index = collections.OrderedDict[Hashable, bytes | None]()
        self._last_call: _Call | None = None  # if no label has come since
        self._methods: set[str] = set()  # that have asked for it
        self._last_match: tuple[_Call, Entry] | None = None  # with its count of calls to spare

    @property
    def store(self) -> IndexedStore:
        return self.ledger.store  # type: ignore[return-value]

    def hold(self, x: Any, entry: Entry, sample_id: Hashable, method: str, index: Hashable) -> None:
        """Let predictions wait. `index` is their row's, in a batch."""
        store, order, last = self.store, self._order, self._last_call
        if sample_id is not None:
            check_id(sample_id)
            if not store.find([sample_id]):
                self.ledger.hold(sample_id, entry)
            return
        features = fingerprint(x)
        if index is not None:
            clash = self._by_index.get(index, features) != features
            self._by_index[index] = None if clash else features
            if len(self._by_index) > store.max_pending:
                self._by_index.popitem(last=False)
        held = store.entries.get(last.id) if last and last.features == features else None
        if last and held and entry.time in (held.time, NO_TIME):
            if method not in self._methods:  # such as an interval, beside the prediction
                self._methods.add(method)
                return
            last.count += 1
            self.ledger.pace.recorded += 1
        else:
            order.numbered += 1
            self._last_call = call = _Call(features, order.numbered)
            store.index(call)
            self.ledger.hold(call.id, entry)
        order.new_calls += 1
        self._methods = {method}

    def score(
        self, x: Any, y: Any, sample_id: Hashable, t: Any, w: float | None, index: Hashable
    ) -> Entry | None:
        """Score a label's predictions, and return them with the weight and time that counted."""
        store, order = self.store, self._order
        entry = store.entries.get(sample_id)
        features = self._features_of(x) if entry is None or self._last_call else b""
        self._drop_wrappers_calls(features, has_id=entry is not None)
        if entry:
            entry = self.score_entry(entry, y, t, w, sample_id)
        elif sample_id not in store.labelled:
            # A pipeline hands ids to `learn_many`, never to `predict_many`.
            if sample_id == index and (as_predicted := self._by_index.get(index)) in store.queues:
                features = as_predicted or features
            entry = self._score_by_features(features, y, t, w)
            if entry and sample_id is not None:
                store.remember(sample_id)
        self._by_index.pop(index, None)
        self._last_call, order.new_calls, order.labelled = None, 0, order.numbered
        order.fresh_start = not store.entries
        return entry

    def score_entry(self, entry: Entry, y: Any, t: Any, w: float | None, *ids: Hashable) -> Entry:
        _, weight, time = self.ledger.score(entry, y, t, w, ids)
        return entry._replace(weight=weight, time=time)

    def _features_of(self, x: Any) -> bytes:
        features = fingerprint(x)
        if self.old_fingerprint and features not in self.store.queues:
            old = self.old_fingerprint(x)
            return old if old in self.store.queues else features
        return features

    def _score_by_features(self, features: bytes, y: Any, t: Any, w: float | None) -> Entry | None:
        store, order = self.store, self._order
        calls, spare = store.queues.get(features, []), self._spare(features)
        if not calls and not spare:
            return None
        timing, lead = order.judge(
            calls,
            just_asked=bool(calls) and calls[-1] is self._last_call,
            alone=len(store.entries) == 1,
            recurs=self._last_match is not None and self._last_match[0].features == features,
            spare=spare is not None,
        )
        older = bisect.bisect_right(calls, order.labelled, key=operator.attrgetter("number"))
        # The calls that the label is done with. The last is its own, unless a spare one is.
        done = calls[: older + 1] if timing == "prompt" else [] if spare else calls[:1]
        call, entry = spare if spare and not done else (done[-1], store.entries[done[-1].id])
        taken = store.entries[calls[older].id] if timing == "presumed" else entry
        scored = self.score_entry(taken, y, t, w)

        order.timing, order.lead = timing, lead
        order.asks_once |= bool(done) and call.count == 1
        self.guessed |= timing != "late" and older > 0
        for each in done:
            store.remove(each.id)
        call.count -= 1
        self._last_match = call, entry._replace(number=entry.number + 1) if call.count else entry
        return scored

    def _spare(self, features: bytes) -> tuple[_Call, Entry] | None:
        """Equal calls in a row were for as many samples, if their labels come in a row too."""
        match, calls, order = self._last_match, self.store.queues.get(features), self._order
        if not match or match[0].features != features or not match[0].count:
            return None
        # But not if the next sample was asked about several times as well, as all may be.
        habit = calls and calls[0].number == match[0].number + 1 and calls[0].count > 1
        return None if habit and not (order.asks_once and order.timing == "late") else match

    def _drop_wrappers_calls(self, features: bytes, *, has_id: bool) -> None:
        """Before a label for these features is matched."""
        store, order, last = self.store, self._order, self._last_call
        calls, extra = store.queues.get(features, []), 0
        if last and calls and last is calls[-1]:
            was_waiting = has_id or len(calls) > 1 or self._spare(features)
            extra = last.count if was_waiting else last.count - 1
        if order.fresh_start or not extra:
            self._wrapper = _Wrapper(extra)
        wrapper = self._wrapper
        extra = wrapper.calls_per_label = min(wrapper.calls_per_label, extra)
        if not extra:
            return
        others_came = order.new_calls > extra and not order.fresh_start
        its_calls = [calls[-1].id] if has_id else wrapper.suspect(calls, others_came=others_came)
        for call in filter(None, map(store.calls.get, its_calls)):
            call.count -= extra
            if call.count <= 0:
                store.remove(call.id)
        if wrapper.interleaved:
            order.timing = "late"

    def capture(self) -> dict[str, Any]:
        match = self._last_match
        return {
            "order": dataclasses.asdict(self._order),
            "wrapper": dataclasses.asdict(self._wrapper),
            "calls": list(map(dataclasses.astuple, self.store.calls.values())),
            "by_index": dict(self._by_index),
            "last_call": self._last_call and self._last_call.id,
            "methods": set(self._methods),
            "last_match": match and (dataclasses.astuple(match[0]), tuple(match[1])),
            "old_fingerprints": self.old_fingerprint is not None and bool(self.store.calls),
        }

    def restore(self, fields: dict[str, Any]) -> None:
        """After the ledger's own `restore`."""
        self._order, self._methods = _Order(**fields["order"]), fields["methods"]
        self._wrapper = _Wrapper(**fields["wrapper"])
        for each in fields["calls"]:
            self.store.index(_Call(*each))
        self._by_index.update(fields["by_index"])
        self._last_call = self.store.calls.get(fields["last_call"])
        if match := fields["last_match"]:
            self._last_match = _Call(*match[0]), Entry(*match[1])


def fingerprint(x: Any) -> bytes:
    """A digest that is equal for equal features, in any order, of any types and in any process."""
    if not isinstance(x, (dict, Mapping)):  # text pipelines take bare text
        return digest(repr(_canonical(x)).encode())
    names, prefix = _layout(tuple(x))
    values = [_canonical(x[name]) for name in names]
    if all(type(value) is float for value in values):
        return digest(prefix + array.array("d", values).tobytes())
    return digest(prefix + repr(values).encode())


@functools.lru_cache(maxsize=16)
def _layout(names: tuple[Any, ...]) -> tuple[list[Any], bytes]:
    written = {name: repr(_canonical(name)) for name in names}
    return sorted(names, key=written.__getitem__), digest(repr(sorted(written.values())).encode())


def _canonical(value: Any) -> Any:
    if isinstance(value, (float, int)) and abs(value) <= 2**53:
        return float(value) + 0.0  # which makes -0.0 into 0.0
    if isinstance(value, str):
        return value if type(value) is str else "".join(value)  # plain, also from an enum
    if isinstance(value, Mapping):
        return fingerprint(value)
    if hasattr(value, "tolist"):  # numpy's repr leaves out the middle of a long array
        value = value.tolist()
    if isinstance(value, numbers.Number):
        return _number(value)
    if isinstance(value, dt.datetime):  # the same in any zone, and for pandas' times as Python's
        return {"time": (value.astimezone(dt.UTC) if value.tzinfo else value).isoformat()}
    if isinstance(value, list | tuple):
        return list(map(_canonical, value))
    if isinstance(value, set | frozenset):
        return sorted(repr(_canonical(item)) for item in value)
    return without_address(value)


def without_address(value: Any) -> Any:
    if repr(value) != object.__repr__(value):
        return value
    try:
        return pickle.dumps(value)
    except Exception:  # the other features must tell such samples apart
        return type(value).__name__


def _number(value: Any) -> Any:
    """A float if one equals it, and else a fraction. All NaNs are one."""
    if value != value:
        return math.nan
    if value.imag:
        return complex(value) + 0j
    if (abs(value) <= sys.float_info.max and float(value.real) == value) or abs(value) == math.inf:
        return float(value.real) + 0.0
    return fractions.Fraction(*value.as_integer_ratio())


def digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=16).digest()
