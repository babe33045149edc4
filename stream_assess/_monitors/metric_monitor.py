"""The streaming monitor of metrics that are not means."""

import datetime as dt
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._engine.extras import bucket_of
from .._engine.intake import UNIT_WEIGHT
from .._scoring.metrics.formulas import is_metric
from .._scoring.metrics.metric_engine import MetricEngine
from .._scoring.metrics.samples import EVEN_THRESHOLD, MetricScorer, Threshold
from .._values.config import DEFAULT_BUDGET, MonitorConfig
from .._values.inputs import row_time
from .._values.names import Name
from .._values.results import Event
from .._values.rules import Rule
from .._values.times import Period
from .base import BaseMonitor, new_core


class MetricMonitor(BaseMonitor):
    """Each model's F1, ROC AUC, RMSE or the like right now, from labels and predictions.

    It has `Monitor`'s reads, events, segments and saving. Estimates are in the metric's own
    units, and NaN while it is undefined; `snapshot().undefined` says why.

    >>> import stream_assess as sa
    >>> scores = sa.MetricMonitor(["old", "new"], "f1", also=["recall"], period=4)
    >>> scores.update_many([1, 1, 0, 0], {"old": [0.9, 0.2, 0.6, 0.1], "new": [0.8, 0.7, 0.3, 0.2]})
    >>> scores.best, scores.estimate("old").value, scores.snapshot().also["recall"]["new"].value
    ('new', 0.5, 1.0)

    Args:
        models: The models' names, as text or whole numbers.
        metric: The one that decides `best` and `champion`. Of two classes: "precision", "recall",
            "f1", "fbeta:B", "mcc", "roc_auc", "average_precision" or "calibration". Of any number
            of classes: "accuracy", "balanced_accuracy" or "macro_f1". Of numbers: "mae", "rmse",
            "mape", "wape", "r2" or "rmae:MODEL".
        also: More metrics, to show beside it.
        threshold: The least score that flags a sample as positive; 0 for logits. A mapping gives
            some models their own.
        positive: The positive class, unless it is 1 or true.
        classes: Every class, in the order of lists of probabilities. Other labels are refused.
        higher_is_better: Each metric knows, so this can only agree with it.
        margin, tolerance: As for `Monitor`, in the units of `metric`.
        limits: The worst acceptable values of further metrics, or of measures as for `Monitor`.
        period, rule, timezone, champion, incumbent, horizon, on_event, memory_budget: As for
            `Monitor`.
    """

    _engine_kind = MetricEngine

    def __init__(
        self,
        models: Iterable[Name],
        metric: str,
        *,
        also: Iterable[str] = (),
        threshold: Threshold = EVEN_THRESHOLD,
        positive: Any = None,
        classes: Iterable[Any] | None = None,
        period: Period = 1,
        rule: Rule | None = None,
        timezone: str | dt.tzinfo = "UTC",
        higher_is_better: bool | None = None,
        champion: Name | None = None,
        incumbent: bool = True,
        margin: float = 0.0,
        tolerance: float | None = None,
        limits: Mapping[str, float] | None = None,
        horizon: int | None = None,
        on_event: Callable[[Event], object] | None = None,
        memory_budget: int = DEFAULT_BUDGET,
    ) -> None:
        names = [metric, *([also] if isinstance(also, str) else also)]
        config = MonitorConfig.of(locals())
        names += [name for name, _ in config.limits if is_metric(name)]
        scorer = MetricScorer(names, threshold, positive, classes=classes).check_unscaled()
        self._adopt(new_core(models, config, scorer), on_event)
        scorer.check_models(self.models)

    def update(
        self,
        y: Any,
        predictions: Any,
        *,
        t: Any = None,
        w: float = UNIT_WEIGHT,
        segment: Any = None,
        unit: Any = None,
        measures: Any = None,
    ) -> None:
        """Add one sample's label and predictions: a mapping or sequence, or one for one model.

        A prediction is a number, a score for the positive class, a class, or a mapping from
        classes to probabilities. NaN, None, `{}` and absence mean that a model made none.
        """
        self._core.transact(self._add, y, predictions, t, w, segment, bucket_of(unit), measures)

    def _add(
        self, y: Any, predictions: Any, t: Any, w: float, segment: Any, bucket: int, measures: Any
    ) -> None:
        core, scorer = self._core, self._scorer
        row = scorer.score(scorer.reader.row(predictions, core.engine.positions), y, core.serials)
        t = row_time(predictions) if t is None and core.timed else t
        extras = core.extras(bucket, measures)
        core.intake.add(row, t, w, segment, extras)

    def update_many(
        self,
        y: Any,
        predictions: Any,
        *,
        t: Any = None,
        w: Any = None,
        segment: Any = None,
        unit: Any = None,
        measures: Any = None,
    ) -> None:
        """Add labels, and predictions as samples by models. If any is refused, all are.

        Frames and mappings of columns are matched by name. The rest is as for `Monitor`.
        """
        core = self._core

        def change() -> None:
            rows = self._scorer.table(y, predictions, core.engine.positions, core.serials)
            core.add_table(rows, predictions, t, w, segment, unit, measures)

        core.transact(change)

    @property
    def _scorer(self) -> MetricScorer:
        return self._core.engine.scorer  # type: ignore[attr-defined, no-any-return]
