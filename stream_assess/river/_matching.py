"""Finding the predictions that a label belongs to, when river gives no id."""

import dataclasses
import warnings
from collections.abc import Hashable
from typing import Any

from .._monitors.ledger import Entry, Ledger
from .._values.inputs import as_weight
from .._values.names import Name
from ._fingerprint import fingerprint
from ._panel import Panel

# By how many the labels that look prompt must outnumber those that were late, to be presumed so.
_CONVINCING_LEAD = 12
_UNMATCHED = (
    "a label matched no waiting prediction, so the candidates predicted again, which flatters "
    "quick learners if labels come late. Pass sample_id= to predict_one and learn_one, or move "
    "steps such as a scaler inside the candidates"
)
_AMBIGUOUS = (
    "a label matched both the prediction just made and an older one with the same features. The "
    "older one was taken for an extra call and not scored, which is wrong if labels come late. "
    "Pass sample_id= to predict_one and learn_one to say which is meant"
)


@dataclasses.dataclass(eq=False, slots=True)
class _Call:
    """The id of a call to predict that had none."""

    features: bytes
    number: int
    labels_before: int
    # How often it was repeated at once: for the same sample, or for others that look the same.
    echoes: int = 0


class MatchingLedger(Ledger):
    """A ledger that can also match a label to predictions by the content of the features.

    Where several predictions wait for the same features, each may be a sample of its own, or all
    but one may be idle calls. While labels come late the oldest is taken, and while they come at
    once, the one made since the last label.

    Idle calls before a prompt loop look just like late labels whose features recur in step with
    the delay. If the first label is for the latest call, or most labels look prompt, they are
    presumed so: the new prediction is scored, but the oldest is struck off, which keeps the queue
    right should the labels turn out to be late.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.repredicted = 0
        self._waiting: dict[bytes, list[_Call]] = {}
        self._calls = self._labels = 0
        self._prompt = self._presumed_prompt = False
        self._lead = 0
        self._last_novelty = -1  # the count of labels when a call last found none of its kind
        self._warned: set[str] = set()
        self._last_call: tuple[_Call, Any] | None = None  # and its time
        self._last_match: tuple[_Call, Entry] | None = None
        self._last_batch: tuple[int, list[bytes], list[Any]] | None = None
        # Most labels follow their prediction at once, so the first call after a label waits here,
        # with no fingerprint and no entry, until something else happens.
        self._on_hand: tuple[dict[Any, Any], tuple[int, ...], list[Any]] | None = None
        self._timeless = not (self._monitor._timed or self._max_age)

    @property
    def pending(self) -> int:
        """How many predictions wait for a label."""
        return len(self._pending) + (self._on_hand is not None)

    def predicted(
        self, x: Any, names: tuple[Name, ...], row: list[Any], sample_id: Hashable, t: Any
    ) -> None:
        if self._on_hand:
            self._file_away()
        serials = self._serials_of(names)
        if (
            sample_id is None
            and t is None
            and self._last_call is None
            and self._timeless
            and type(x) is dict
            and len(self._pending) < self._max_pending
        ):
            self._on_hand = x.copy(), serials, row
            return
        with self._monitor._lock:
            entry = self._entry(serials, row, t, 1.0)
            if sample_id is None:
                self._hold_by_content(fingerprint(x), entry)
            elif sample_id not in self._pending and sample_id not in self._labelled:
                self._hold(sample_id, entry)

    def repeats_last_batch(self, rows: list[Any], times: list[Any]) -> bool:
        """Whether these very rows were the last to be predicted, with no label since."""
        last, self._last_batch = self._last_batch, (self._labels, [*map(fingerprint, rows)], times)
        return last == self._last_batch

    def labelled(
        self, x: Any, y: Any, panel: Panel, sample_id: Hashable, t: Any, w: float | None
    ) -> None:
        """Score by id, else by content, and only then by predicting again."""
        if self._on_hand:
            features, serials, row = self._on_hand
            plain = sample_id is None and t is None and serials == self._monitor._serials
            if plain and (self._prompt or not self._pending) and _equal(x, features):
                losses, weight = self._scorer.losses(row, y), w if w is None else as_weight(w)
                self._on_hand = self._last_match = None
                self._prompt = True
                self._labels += 1
                if weight is None:
                    self._monitor.update(losses)
                else:
                    self._monitor.update(losses, w=weight)
                return
            self._file_away()
        with self._monitor._lock:
            if sample_id in self._pending:
                self._settle(sample_id, y, t, w)
            elif sample_id is None:
                if not self._score_by_content(fingerprint(x), y, t, w):
                    self._predict_again(x, y, panel, t, w)
            elif sample_id in self._labelled or not self._score_by_content(fingerprint(x), y, t, w):
                self._note_stray(sample_id)
            else:
                self._remember(sample_id)
            self._labels += 1
            self._last_call = None
        self._announce()

    def _serials_of(self, names: tuple[Name, ...]) -> tuple[int, ...]:
        """With -1 for a candidate that was removed through the monitor."""
        monitor = self._monitor
        if names == monitor._engine.names:
            return monitor._serials
        serials = dict(zip(monitor.models, monitor._serials, strict=True))
        return tuple(serials.get(name, -1) for name in names)

    def _file_away(self) -> None:
        if self._on_hand:
            (x, serials, row), self._on_hand = self._on_hand, None
            self._hold_by_content(fingerprint(x), self._entry(serials, row, None, 1.0))

    def _hold_by_content(self, features: bytes, entry: Entry) -> None:
        if self._last_call:
            last, time = self._last_call
            if last.features == features and time == entry.time:
                last.echoes += 1
                return
        self._calls += 1
        call = _Call(features, self._calls, self._labels)
        self._last_call = call, entry.time
        if features not in self._waiting:
            self._last_novelty = self._labels
        self._waiting.setdefault(features, []).append(call)
        self._hold(call, entry)

    def _score_by_content(self, features: bytes, y: Any, t: Any, w: float | None) -> bool:
        calls = self._waiting.get(features, [])
        any_new = bool(calls) and calls[-1].labels_before == self._labels
        last = self._last_match
        same = last if last and last[0].features == features else None
        # Unseen features that keep arriving suggest late labels, each after an idle call.
        looks_prompt = any_new and self._last_novelty != self._labels
        # A run of the same features looks prompt at any delay, so it counts once.
        lead = self._lead + (same is None) if looks_prompt else min(self._lead, 0) - 1
        prompt = any_new and self._prompt
        presumed = looks_prompt and (self._presumed_prompt or lead >= _CONVINCING_LEAD)
        echo = same if same and not prompt and _echo_is_next(same[0], calls) else None
        if not calls and not echo:
            return False

        older = 0
        if prompt or presumed:
            older = sum(call.labels_before < self._labels for call in calls)
            if older and not prompt:
                self._warn_once(_AMBIGUOUS)
        entry = echo[1] if echo and not presumed else self._pending[calls[older]]
        self._score(entry, y, t, w)

        self._lead, self._presumed_prompt = lead, presumed
        if echo:
            echo[0].echoes -= 1  # so it was a sample of its own
            return True
        if self._prompt or last:
            self._prompt = prompt or calls[0].labels_before == self._labels
        else:  # the very first label finds everything new, however late it is
            self._prompt = any_new and len(self._pending) == 1
            self._presumed_prompt = bool(self._last_call and self._last_call[0] is calls[-1])
        done = calls[: older + 1 if prompt else 1]
        self._last_match = done[-1], self._pending[done[-1]]
        for call in done:
            self._release(call)
        return True

    def _predict_again(self, x: Any, y: Any, panel: Panel, t: Any, w: float | None) -> None:
        # With nothing ever left waiting, this is plain training, and predicting first is fair.
        if self._pending or self.expired:
            self._warn_once(_UNMATCHED)
        entry = self._entry(self._serials_of(panel.names), panel.predict(x, t), None, 1.0)
        self._score(entry, y, t, w)
        self.repredicted += 1

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, stacklevel=5)

    def _release(self, sample_id: Hashable) -> None:
        super()._release(sample_id)
        if isinstance(sample_id, _Call):
            calls = self._waiting[sample_id.features]
            calls.remove(sample_id)
            if not calls:
                del self._waiting[sample_id.features]
            if self._last_call and self._last_call[0] is sample_id:
                self._last_call = None


def _echo_is_next(last: _Call, calls: list[_Call]) -> bool:
    """Whether a further label for the features of `last` is for an echo of it."""
    return bool(last.echoes) and not (calls and calls[0].number == last.number + 1)


def _equal(x: Any, features: dict[Any, Any]) -> bool:
    try:
        return bool(x == features)
    except (TypeError, ValueError):  # arrays among the features, which fingerprints can compare
        return False
