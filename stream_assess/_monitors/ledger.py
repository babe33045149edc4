"""Predictions that wait for their labels."""

import collections
import datetime as dt
import heapq
import numbers
import os
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Self

import numpy as np

from .._kernels.layout import NO_TIME
from .._scoring.losses import is_missing
from .._scoring.scorer import LossFunction, Scorer
from .._values.checks import real_number, whole_number
from .._values.clock import as_clock, now, refuse_leap
from .._values.inputs import as_weight
from .._values.notices import Notices
from .._values.results import Event
from .._values.times import SECOND, as_datetime, as_micros
from .monitor import Monitor
from .saving import cores, storage
from .saving.literals import decoded, encoded, encoded_id

Age = str | dt.timedelta | float | None

MAX_PENDING = 100_000
_COUNTS = ("expired", "repeated", "unknown")


class Entry(NamedTuple):
    serials: tuple[int, ...]  # of the models that made the predictions
    predictions: list[Any]
    weight: float
    time: int  # as given, or NO_TIME
    recorded: int  # by the wall clock, where periods need a time and none was given
    born: int  # what its age counts from, where there is a max_age


class Ledger:
    """Holds predictions by id, and gives their losses to a monitor when the labels come.

    A label is scored against what was predicted before it was known, in the period of the
    prediction. Any thread may record, label or save.

    >>> import stream_assess as sa
    >>> ledger = sa.Ledger(sa.Monitor(["old", "new"]), loss="absolute")
    >>> ledger.record("order-1", {"old": 30.0, "new": 24.0})
    >>> ledger.record("order-2", {"old": 12.0, "new": 11.0})
    >>> ledger.label("order-1", 25.0)
    True
    >>> ledger.monitor.best, ledger.pending
    ('new', 1)

    Args:
        monitor: Where the losses go.
        loss: "squared", "absolute", "zero-one", "log", "brier", "pinball:Q" for the quantile Q,
            or a function of `(y_true, y_pred)`.
        max_pending: The most predictions that may wait; the first recorded expires first. As
            many labelled ids are remembered, to recognise repeats.
        max_age: How much older than the newest prediction another may be before it expires: a
            duration such as "30d", a timedelta, or seconds.
    """

    def __init__(
        self,
        monitor: Monitor,
        *,
        loss: str | LossFunction = "squared",
        max_pending: int = MAX_PENDING,
        max_age: Age = None,
    ) -> None:
        if not isinstance(monitor, Monitor):
            raise TypeError(f"expected a Monitor, not {type(monitor).__name__}")
        self._monitor = monitor  # its lock guards the ledger too, so the two are saved in step
        self._scorer = Scorer(loss)
        if self._scorer.name and monitor._engine.state.header[0]["sign"] < 0:
            raise ValueError(
                f"{loss!r} is a loss, but the monitor has higher_is_better=True and would pick "
                "the worst model; drop that option, or pass a function that gives a score"
            )
        self._max_pending = whole_number("max_pending", max_pending)
        self._max_age = _as_age(max_age)
        self._pending: collections.OrderedDict[Hashable, Entry] = collections.OrderedDict()
        self._labelled: collections.OrderedDict[Hashable, None] = collections.OrderedDict()
        # A heap of (born, serial, id), since times may come in any order. Ids that are no longer
        # pending are skipped when they surface.
        self._births: list[tuple[int, int, Hashable]] = []
        self._serial = 0
        self._newest_time = NO_TIME
        self._counts = Notices()

    def record(
        self, sample_id: Hashable, predictions: Any, *, t: Any = None, w: float = 1.0
    ) -> None:
        """Hold one sample's predictions: a mapping or sequence, or a lone one for one model.

        NaN, None, `{}` and absence mean that a model made none. `t` is the sample's time, which
        timed periods take to be now if it is left out, and `w` is its weight. For an id that is
        pending or labelled already, the first predictions stand.
        """
        with self._monitor._lock:
            row = self._scorer.row(predictions, self._monitor._engine.positions)
            self._hold(sample_id, self._entry(self._monitor._serials, row, t, as_weight(w)))

    def label(self, sample_id: Hashable, y: Any, *, t: Any = None, w: float | None = None) -> bool:
        """Score an id's predictions. Returns False, and counts why, if none are pending.

        `t` is used only if the predictions had no time; `w` replaces their weight. If this raises,
        they are still pending.
        """
        with self._monitor._lock:
            _check_id(sample_id)
            if sample_id not in self._pending:
                self._note_stray(sample_id)
                return False
            self._settle(sample_id, y, t, w)
        self._announce()
        return True

    @property
    def monitor(self) -> Monitor:
        """Where the losses go."""
        return self._monitor

    @property
    def pending(self) -> int:
        """How many predictions wait for a label."""
        return len(self._pending)

    @property
    def expired(self) -> int:
        """How many predictions were dropped unscored, for `max_pending` or `max_age`."""
        return self._counts["expired"]

    @property
    def repeated(self) -> int:
        """How many times an id was recorded or labelled again, to no effect."""
        return self._counts["repeated"]

    @property
    def unknown(self) -> int:
        """How many labels came for an id that was never recorded, or has expired."""
        return self._counts["unknown"]

    def __repr__(self) -> str:
        counts = ", ".join(f"{name}={getattr(self, name)}" for name in ("pending", *_COUNTS))
        return f"Ledger({counts})"

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the ledger and its monitor to one file, as `Monitor.save` does.

        An id or prediction that would not come back the same is refused, and nothing is written.
        """
        storage.write(path, "ledger", self._contents, overwrite=overwrite)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        loss: str | LossFunction | None = None,
        on_event: Callable[[Event], object] | None = None,
        memory_budget: int | None = None,
    ) -> Self:
        """Go on from a saved ledger. Functions are not saved: pass `loss` and `on_event` again."""
        with storage.opened(path, "ledger", memory_budget) as contents:
            parts, fields = cores.restore(contents, memory_budget), contents.fields["ledger"]
            name, restored = fields["loss"], _restored(fields)
        if loss is None and name is None:
            raise TypeError(f"{path} was saved with a loss function; pass it again as loss=")
        ledger = cls(Monitor._from_parts(parts, on_event), loss=name if loss is None else loss)
        vars(ledger).update(restored)
        ledger._sort_births()
        return ledger

    def _contents(self) -> storage.Contents:
        with self._monitor._lock:  # only copy here: writing the entries out takes far longer
            fields, arrays = self._monitor._contents()
            pending, labelled = list(self._pending.items()), list(self._labelled)
            own: dict[str, Any] = {
                "loss": self._scorer.name,
                "max_pending": self._max_pending,
                "max_age": self._max_age,
                "newest_time": self._newest_time,
                "counts": {name: self._counts[name] for name in _COUNTS},
            }
        rosters: dict[tuple[int, ...], int] = {}
        own["pending"] = [
            [
                encoded_id(sample_id),
                rosters.setdefault(serials, len(rosters)),
                encoded(predictions, "the prediction"),
                *rest,
            ]
            for sample_id, (serials, predictions, *rest) in pending
        ]
        own["rosters"], own["labelled"] = list(rosters), [encoded_id(each) for each in labelled]
        return storage.Contents(fields | {"ledger": own}, arrays)

    def _entry(self, serials: tuple[int, ...], row: list[Any], t: Any, w: float) -> Entry:
        monitor = self._monitor
        if t is not None:
            time = as_micros(t, monitor._clock.zone)
            refuse_leap(time, max(self._newest_time, monitor._intake.newest_time))
            return Entry(serials, row, w, time, NO_TIME, time)
        recorded = now() if monitor._timed or self._max_age else NO_TIME
        # Where predictions have times of their own, the wall clock says nothing about age.
        born = recorded if self._newest_time == NO_TIME else self._newest_time
        return Entry(serials, row, w, NO_TIME, recorded if monitor._timed else NO_TIME, born)

    def _hold(self, sample_id: Hashable, entry: Entry) -> None:
        _check_id(sample_id)
        if sample_id in self._pending or sample_id in self._labelled:
            self._counts.note("repeated", "the id %r was recorded again, to no effect", sample_id)
            return
        self._pending[sample_id] = entry
        self._newest_time = max(self._newest_time, entry.time)
        if self._max_age:
            self._serial += 1
            heapq.heappush(self._births, (entry.born, self._serial, sample_id))
            self._expire_before(max(entry.born, self._newest_time) - self._max_age)
        if len(self._pending) > self._max_pending:
            self._expire(next(iter(self._pending)), "max_pending")

    def _expire_before(self, horizon: int) -> None:
        while self._births and self._births[0][0] < horizon:
            born, _, sample_id = heapq.heappop(self._births)
            if sample_id in self._pending and self._pending[sample_id].born == born:
                self._expire(sample_id, "max_age")
        if len(self._births) > 2 * len(self._pending) + 64:
            self._sort_births()

    def _sort_births(self) -> None:
        entries = self._pending.items() if self._max_age else ()
        self._births = sorted((e.born, n, sample_id) for n, (sample_id, e) in enumerate(entries))
        self._serial = len(self._births)

    def _expire(self, sample_id: Hashable, limit: str) -> None:
        self._release(sample_id)
        self._counts.note("expired", "a prediction expired with no label, past %s", limit)

    def _settle(self, sample_id: Hashable, y: Any, t: Any, w: float | None) -> None:
        self._score(self._pending[sample_id], y, t, w)
        self._release(sample_id)
        self._remember(sample_id)

    def _release(self, sample_id: Hashable) -> None:
        del self._pending[sample_id]

    def _remember(self, sample_id: Hashable) -> None:
        self._labelled[sample_id] = None
        if len(self._labelled) > self._max_pending:
            self._labelled.popitem(last=False)

    def _note_stray(self, sample_id: Hashable) -> None:
        if sample_id in self._labelled:
            self._counts.note("repeated", "the id %r was labelled again, to no effect", sample_id)
        else:
            self._counts.note("unknown", "a label came for the unknown id %r", sample_id)

    def _score(self, entry: Entry, y: Any, t: Any, w: float | None) -> None:
        """Give the monitor one row, or raise and give it nothing. Events wait for `_announce`."""
        monitor = self._monitor
        serials, predictions, weight, time, recorded, _ = entry
        if serials is not monitor._serials and serials != monitor._serials:
            by_serial = dict(zip(serials, predictions, strict=True))
            predictions = [by_serial.get(serial) for serial in monitor._serials]
        if time != NO_TIME or (t is None and recorded != NO_TIME):
            t = as_datetime(max(time, recorded), dt.UTC)
        losses = self._scorer.losses(predictions, y)
        monitor._intake.add(losses, weight if w is None else as_weight(w), *monitor._place(t))

    def _announce(self) -> None:
        """Only once the ledger is whole again, since a callback may use it, or save it."""
        if self._monitor._engine.events or self._monitor._cautions.active:
            self._monitor._announce()


def _restored(fields: dict[str, Any]) -> dict[str, Any]:
    """A ledger's attributes, from what `_contents` wrote."""
    rosters = [tuple(map(int, serials)) for serials in fields["rosters"]]
    pending = collections.OrderedDict()
    for sample_id, roster, written, weight, *times in fields["pending"]:
        entry = Entry(rosters[roster], decoded(written), as_weight(weight), *map(int, times))
        if len(entry.predictions) != len(entry.serials):
            raise ValueError("predictions do not fit their models")
        pending[decoded(sample_id)] = entry
    return {
        "_max_pending": whole_number("max_pending", fields["max_pending"]),
        "_max_age": whole_number("max_age", fields["max_age"], least=0),
        "_newest_time": int(fields["newest_time"]),
        "_counts": Notices({name: int(fields["counts"][name]) for name in _COUNTS}),
        "_labelled": collections.OrderedDict.fromkeys(map(decoded, fields["labelled"])),
        "_pending": pending,
    }


def _check_id(sample_id: Hashable) -> None:
    if type(sample_id) is str or type(sample_id) is int:
        return
    try:
        hash(sample_id)
    except TypeError:
        raise TypeError(f"an id must be hashable, such as text, not {sample_id!r}") from None
    if not isinstance(sample_id, tuple) and is_missing(sample_id):
        raise ValueError(f"the id is missing ({sample_id!r})")


def _as_age(age: Age) -> int:
    """In microseconds; 0 for no limit."""
    if age is None:
        return 0
    try:
        if isinstance(age, numbers.Real) and not isinstance(age, np.timedelta64):
            micros = round(real_number("max_age", age) * SECOND)
        else:
            micros = as_clock(age, "UTC").micros
    except (TypeError, ValueError):
        micros = 0
    if micros <= 0:
        raise ValueError(
            "max_age must be a positive duration of fixed length, such as '90min', '30d', "
            f"a timedelta or a number of seconds, not {age!r}"
        )
    return min(micros, 2**61)
