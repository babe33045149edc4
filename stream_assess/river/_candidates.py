"""The models in a tournament: how they are called, and what happens when they fail."""

import contextvars
import copy
import inspect
import math
from collections.abc import Iterable, Iterator
from typing import Any, Self

from river import base, compose

from .._kernels.layout import LARGEST_LOSS
from .._monitors.base import Readable
from .._scoring.predictions import are_probabilities, is_missing
from .._values.checks import Notices
from .._values.inputs import as_loss
from .._values.names import Name
from .._values.results import barred_in
from ._migrations import Versioned

FAILED = math.inf  # in place of a prediction; the monitor counts it as a failed loss
# `Frozen` passes no label on, so a tournament inside it must not wait for one.
INSIDE_FROZEN = contextvars.ContextVar("inside_frozen", default=False)
_LARGEST_PREDICTION = math.sqrt(LARGEST_LOSS)


class Candidate:
    """One model in a tournament: what it accepts, and whether it is failing."""

    def __init__(
        self, name: Name, model: Any, predict_fault: str = "", learn_fault: str = ""
    ) -> None:
        self.name, self.model = name, model
        self._accepted = {
            method: {option for option in ("t", "w") if _accepts(model, method, option)}
            for method in ("learn_one", "predict_one", "predict_proba_one")
        }
        # What went wrong in its latest attempts, if anything did.
        self.predict_fault, self.learn_fault = predict_fault, learn_fault

    @property
    def fault(self) -> str:
        return self.learn_fault or self.predict_fault

    def ask(self, method: str, x: Any, t: Any) -> Any:
        if (predict := getattr(self.model, method, None)) is None:
            raise NotImplementedError(f"{self.name!r} has no {method}")
        return predict(x, t=t) if t is not None and "t" in self._accepted[method] else predict(x)

    def teach(self, x: Any, y: Any, options: dict[str, Any]) -> None:
        if options:
            accepted = self._accepted["learn_one"]
            self.model.learn_one(x, y, **{k: v for k, v in options.items() if k in accepted})
        else:
            self.model.learn_one(x, y)


class Panel:
    """Calls every candidate, such that one that fails does not stop the rest.

    A candidate is set aside from when it fails until it next succeeds. When all of them raise,
    the sample is to blame: nobody is set aside, and the error goes on.
    """

    def __init__(self, method: str, *, numeric: bool) -> None:
        self.method, self._numeric = method, numeric
        self._notices = Notices()
        self.seat([])

    def seat(self, candidates: Iterable[Candidate]) -> None:
        self.candidates = {candidate.name: candidate for candidate in candidates}
        self.names = tuple(self.candidates)

    def predict(self, x: Any, t: Any, *, quietly: bool = False) -> list[Any]:
        """Every candidate's prediction: None where it has none, FAILED where it is set aside."""
        row, errors, method = [], {}, self.method
        for candidate in self.candidates.values():
            try:
                prediction = candidate.ask(method, x, t)
                is_plain = type(prediction) is float and abs(prediction) <= _LARGEST_PREDICTION
                if candidate.predict_fault or not is_plain:
                    prediction = self._vetted(candidate, prediction)
            except Exception as error:
                errors[candidate], prediction = error, FAILED
            row.append(FAILED if candidate.learn_fault else prediction)
        for candidate, fault in self._faults(errors, method):
            candidate.predict_fault = fault if quietly else self._report(candidate, fault)
        return row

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
        barred = set(barred_in(snapshot))

        def rank(candidate: Candidate) -> tuple[bool, bool, float]:
            estimate = snapshot.models.get(candidate.name)
            value = estimate.value if estimate and estimate.samples else math.nan
            value = -value if snapshot.higher_is_better else value
            unproven = candidate.name in barred or math.isnan(value)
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
        errors, options = {}, {k: v for k, v in (("t", t), ("w", w)) if v is not None}
        for candidate in self.candidates.values():
            try:
                if hasattr(candidate.model, "learn_one"):
                    candidate.teach(x, y, options)
                candidate.learn_fault = ""
            except Exception as error:
                errors[candidate] = error
        for candidate, fault in self._faults(errors, "learn_one"):
            candidate.learn_fault = self._report(candidate, fault)

    def _faults(self, errors: dict[Candidate, Exception], method: str) -> list[Any]:
        if len(errors) == len(self.candidates):
            raise next(iter(errors.values()))
        return [(candidate, f"{method} raised {error!r}") for candidate, error in errors.items()]

    def _report(self, candidate: Candidate, fault: str) -> str:
        self._notices.note(candidate.name, "%r is set aside: %s", candidate.name, fault)
        return fault


