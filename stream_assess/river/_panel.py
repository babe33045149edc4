"""Calling every candidate, such that one that fails does not stop the rest."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .._kernels.layout import LARGEST_LOSS
from .._monitors.readable import Readable
from .._scoring.losses import are_probabilities, is_missing
from .._values.checks import Notices
from .._values.inputs import as_loss
from .._values.names import Name
from .._values.results import ByModel, Event
from ._candidate import Candidate
from ._counterparts import Counterpart, as_shares

FAILED = math.inf  # in place of a prediction; the monitor counts it as a failed loss
_LARGEST_PREDICTION = math.sqrt(LARGEST_LOSS)


class Panel:
    """A candidate is set aside from when it fails until it next succeeds.

    When all of them raise, the sample is to blame: nobody is set aside, and the error goes on.
    """

    counterpart: Counterpart | None = None  # for pickles that lack it

    def __init__(
        self,
        candidates: Iterable[Candidate],
        method: str,
        counterpart: Counterpart | None,
        *,
        numeric: bool,
    ) -> None:
        self.method, self.counterpart, self._numeric = method, counterpart, numeric
        self._notices = Notices()
        self.seat(candidates)

    def seat(self, candidates: Iterable[Candidate]) -> None:
        self.candidates = {candidate.name: candidate for candidate in candidates}
        self.names = tuple(self.candidates)

    @property
    def faults(self) -> Mapping[Name, str]:
        return ByModel((name, each.fault) for name, each in self.candidates.items() if each.fault)

    def predict(self, x: Any, t: Any, quietly: bool = False) -> list[Any]:
        """Every candidate's prediction: None where it has none, FAILED where it is set aside."""
        method, numeric = self.method, self._numeric
        row: list[Any] = []
        errors: dict[Name, Exception] = {}
        for candidate in self.candidates.values():
            try:
                if t is None:
                    prediction = getattr(candidate.model, method)(x)
                else:
                    prediction = candidate.ask(method, x, t)
                if numeric and type(prediction) is float and abs(prediction) <= _LARGEST_PREDICTION:
                    candidate.predict_fault = ""
                else:
                    prediction = self._vetted(candidate, prediction)
            except Exception as error:
                errors[candidate.name], prediction = error, FAILED
            row.append(FAILED if candidate.learn_fault else prediction)
        if errors:
            for candidate, fault in self._blame(errors, method, quietly):
                candidate.predict_fault = fault
        return row

    def to_score(self, row: list[Any]) -> list[Any]:
        """Those predictions as the monitor is to get them."""
        if self.counterpart is None:
            return row
        return [as_shares(prediction, self.counterpart.positive) for prediction in row]

    def probabilities(self, row: list[Any], x: Any, t: Any) -> list[Any]:
        """Those behind a row of classifiers' predictions. One with none is sure of its class."""
        found = []
        for candidate, prediction in zip(self.candidates.values(), row, strict=True):
            if prediction is FAILED or prediction is None or isinstance(prediction, dict):
                found.append(None if prediction is FAILED else prediction)
                continue
            try:
                found.append(dict(candidate.ask("predict_proba_one", x, t)) or {prediction: 1.0})
            except Exception:
                found.append({prediction: 1.0})
        return found

    def _vetted(self, candidate: Candidate, prediction: Any) -> Any:
        if not self._is_sound(prediction):
            candidate.predict_fault = self._report(candidate, f"it predicted {prediction!r}")
            return FAILED
        candidate.predict_fault = ""
        if isinstance(prediction, dict):
            return dict(prediction) or None  # the model may go on changing its own
        return float(prediction) if self._numeric and prediction is not None else prediction

    def _is_sound(self, prediction: Any) -> bool:
        if prediction is None:
            return True
        if self._numeric:
            return abs(as_loss(prediction, "a prediction")) <= _LARGEST_PREDICTION
        if isinstance(prediction, dict):
            return not prediction or are_probabilities(prediction)
        return not is_missing(prediction)

    def in_turn(self, first: Name, monitor: Readable) -> Iterator[Candidate]:
        """The candidates in the order to serve them: `first`, the rest by estimate, the failing."""
        candidates = self.candidates
        preferred = candidates.get(first)
        if preferred and not preferred.fault:
            yield preferred
        snapshot = monitor.snapshot()

        def rank(candidate: Candidate) -> tuple[bool, bool, float]:
            estimate = snapshot.models.get(candidate.name)
            value = estimate.value if estimate and estimate.samples else math.nan
            value = -value if snapshot.higher_is_better else value
            unproven = candidate.name in snapshot.silent or math.isnan(value)
            return bool(candidate.fault), unproven, 0.0 if unproven else value

        yield from sorted((c for c in candidates.values() if c.fault or c.name != first), key=rank)

    def ask(self, in_turn: Iterable[Candidate], method: str, x: Any, t: Any) -> Any:
        """The first answer worth serving, from candidates in the order to try them."""
        poor_answers, errors = [], []
        for candidate in in_turn:
            try:
                answer = candidate.ask(method, x, t)
                if self._is_sound(answer) and not is_missing(answer):
                    return answer
                poor_answers.append(answer)
            except Exception as error:
                errors.append(error)
                if not candidate.fault and not isinstance(error, NotImplementedError):
                    message = "%r was passed over: %s raised %r"
                    self._notices.note(candidate.name, message, candidate.name, method, error)
        if not poor_answers:
            raise errors[0]
        return poor_answers[0]

    def learn(self, x: Any, y: Any, t: Any, w: float | None) -> None:
        errors: dict[Name, Exception] = {}
        for candidate in self.candidates.values():
            if not candidate.learns:
                continue
            try:
                if t is None and w is None:
                    candidate.model.learn_one(x, y)
                else:
                    candidate.teach(x, y, t, w)
                candidate.learn_fault = ""
            except Exception as error:
                errors[candidate.name] = error
        if errors:
            for candidate, fault in self._blame(errors, "learn_one"):
                candidate.learn_fault = fault

    def _blame(
        self, errors: dict[Name, Exception], method: str, quietly: bool = False
    ) -> list[tuple[Candidate, str]]:
        if len(errors) == len(self.candidates):
            raise next(iter(errors.values()))
        faults = [(self.candidates[name], f"{method} raised {e!r}") for name, e in errors.items()]
        return faults if quietly else [(each, self._report(each, fault)) for each, fault in faults]

    def _report(self, candidate: Candidate, fault: str) -> str:
        self._notices.note(candidate.name, "%r is set aside: %s", candidate.name, fault)
        return fault


class Judged:
    """What anything that has a panel and a monitor tells its user."""

    _panel: Panel

    @property
    def monitor(self) -> Any:
        raise NotImplementedError

    @property
    def champion(self) -> Name:
        """The champion's name."""
        return self.monitor.champion  # type: ignore[no-any-return]

    @property
    def set_aside(self) -> Mapping[Name, str]:
        """Why each candidate that is failing now is neither served nor scored."""
        return self._panel.faults

    @property
    def on_event(self) -> Callable[[Event], object] | None:
        """The monitor's callback. Pickling drops it."""
        return self.monitor.on_event  # type: ignore[no-any-return]

    @on_event.setter
    def on_event(self, callback: Callable[[Event], object] | None) -> None:
        self.monitor.on_event = callback
