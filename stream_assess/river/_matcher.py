"""Finding the predictions that a label belongs to, when river gives no id."""

import bisect
import collections
import dataclasses
import warnings
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

from .._kernels.layout import NO_TIME
from .._monitors.backlog import Backlog
from .._monitors.grading import Entry, Grade
from .._monitors.monitor import UNIT_WEIGHT
from .._values.inputs import as_weight
from .._values.names import Name
from .._values.times import as_micros
from ._callers import is_for_a_bandit, is_for_a_wrapper
from ._cold_start import ColdStart
from ._dating import NO_TIME_GIVEN
from ._fingerprint import fingerprint
from ._panel import Panel
from ._timing import Signs, Timing, new_lead, next_timing, timing_of_label

_UNMATCHED = (
    "a label matched no waiting prediction, so the candidates predicted again, which flatters "
    "quick learners if labels come late. Pass sample_id= to predict_one and learn_one, or move "
    "steps such as a scaler inside the candidates. For a pipeline's mini-batches, give pandas "
    "frames an index that no two samples share, and pass sample_id=X.index to learn_many"
)
_AMBIGUOUS = (
    "a label matched both the prediction just made and an older one with the same features. The "
    "older one was taken for an extra call and not scored, which is wrong if labels come late. "
    "Pass sample_id= to predict_one and learn_one to say which is meant"
)
_UNDATED = NO_TIME_GIVEN + (
    "Give the tournament the same moment=, or pass t=. If now is meant, pass "
    "moment=lambda x: time.time()"
)
_SAVED = (
    "waiting calls labels lead last_novelty warned last_call last_match last_batch on_hand "
    "by_index rounded_calls"
)

# What was served, the predictions made since, and the weight and time that the monitor was given;
# then the models' serials and predictions. It is a plain tuple, since one is made for every label.
Scored: TypeAlias = tuple[Any, int, float, int, tuple[int, ...], list[Any]]
_Serve: TypeAlias = Callable[[list[Any], Any, Any], tuple[Any, Any]]


@dataclasses.dataclass(eq=False, slots=True)
class _Call:
    """The id of a call to predict that had none."""

    features: bytes
    number: int
    labels_before: int
    # How often it was repeated at once: for the same sample, or for others that look the same.
    echoes: int = 0