@base.Wrapper.register  # which is how a notebook then draws it
class Frozen(Versioned, base.Estimator):
    """A candidate that predicts and never learns. Its clones stay trained.

    >>> from river import dummy, stats
    >>> from stream_assess.river import Frozen
    >>> model = dummy.StatisticRegressor(stats.Mean())
    >>> model.learn_one({}, 4.0)
    >>> frozen = Frozen(model)
    >>> frozen.learn_one({}, 100.0)
    >>> frozen.clone().predict_one({})
    4.0

    Args:
        model: Anything with `predict_one`. It is not copied, so do not train it elsewhere.
    """

    def __init__(self, model: Any) -> None:
        if isinstance(model, type) or not hasattr(model, "predict_one"):
            raise TypeError(f"expected a model with predict_one, not {model!r}")
        self.model = model

    def learn_one(self, x: Any, y: Any, **kwargs: Any) -> None:
        """Do nothing."""

    def learn_many(self, X: Any, y: Any, **kwargs: Any) -> None:
        """Do nothing."""

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        return _frozen(self.model.predict_one, x, **kwargs)

    def predict_proba_one(self, x: Any, **kwargs: Any) -> Any:
        if not hasattr(self.model, "predict_proba_one"):
            raise NotImplementedError
        return _frozen(self.model.predict_proba_one, x, **kwargs)

    def predict_many(self, X: Any, **kwargs: Any) -> Any:
        return _frozen(self.model.predict_many, X, **kwargs)

    def predict_proba_many(self, X: Any, **kwargs: Any) -> Any:
        return _frozen(self.model.predict_proba_many, X, **kwargs)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        return type(self)(copy.deepcopy((self._get_params() | (new_params or {}))["model"]))

    def _get_params(self) -> dict[str, Any]:
        return {"model": self.model}  # what it has learned is part of what it is

    @property
    def _wrapped_model(self) -> Any:
        return self.model

    @property
    def _last_step(self) -> Any:
        """River takes it for whatever this is: a regressor, say, but it must not be a pipeline."""
        return innermost(self.model)

    @property
    def _multiclass(self) -> bool:
        return bool(getattr(self.model, "_multiclass", True))


def _frozen(predict: Any, x: Any, /, **kwargs: Any) -> Any:
    token = INSIDE_FROZEN.set(True)
    try:
        return predict(x, **kwargs)
    finally:
        INSIDE_FROZEN.reset(token)


def innermost(model: Any) -> Any:
    """What makes the predictions, inside any pipelines and `Frozen`."""
    while hasattr(model, "_last_step"):
        model = model._last_step  # noqa: SLF001  (how river sees through a pipeline)
    return model


def _accepts(model: Any, method: str, option: str) -> bool:
    """River's `**kwargs` are often passed on to something that refuses them, so look inside."""
    if issubclass(type(model), compose.Pipeline):  # river's isinstance sees through to a last step
        steps = [*model.steps.values()][0 if method == "learn_one" else -1 :]
        return any(_accepts(step, method, option) for step in steps)
    if issubclass(type(model), compose.TransformerUnion):
        return any(_accepts(part, method, option) for part in model.transformers.values())
    try:
        parameters = inspect.signature(getattr(model, method)).parameters
    except (AttributeError, TypeError, ValueError):
        return False
    if option in parameters:
        return True
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return False
    if hasattr(model, "_wrapped_model"):
        return _accepts(model._wrapped_model, method, option)  # noqa: SLF001  (river's wrappers)
    if method == "predict_one" and type(model).predict_one is base.Classifier.predict_one:
        return _accepts(model, "predict_proba_one", option)
    # As river does, trust other people's `learn_one` with a weight; its own ensembles may refuse.
    return (method, option) == ("learn_one", "w") and not type(model).__module__.startswith(
        "river."
    )
