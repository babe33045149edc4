"""River model selectors that serve the tournament's winner."""

import collections
import datetime as dt
import functools
import math
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, Literal

from river import base, dummy, linear_model, metrics, optim, preprocessing, tree
from river.model_selection.base import ModelSelectionClassifier, ModelSelectionRegressor

from .._kernels.layout import NO_TIME
from .._monitors.base import core_of_holder
from .._monitors.blend import Blend
from .._monitors.ledger_core import Counted, MemoryLedger, aligned
from .._monitors.pace import Age, as_age
from .._monitors.pending import MAX_PENDING, Entry
from .._scoring.losses import LossFunction
from .._scoring.predictions import finite_label, known_label, likeliest
from .._values.checks import proportion
from .._values.inputs import as_weight, is_pandas, library_of
from .._values.names import Name
from .._values.results import ByModel, Event
from .._values.rules import Rule
from .._values.times import Period, as_micros
from ._adaptive import NO_TIME_GIVEN
from ._candidates import FAILED, INSIDE_FROZEN, Panel
from ._label_matching import IndexedStore, Matcher, fingerprint
from ._migrations import rounded_fingerprint
from ._selector import ModelList
from ._serving import ERRORS_KEPT, Blender, ColdStart, ServedErrors

_YOUNG = 100  # labels
_WARNINGS = {
    "unmatched": (
        "a label matched no waiting prediction, so the candidates predicted again, which flatters "
        "quick learners if labels come late. Pass sample_id= to predict_one and learn_one, or move "
        "steps such as a scaler inside the candidates. For a pipeline's mini-batches, give pandas "
        "frames an index that no two samples share, and pass sample_id=X.index to learn_many"
    ),
    "ambiguous": (
        "a label matched both the prediction just made and an older one with the same features, "
        "and the older one was taken for an extra call, which is wrong if labels come late. Pass "
        "sample_id= to predict_one and learn_one to say which is meant"
    ),
    "undated": NO_TIME_GIVEN
    + "Give the tournament the same moment=, or pass t=. If now is meant, pass "
    "moment=lambda x: time.time()",
}