class Matcher(Backlog):
    """A backlog that can also match a label to predictions by the content of the features."""

    _own_ids = (_Call,)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.repredicted = 0
        self.cold_start: ColdStart | None = None
        self._scored: tuple[Entry, Grade] | None = None  # for the label at hand
        self._waiting: dict[bytes, list[_Call]] = {}
        self._calls = self._labels = 0
        self._timing, self._lead = Timing.UNKNOWN, 0
        self._last_novelty = -1  # the count of labels when a call last found none of its kind
        self._warned: set[str] = set()
        self._last_call: tuple[_Call, Any] | None = None  # and its time
        self._last_match: tuple[_Call, Entry] | None = None
        self._last_batch: tuple[int, list[bytes], list[Any]] | None = None
        # Most labels follow their prediction at once, so the first call after a label waits here,
        # with no fingerprint and no entry, until something else happens.
        self._on_hand: tuple[dict[Any, Any], tuple[int, ...], list[Any], Any] | None = None
        # The features of a batch's rows as they were predicted; None where two had one index.
        self._by_index: collections.OrderedDict[Hashable, bytes | None] = collections.OrderedDict()
        self._rounded_calls = 0  # the first ones, if a release without exact fingerprints made them
        self._last_lesson: tuple[Any, Any] | None = None  # x and y, if they matched a prediction

    @property
    def pending(self) -> int:
        return len(self.entries) + (self._on_hand is not None)

    def capture(self) -> dict[str, Any]:
        own = {name: getattr(self, f"_{name}") for name in _SAVED.split()}
        own |= {"timing": self._timing.value, "repredicted": self.repredicted}
        return super().capture() | own | {"cold_start": self.cold_start}

    def restore(self, fields: dict[str, Any]) -> None:
        super().restore(fields)
        vars(self).update({f"_{name}": fields[name] for name in _SAVED.split()})
        self._timing, self.repredicted = Timing(fields["timing"]), fields["repredicted"]
        self.cold_start = fields["cold_start"]
        self._by_index = collections.OrderedDict(self._by_index)

    def predicted(
        self,
        x: Any,
        names: tuple[Name, ...],
        row: list[Any],
        sample_id: Hashable,
        t: Any,
        served: Any,
    ) -> None:
        if self._on_hand or self.entries:
            # A wrapper that learns asks again about a sample that still waits, or was just taught.
            if sample_id is None and is_for_a_wrapper():
                return
            self._file_away()
        core = self.core
        serials = core.serials if names == core.engine.names else self.serials_of(names)
        if (
            sample_id is None
            and t is None
            and self._last_call is None
            and not (core.timed or self.max_age)
            and type(x) is dict
            and len(self.entries) < self.max_pending
        ):
            self._on_hand = x.copy(), serials, row, served
            return
        with self.core.lock:
            entry = self.entry(serials, row, t, 1.0)._replace(served=served)
            if sample_id is None:
                self._hold_by_content(fingerprint(x), entry)
            elif sample_id not in self.entries and sample_id not in self.labelled:
                self.hold(sample_id, entry)

    def was_last_asked(self, x: Any, t: Any) -> bool:
        """Whether the newest call, with no label since, was for these features at this time."""
        if self._on_hand:
            return t is None and _equal(x, self._on_hand[0])
        time = NO_TIME if t is None else as_micros(t, self.core.clock.zone)
        last = self._last_call
        return last is not None and (last[0].features, last[1]) == (fingerprint(x), time)

    def is_new_batch(self, rows: list[Any], times: list[Any], index: list[Hashable]) -> bool:
        """Note rows without ids, unless they were the last to be predicted, with no label since."""
        features = [*map(fingerprint, rows)]
        last, self._last_batch = self._last_batch, (self._labels, features, times)
        if last == self._last_batch:
            return False
        for name, each in zip(index, features, strict=False):  # polars has no index
            self._by_index[name] = each if self._by_index.get(name, each) == each else None
        while len(self._by_index) > self.max_pending:
            self._by_index.popitem(last=False)
        return True

    def id_in_batch(self, x: Any, sample_id: Hashable, index: Hashable) -> Hashable:
        """The id to learn a row by. A pipeline hands ids to `learn_many`, never to `predict_many`.

        An id that is the row's index finds the prediction made under that index. One that finds
        nothing is dropped, so that the row is predicted again and does not go unscored.
        """
        as_predicted = self._by_index.pop(index, None)
        if sample_id is None or sample_id in self.entries or sample_id in self.labelled:
            return sample_id
        self._file_away()
        features = fingerprint(x)
        if sample_id == index and as_predicted != features and as_predicted in self._waiting:
            call = self._waiting[as_predicted][0]
            self.entries[sample_id] = self.entries[call]
            if call.echoes:
                call.echoes -= 1
            else:
                self.release(call)
        elif self._waiting and features not in self._waiting:
            return None
        return sample_id

    def give_up_last_batch(self, size: int) -> None:
        """After a batch whose ids found nothing, stop waiting for the one that it mirrors."""
        if self._last_batch and len(self._last_batch[1]) == size:
            for features in self._last_batch[1]:
                if features in self._waiting:
                    self.release(self._waiting[features][-1])

    def match_label(
        self,
        x: Any,
        y: Any,
        panel: Panel,
        sample_id: Hashable,
        t: Any,
        w: float | None,
        serve: _Serve,
    ) -> Scored | None:
        """Score by id, else by content, and only then by predicting again."""
        if self._on_hand:
            features, serials, row, served = self._on_hand
            plain = sample_id is None and t is None and serials == self.core.serials
            prompt = self._timing is Timing.PROMPT or not self.entries
            if plain and prompt and _equal(x, features):
                losses = self.scorer.losses(row, y, serials)
                weight = UNIT_WEIGHT if w is None else as_weight(w)
                self._on_hand = self._last_match = None
                self._timing, self.cold_start = Timing.PROMPT, None
                self._last_lesson = features, y
                self._labels += 1
                self.note_prompt_label()
                if panel.counterpart:  # the row is coded already, and ends with the label
                    self.core.transact(self.core.add, losses, None, weight)
                else:
                    self.monitor.update(losses, w=weight)
                return served, 0, weight, NO_TIME, serials, row
            self._file_away()
        with self.core.lock:
            if self._labels == 0 and self.pending > 1 and len(panel.names) > 1:
                self.cold_start = ColdStart(self, panel)
            self._scored = None
            if sample_id in self.entries:
                self.settle(sample_id, y, t, w)
            elif sample_id is None:
                if self._score_by_content(x, y, t, w):
                    self._last_lesson = x, y
                elif _equal((x, y), self._last_lesson) and is_for_a_wrapper():
                    self.counts["repeated"] += 1  # as in bagging; the candidates know the answer
                else:
                    self._predict_again(x, y, panel, t, w, serve)
            elif sample_id in self.labelled or not self._score_by_content(x, y, t, w):
                self.note_stray(sample_id)
            else:
                self.remember(sample_id)
            self._labels += 1
            self._last_call = None
            if self.cold_start and self._scored:
                going = self.cold_start.goes_on(self, panel, self._scored[0], x, y, t)
                self.cold_start = self.cold_start if going else None
        self.core.announce()
        if self._scored is None:
            return None
        entry, (_, weight, time) = self._scored
        if t is None and self.core.timed and entry.time == NO_TIME:
            self._warn_once(_UNDATED, depth=4)
        since = max(self.pace.recorded - entry.number, 0) if entry.number else 0
        return entry.served, since, weight, time, entry.serials, entry.predictions

    def score(self, entry: Entry, y: Any, t: Any, w: float | None, *steps: Any) -> Grade:
        grade = super().score(entry, y, t, w, *steps)
        self._scored = entry, grade
        return grade

    def serials_of(self, names: tuple[Name, ...]) -> tuple[int, ...]:
        """With -1 for a candidate that was removed through the monitor."""
        core = self.core
        if names == core.engine.names:
            return core.serials
        serials = dict(zip(core.engine.names, core.serials, strict=True))
        return tuple(serials.get(name, -1) for name in names)

    def _file_away(self) -> None:
        if self._on_hand:
            (x, serials, row, served), self._on_hand = self._on_hand, None
            entry = self.entry(serials, row, None, 1.0)._replace(served=served)
            self._hold_by_content(fingerprint(x), entry)

    def _hold_by_content(self, features: bytes, entry: Entry) -> None:
        if self._last_call:
            last, time = self._last_call
            if last.features == features and time == entry.time:
                last.echoes += 1
                self.pace.recorded += 1
                return
        self._calls += 1
        call = _Call(features, self._calls, self._labels)
        self._last_call = call, entry.time
        if features not in self._waiting:
            self._last_novelty = self._labels
        self._waiting.setdefault(features, []).append(call)
        self.hold(call, entry)

    def _features_of(self, x: Any) -> bytes:
        features = fingerprint(x)
        if self._rounded_calls and features not in self._waiting:
            calls = self._waiting.get(fingerprint(x, exact=False))
            if calls and calls[0].number <= self._rounded_calls:
                return calls[0].features
        return features

    def _score_by_content(self, x: Any, y: Any, t: Any, w: float | None) -> bool:
        features = self._features_of(x)
        calls, last = self._waiting.get(features, []), self._last_match
        same = last if last and last[0].features == features else None
        older = bisect.bisect_left(calls, self._labels, key=lambda call: call.labels_before)
        signs = Signs(
            any_new=older < len(calls),
            all_new=older == 0,
            novelty=self._last_novelty == self._labels,
            alone=len(self.entries) == 1,
            latest=bool(calls and self._last_call and self._last_call[0] is calls[-1]),
            repeat=same is not None,
        )
        lead = new_lead(self._lead, signs)
        label = timing_of_label(self._timing, signs, lead)
        echoed = same and label is not Timing.PROMPT and _echo_is_next(same[0], calls)
        echo = (same[0], same[1]._replace(number=same[1].number + 1)) if same and echoed else None
        if not calls and not echo:
            return False

        if label is Timing.LATE:
            self.score(echo[1] if echo else self.entries[calls[0]], y, t, w)
        else:
            if older and label is Timing.PRESUMED:
                self._warn_once(_AMBIGUOUS)
            self.score(self.entries[calls[older]], y, t, w)
        self._timing = next_timing(self._timing, label, signs, echoed=echo is not None)
        self._lead = lead
        if echo:
            echo[0].echoes -= 1  # so it was a sample of its own
            self._last_match = echo
            return True
        done = calls[: older + 1 if label is Timing.PROMPT else 1]
        self._last_match = done[-1], self.entries[done[-1]]
        for call in done:
            self.release(call)
        return True

    def _predict_again(
        self, x: Any, y: Any, panel: Panel, t: Any, w: float | None, serve: _Serve
    ) -> None:
        # With nothing ever left waiting, this is plain training, and predicting first is fair.
        waiting = self.entries or self.counts["expired"]
        if waiting and _UNMATCHED not in self._warned and not self._is_in_a_prompt_bandit():
            self._warn_once(_UNMATCHED)
        row = panel.predict(x, t)
        entry = self.entry(self.serials_of(panel.names), panel.to_score(row), None, 1.0)
        self.score(entry._replace(served=serve(row, x, t)[1]), y, t, w)
        self.repredicted += 1
        self._last_lesson = None

    def _is_in_a_prompt_bandit(self) -> bool:
        """A bandit serves one model and may teach another, which then has to predict."""
        prompt = self._timing is not Timing.UNKNOWN and self.pace.log_delay <= 0
        return prompt and is_for_a_bandit()

    def _warn_once(self, message: str, depth: int = 5) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, stacklevel=depth)

    def release(self, sample_id: Hashable) -> None:
        super().release(sample_id)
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


def _equal(x: Any, features: Any) -> bool:
    try:
        return bool(x == features)
    except (TypeError, ValueError):  # arrays among the features, which fingerprints can compare
        return False
