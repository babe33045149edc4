"""An engine whose rows are predictions and a label, and whose estimates are a metric."""

import datetime as dt
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._engine import reading
from ..._engine.capacity import NO_BUDGET
from ..._engine.engine import Engine, Labelled
from ..._kernels.layout import Integers, Records
from ..._kernels.state import REVIEW, STALE, TRANSLATE, State, with_measures
from ..._values.config import over_budget
from ..._values.names import Name, UnknownModelError, expected
from ..._values.results import ByModel, Event, Snapshot
from .cell_sums import NO_SUMS
from .formulas import Metric
from .influence import NO_INFLUENCE, evaluated
from .metric_state import MetricState, folded, redated, translated
from .reviews import LONG, Past, reviewed
from .revisions import revised
from .samples import MetricScorer


class MetricEngine(Engine):
    """Tracks one metric. The first of a monitor's has the others as its followers."""

    labelled = True
    followers: Sequence["MetricEngine"]

    def __init__(
        self,
        names: tuple[Name, ...],
        state: State,
        budget: int,
        zone: dt.tzinfo,
        scorer: MetricScorer,
        metric: Metric,
    ) -> None:
        header = state.header[0]
        header["sign"] = -1 if metric.higher_is_better else 1
        if metric is not scorer.metrics[0]:
            header["tolerance"] = math.nan
        header["least"], header["most"], header["root"] = metric.least, metric.most, metric.root
        header["mean_error"] = metric.is_mean_error
        super().__init__(names, with_measures(state), budget, zone)
        self.scorer, self.metric = scorer, metric
        blank = (NO_SUMS,) * len(names), (NO_INFLUENCE,) * len(names)
        self.metric_state = MetricState(metric, scorer.cut, _baseline(metric, names), *blank)

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.metric_state.nbytes

    def around(self, states: list[State]) -> Engine:
        return leading_engine(self.names, states, NO_BUDGET, self.zone, self.scorer)

    def reserve(self, periods: int) -> None:
        if self.metric_state.nbytes > self.share:
            raise over_budget(
                f"the sums behind {self.metric.name} take {self.metric_state.nbytes:,} bytes, "
                f"over the memory budget of {self.budget:,}; keep fewer periods"
            )
        super().reserve(periods)

    def go_back(self, key: int, time: int) -> None:
        unclosed, aside = int(self.state.header[0]["open_key"]), [held.key for held in self.aside]
        self.metric_state = redated(self.metric_state, key, unclosed, aside)
        super().go_back(key, time)

    def revise_metric(self, keys: Integers, old: Labelled | None, new: Labelled) -> set[int]:
        aside = [held.key for held in self.aside]
        self.metric_state, spoilt = revised(self.metric_state, self.state, aside, keys, old, new)
        return spoilt

    def reconsider(self) -> None:
        if self.state.header[0]["blocks"]:
            self.state.series["freshness"], aside = STALE, [held.key for held in self.aside]
            reading.estimates(self.state, self.names)  # whose windows the review goes by
            self.metric_state = reviewed(self.metric_state, self.state, aside)
        super().reconsider()

    def _run_errand(self) -> None:
        state, header, aside = self.state, self.state.header[0], [held.key for held in self.aside]
        if header["errand"] == TRANSLATE:
            if header["samples"] < LONG and self.metric.flags:
                self.scorer.doubt_scale(state.stage[0, :-1, : header["staged"]])
            self.metric_state, values = translated(self.metric_state, state, aside)
            state.stage[0, :-1, : values.shape[1]] = values
            header["translated"], header["errand"] = 1, 0
        elif header["errand"] == REVIEW:
            self.metric_state = reviewed(self.metric_state, state, aside)
            header["errand"] = 0
        else:
            super()._run_errand()

    def _raise(self, event: Event) -> None:
        if self.metric is self.scorer.metrics[0]:
            super()._raise(event)

    def check_models(self, names: Sequence[Name]) -> None:
        if self.metric.baseline not in (None, *map(str, names)):
            raise ValueError(f"{self.metric.baseline!r} is the baseline of {self.metric.name}")
        super().check_models(names)

    def _rearrange(self, names: tuple[Name, ...], origins: list[int]) -> None:
        self.metric_state = self.metric_state.rearranged(origins)
        super()._rearrange(names, origins)

    def snapshot(self, **known: Any) -> Snapshot:
        also = {
            each.metric.name: reading.estimates(each.state, self.names) for each in self.followers
        }
        reasons = {each.metric.name: each.undefined() for each in (self, *self.followers)}
        undefined = {name: ByModel[str](why) for name, why in reasons.items() if why}
        return super().snapshot(
            metric=self.metric.name, also=ByModel(also), undefined=ByModel(undefined), **known
        )

    @np.errstate(all="ignore")
    def curve(self, model: int) -> Records:
        """With the metric of each window, in place of the mean of its samples' values."""
        candidates, past = super().curve(model), Past(self.metric, self.state)
        sums = folded(self.metric_state).sums[model]
        for each in candidates:
            totals = past.totals(sums, past.covering(each["window"]))
            each["mean"] = evaluated(self.metric, totals)[0]
        if self.metric.root:
            candidates["mean"] **= 0.5
            for part in ("bias", "noise"):
                candidates[part] /= 2 * self.state.measures[model]["value"] or 1.0
        known: Records = candidates[np.isfinite(candidates["mean"])]
        return known

    def undefined(self) -> dict[Name, str]:
        """Why, for each model that has been scored and yet has no value."""
        why = self.metric.undefined or "its errors overflow"
        return dict.fromkeys(reading.without_value(self.state, self.names), why)


def leading_engine(
    names: tuple[Name, ...], states: list[State], budget: int, zone: dt.tzinfo, scorer: MetricScorer
) -> MetricEngine:
    """That of the first metric, with a follower for each other one."""
    first, *others = engines = [
        MetricEngine(names, state, budget, zone, scorer, metric)
        for state, metric in zip(states, scorer.metrics, strict=True)
    ]
    first.followers = others
    for engine in engines:
        engine.share = budget // len(engines)
    return first


def _baseline(metric: Metric, names: Sequence[Name]) -> int | None:
    if metric.baseline is None:
        return None
    if metric.baseline not in (texts := list(map(str, names))):
        advice = expected(metric.baseline, names)
        raise UnknownModelError(f"the baseline of {metric.name} is not a model; {advice}")
    return texts.index(metric.baseline)