class Tournament(ModelList, Counted, base.Estimator):
    """What tournaments of regressors and of classifiers share: predicting, scoring and learning."""

    _ways_to_serve = "best", "champion", "blend"
    _parts = ("_matcher", "_blender", "_errors", "_cold_start")
    _plain = ("repredicted", "next_number", "warned", "last_batch", "last_lesson", "cold")

    def __init__(
        self,
        models: Iterable[Any] | Mapping[Any, Any],
        metric: metrics.base.Metric | str | None = None,
        *,
        loss: str | LossFunction | None = None,
        period: Period = "auto",
        rule: Rule | None = None,
        serve: Literal["best", "champion", "blend"] = "best",
        champion: Name | None = None,
        margin: float = 0.0,
        tolerance: float | None = None,
        horizon: int | None = None,
        timezone: str | dt.tzinfo = "UTC",
        on_event: Callable[[Event], object] | None = None,
        max_pending: int = MAX_PENDING,
        max_age: Age = None,
        moment: str | Callable[[Any], Any] | None = None,
        classes: Iterable[Any] | None = None,
    ) -> None:
        if not (moment is None or isinstance(moment, str) or callable(moment)):
            raise TypeError(f"moment must be a feature's name, or a function of x, not {moment!r}")
        self.max_pending, self.max_age, self.moment = max_pending, max_age, moment
        self.classes = classes
        self._begin(locals())

    def _assemble(self, monitor: Any) -> None:
        method = "predict_proba_one" if self._objective.of_probabilities else "predict_one"
        self._panel = Panel(method, numeric=not self._classifies)
        store = IndexedStore(self.max_pending, as_age(self.max_age))
        loss, classes = self._objective.loss, self._objective.classes_of_loss
        self._ledger = MemoryLedger(monitor, loss, store, classes)
        self._matcher = Matcher(self._ledger)
        self._blender = Blender.beside(self._ledger) if self.serve == "blend" else None
        self._errors = ServedErrors(collections.deque(maxlen=ERRORS_KEPT))
        self._cold_start: ColdStart | None = None
        self._cold, self._repredicted, self._warned = True, 0, set[str]()
        self._last_batch: bytes | None = None  # a digest of its rows, if no label has come since
        self._last_lesson: tuple[Any, Any] | None = None  # x and y, if they found a prediction

    @property
    def champion_model(self) -> Any:
        """The monitor's champion, or the next best while that is set aside."""
        return next(self._panel.in_turn(self.champion, self.monitor)).model

    @property
    def weights(self) -> Mapping[Name, float]:
        """Each candidate's share in what is served: all or nothing, unless that is a blend."""
        names = self.monitor.models
        if self.serve == "blend":
            return ByModel(zip(names, self._blend().weights.values(), strict=True))
        served = next(self._panel.in_turn(self._first(), self.monitor)).name
        return ByModel((name, float(name == served)) for name in names)

    @property
    def repredicted(self) -> int:
        """How many labels matched no prediction, and were scored by predicting again."""
        return self._repredicted

    def predict_one(self, x: Any, *, sample_id: Hashable = None, t: Any = None) -> Any:
        """What is served. Every candidate's prediction is kept until the label comes."""
        return self._predict("predict_one", x, sample_id, t)

    def learn_one(
        self, x: Any, y: Any, w: float | None = None, *, sample_id: Hashable = None, t: Any = None
    ) -> None:
        """Score the predictions that were made for this sample, then train every candidate."""
        self._learn(x, self._target(y), w, sample_id, t, None)

    def predict_many(self, X: Any, *, sample_id: Any = None, t: Any = None) -> Any:
        """`predict_one` for each row of a pandas or polars frame."""
        values, library = self._predict_rows("predict_one", X, sample_id, t), library_of(X)
        return library.Series(values, **({"index": X.index} if is_pandas(X) else {"strict": False}))

    def learn_many(
        self, X: Any, y: Any, w: Any = None, *, sample_id: Any = None, t: Any = None
    ) -> None:
        """`learn_one` for each row of a pandas or polars frame."""
        rows, *rest = self._batch(X, sample_id, t)
        targets = list(map(self._target, _one_each(y, len(rows), "y")))
        weights = [None if v is None else as_weight(v) for v in _one_each(w, len(rows), "w")]
        for sample in zip(rows, targets, weights, *rest, strict=True):
            self._learn(*sample, in_batch=True)

    def _enter(self, named: dict[Name, Any]) -> None:
        if self._blender:  # which follows the monitor later, when it is too late to refuse
            core_of_holder(self._blender.blend).check_models([*self.monitor.models, *named])
        super()._enter(named)

    def _best(self) -> Name:
        return (self._cold_start.rehearsal if self._cold_start else self.monitor).best

    def _blend(self) -> Blend:
        self._blender = self._blender or Blender.beside(self._ledger)  # if `serve` was changed
        return self._blender.in_step(self._ledger)

    def _time_of(self, x: Any, t: Any) -> Any:
        """For the monitor alone: as in river's evaluation, no candidate is handed a moment."""
        moment = self.moment
        if t is not None or moment is None:
            return t
        if isinstance(moment, str) and moment not in x:
            raise ValueError(
                f"the moment {moment!r} is not among the features. If an earlier step drops it, "
                "move that step inside the candidates"
            )
        if (time := x[moment] if isinstance(moment, str) else moment(x)) is None:
            raise ValueError("the sample's moment is missing (None)")
        return time

    def _predict(
        self, method: str, x: Any, sample_id: Hashable, t: Any, index: Hashable = None
    ) -> Any:
        time, row = self._time_of(x, t), self._panel.predict(x, t)
        answer, served = self._serve(row, x, t, method)
        if not INSIDE_FROZEN.get():
            with self._ledger.core.lock:
                self._matcher.hold(x, self._entry(row, served, time), sample_id, method, index)
                self._last_lesson = None
        return answer

    def _entry(self, row: list[Any], served: Any, time: Any) -> Entry:
        if self._objective.positive is not None:
            row = list(map(self._objective.to_score, row))
        ledger = self._ledger
        micros = NO_TIME if time is None else as_micros(time, ledger.core.clock.zone)
        entry = ledger.entry(ledger.pace, self._serials(), row, micros, 1.0, None)
        return Entry(*entry[:-2], served)

    def _predict_again(self, x: Any, t: Any) -> Entry:
        row = self._panel.predict(x, t)
        return self._entry(row, self._serve(row, x, t, "")[1], None)

    def _learn(
        self,
        x: Any,
        y: Any,
        w: float | None,
        sample_id: Hashable,
        t: Any,
        index: Hashable,
        *,
        in_batch: bool = False,
    ) -> None:
        ledger, matcher, time = self._ledger, self._matcher, self._time_of(x, t)
        with ledger.core.lock:
            if self._cold and self.pending > 1 and len(self) > 1:
                cold = max(ledger.pace.recorded, 1)
                rehearsal = self._objective.monitor(self.monitor.models, horizon=cold)
                self._cold_start = ColdStart(rehearsal, cold)
            scored = matcher.score(x, y, sample_id, time, w, index)
            # An id that a pipeline kept from `predict_many` is no stranger's.
            unasked = in_batch and matcher.store.calls and not ledger.store.find([sample_id])
            unmatched = not scored and (sample_id is None or unasked)
            if unmatched and self._is_last_lesson(x, y):
                ledger.counts["repeated"] += 1  # as in bagging; the candidates know the answer
                unmatched = False
            elif unmatched:
                scored = matcher.score_entry(self._predict_again(x, t), y, time, w)
                self._repredicted += 1
            elif not scored:
                ledger.note_stray(sample_id)
            if scored:
                if self._is_young():
                    ledger.core.close_period()
                self._last_lesson = None if unmatched else (x.copy() if type(x) is dict else x, y)
            self._cold, self._last_batch = False, None
            if self._cold_start and scored:
                again = functools.partial(self._predict_again, x, t)
                if not self._cold_start.goes_on(ledger, scored, y, again):
                    self._cold_start = None
        ledger.core.announce(stacklevel=4)
        if scored:
            self._learn_from(y, scored)
            if self._blender and self._is_young():
                self._blender.blend.close_period()
        # With nothing ever left waiting, this is plain training, and predicting first is fair.
        if unmatched and (self.pending or self.expired):
            self._warn_once("unmatched")
        if matcher.guessed:
            self._warn_once("ambiguous")
        if scored and time is None and ledger.core.timed and scored.recorded != NO_TIME:
            self._warn_once("undated")
        self._panel.learn(x, y, t, w)

    def _is_young(self) -> bool:
        """Young candidates overtake one another at every label, so do not wait for a period."""
        core, scored = self._ledger.core, self._ledger.counts["scored"]
        return scored <= _YOUNG and core.clock.count > 1 and self.period == "auto"

    def _is_last_lesson(self, x: Any, y: Any) -> bool:
        last = self._last_lesson
        return last is not None and fingerprint([x, y]) == fingerprint(last)

    def _warn_once(self, kind: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            warnings.warn(_WARNINGS[kind], stacklevel=4)

    def _target(self, y: Any) -> Any:
        return known_label(y) if self._classifies else finite_label(y)

    def _serve(self, row: list[Any], x: Any, t: Any, method: str) -> tuple[Any, Any]:
        """The answer from the candidates' predictions, and what `_learn_from` is to be given."""
        raise NotImplementedError

    def _learn_from(self, y: Any, scored: Entry) -> None:
        raise NotImplementedError

    def _of_one(self, row: list[Any], x: Any, t: Any, method: str) -> Any:
        panel, first = self._panel, self._first()
        if method == panel.method and first in panel.candidates:
            prediction = row[panel.names.index(first)]
            if prediction is not None and prediction is not FAILED:
                return prediction.copy() if type(prediction) is dict else prediction
        return panel.ask(panel.in_turn(first, self.monitor), method, x, t)

    def _of_all(self, row: list[Any]) -> Any:
        return self._blend().predict(aligned(self._serials(), row, self._ledger.core.serials))

    def _predict_rows(self, method: str, frame: Any, sample_id: Any, t: Any) -> list[Any]:
        rows, ids, times, index = self._batch(frame, sample_id, t)
        if sample_id is None and not INSIDE_FROZEN.get():
            last = self._last_batch
            self._last_batch = fingerprint([[*map(fingerprint, rows)], times])
            if last == self._last_batch:  # their predictions are waiting already
                samples = zip(rows, times, strict=True)
                return [self._serve(self._panel.predict(*s), *s, method)[0] for s in samples]
        return [self._predict(method, *s) for s in zip(rows, ids, times, index, strict=True)]

    def _batch(self, frame: Any, sample_id: Any, t: Any) -> tuple[list[Any], ...]:
        """The rows, with the id, time and index of each."""
        if library_of(frame) is None or len(frame.shape) != 2:
            raise TypeError(f"X must be a pandas or polars frame, not {type(frame).__name__}")
        if isinstance(sample_id, str | int):
            raise TypeError(f"sample_id must hold an id for each row, not {sample_id!r}")
        if is_pandas(frame):  # narwhals' rows would hold pandas' NA, where these hold None
            rows, index = frame.to_dict("records") or [{} for _ in frame.index], list(frame.index)
        else:
            rows, index = frame.to_dicts(), [None] * len(frame)
        core = self._ledger.core
        t = t if self.moment else core.periodizer.times_of(frame, t)
        times = _one_each(t, len(rows), "t")
        for time in map(self._time_of, rows, times) if t is not None or self.moment else ():
            as_micros(time, core.clock.zone)  # refuse before any row has counted
        return rows, _one_each(sample_id, len(rows), "sample_id"), times, index

    def _capture(self) -> dict[str, Any]:
        with self._ledger.core.lock:
            fields = super()._capture() | {"matcher": self._matcher.capture()}
            for name in ("blender", "errors", "cold_start"):
                part = getattr(self, f"_{name}")
                fields[name] = part and dict(vars(part))
            return fields

    def _restore(self, fields: dict[str, Any]) -> None:
        super()._restore(fields)
        self._matcher.restore(fields["matcher"])
        if fields["matcher"]["old_fingerprints"]:
            self._matcher.old_fingerprint = rounded_fingerprint
        self._blender = fields["blender"] and Blender(**fields["blender"])
        self._errors = ServedErrors(**fields["errors"]) if fields["errors"] else self._errors
        self._cold_start = fields["cold_start"] and ColdStart(**fields["cold_start"])


def _one_each(values: Any, rows: int, name: str) -> list[Any]:
    """A value for each row, from one for all or one for each."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [values] * rows
    # A list of numpy's times would turn nanoseconds into bare integers.
    plain = hasattr(values, "tolist") and getattr(getattr(values, "dtype", 0), "kind", "") != "M"
    each = list(values.tolist() if plain else values)  # type: ignore[attr-defined]
    if len(each) != rows:
        raise ValueError(f"{name} must have {rows} values, one for each row, not {len(each)}")
    return each


class TournamentRegressor(Tournament, ModelSelectionRegressor, base.MiniBatchRegressor):
    """Trains every candidate, and predicts with the one that is best now.

    >>> from river import dummy, stats
    >>> from stream_assess.river import TournamentRegressor
    >>> model = TournamentRegressor({
    ...     "slow": dummy.StatisticRegressor(stats.Mean()),
    ...     "quick": dummy.StatisticRegressor(stats.EWMean(0.5)),
    ... })
    >>> for step in range(200):
    ...     prediction = model.predict_one({"step": step})
    ...     model.learn_one({"step": step}, step / 10)
    >>> model.monitor.best
    'quick'

    Args:
        models: A mapping from names to models, or a list, whose names are 0, 1, ...
        metric: A river metric, or the name of a `MetricMonitor`'s; by default squared error.
        loss: In place of a metric, a `Ledger`'s loss: a name, or a function of (y_true, y_pred).
        serve: "best"; "champion" to change model seldom; or "blend" for a `Blend` of all.
        period: As for `Monitor`. "auto" is 1, but 10 after the first 100 labels if it begins
            with over 24 candidates and has no `rule` or `horizon`.
        rule, champion, margin, tolerance, horizon, timezone, on_event: As for `Monitor`.
        max_pending, max_age: As for `Ledger`.
        moment: The feature that holds a sample's time, or a function of `x` that gives it.
        classes: For a classifier, as for `Ledger`.
    """

    def predict_interval_one(
        self, x: Any, *, level: float = 0.9, sample_id: Hashable = None, t: Any = None
    ) -> tuple[float, float]:
        """The range around `predict_one` that should hold the label in this share of samples.

        It comes from the errors of what was served, and is infinite until there are enough.
        Beside `predict_one` for the same sample, it makes one prediction wait and not two.
        """
        reach = self._errors.bound(self._ledger, proportion("level", level))
        centre = self._predict("predict_interval_one", x, sample_id, t)
        return (math.nan, math.nan) if centre is None else (centre - reach, centre + reach)

    def _serve(self, row: list[Any], x: Any, t: Any, method: str) -> tuple[Any, Any]:
        answer = self._of_all(row) if self.serve == "blend" else math.nan
        if answer != answer:
            answer = self._of_one(row, x, t, "predict_one")
        return answer, answer

    def _learn_from(self, y: Any, scored: Entry) -> None:
        if scored.served is not None and scored.weight:
            self._errors.note(abs(scored.served - y))
        if self._blender:
            self._blender.learn(self._ledger, scored, scored.predictions, y)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {
            "models": [
                preprocessing.StandardScaler() | linear_model.LinearRegression(optim.SGD(rate))
                for rate in (0.001, 0.02)
            ]
        }


class TournamentClassifier(  # type: ignore[misc]
    Tournament, ModelSelectionClassifier, base.MiniBatchClassifier
):
    """Trains every candidate, and predicts with the one that is best now.

    It takes the arguments of `TournamentRegressor`, and scores accuracy by default. A loss function
    is given predicted labels, or probabilities if its attribute `requires_labels` is false.

    >>> from river import dummy
    >>> from stream_assess.river import TournamentClassifier
    >>> model = TournamentClassifier(
    ...     {"commonest": dummy.PriorClassifier(), "latest": dummy.NoChangeClassifier()}
    ... )
    >>> for step, weather in enumerate(["dry"] * 100 + ["wet"] * 60):
    ...     prediction = model.predict_one({"step": step})
    ...     model.learn_one({"step": step}, weather)
    >>> model.monitor.best, model.predict_one({"step": 160})
    ('latest', 'wet')
    """

    _classifies = True

    def predict_proba_one(  # type: ignore[override]
        self, x: Any, *, sample_id: Hashable = None, t: Any = None
    ) -> dict[Any, float]:
        """The probabilities of the blend or the served model, or of the next best that has any."""
        return self._completed(self._predict("predict_proba_one", x, sample_id, t))

    def predict_proba_many(self, X: Any, *, sample_id: Any = None, t: Any = None) -> Any:
        """`predict_proba_one` for each row of a pandas or polars frame."""
        rows = [*map(self._completed, self._predict_rows("predict_proba_one", X, sample_id, t))]
        classes = dict.fromkeys(name for row in rows for name in row)
        columns = {name: [float(row.get(name, 0.0)) for row in rows] for name in classes}
        if is_pandas(X):
            return library_of(X).DataFrame(columns, index=X.index)
        # Polars can name columns only with text.
        return library_of(X).DataFrame({str(name): column for name, column in columns.items()})

    def _serve(self, row: list[Any], x: Any, t: Any, method: str) -> tuple[Any, Any]:
        shares = self._panel.probabilities(row, x, t) if self.serve == "blend" else None
        if not method:
            return None, shares
        if shares and isinstance(blended := self._of_all(shares), dict):
            return likeliest(blended) if method == "predict_one" else blended, shares
        return self._of_one(row, x, t, method), shares

    def _learn_from(self, y: Any, scored: Entry) -> None:
        if self._blender and scored.served:
            self._blender.learn(self._ledger, scored, scored.served, y)

    def _completed(self, probabilities: dict[Any, float] | None) -> dict[Any, float]:
        """River expects both classes of a binary classifier; a young tree names only one."""
        if not probabilities:
            return {False: 0.5, True: 0.5} if self._objective.needs_true_or_false else {}
        one_of_two = len(probabilities) == 1 and probabilities.keys() <= {False, True}
        if one_of_two and not self._multiclass:
            return {False: 0.0, True: 0.0} | probabilities
        return probabilities

    @property
    def _multiclass(self) -> bool:
        if self._objective.needs_true_or_false:
            return False
        return all(getattr(model, "_multiclass", True) for model in self.models)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        linear = preprocessing.StandardScaler() | linear_model.LogisticRegression()
        yield {"models": [linear, tree.HoeffdingTreeClassifier()]}
        softmax = preprocessing.StandardScaler() | linear_model.SoftmaxRegression()
        yield {"models": [dummy.PriorClassifier(), softmax], "metric": metrics.CrossEntropy()}
