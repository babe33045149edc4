"""An engine whose rows are predictions and a label, and whose estimates are a metric."""

import datetime as dt
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..._engine import reading
from ..._engine.capacity import NO_BUDGET
from ..._engine.cautions import Caution
from ..._engine.engine import Engine, Labelled
from ..._kernels.layout import Integers, Records
from ..._kernels.state import REVIEW, STALE, TRANSLATE, State, with_measures
from ..._values.checks import Message
from ..._values.config import over_budget
from ..._values.names import Name, UnknownModelError, expected
from ..._values.results import ByModel, Snapshot
from .cell_sums import NO_SUMS
from .formulas import Metric
from .influence import NO_INFLUENCE, evaluated
from .metric_state import MetricState, folded, redated, translated
from .reviews import Past, reviewed
from .revisions import revised
from .samples import MetricScorer


class MetricEngine(Engine):
    """Tracks one metric. The first of a monitor's has the others as its followers."""

    labelled = True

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
        header["least"], header["most"], header["root"] = metric.least, metric.most, metric.root
        header["mean_error"] = metric.is_mean_error
        super().__init__(names, with_measures(state), budget, zone)
        self.scorer, self.metric = scorer, metric
        blank = (NO_SUMS,) * len(names), (NO_INFLUENCE,) * len(names)
        self.metric_state = MetricState(
            metric, scorer.cuts(names), _baseline(metric, names), *blank
        )

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.metric_state.nbytes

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
            scorer, rows = self.scorer, header["staged"]
            if scorer.cut is not None and self.segment is None and self.metric is scorer.metrics[0]:
                scorer.scores.see(self.names, state.stage[:, :-1, :rows], state.labels[:rows])
            self.metric_state, values = translated(self.metric_state, state, aside)
            state.stage[0, :-1, : values.shape[1]] = values
            header["translated"], header["errand"] = 1, 0
        elif header["errand"] == REVIEW:
            self.metric_state = reviewed(self.metric_state, state, aside)
            header["errand"] = 0
        else:
            super()._run_errand()

    def check_models(self, names: Sequence[Name]) -> None:
        if self.metric.baseline not in (None, *map(str, names)):
            raise ValueError(f"{self.metric.baseline!r} is the baseline of {self.metric.name}")
        super().check_models(names)

    def _rearrange(self, names: tuple[Name, ...], origins: list[int]) -> None:
        self.metric_state = self.metric_state.rearranged(origins, self.scorer.cuts(names))
        super()._rearrange(names, origins)

    def snapshot(self, doubts: Sequence[Caution] = (), **known: Any) -> Snapshot:
        members = (each for each in (self, *self.followers) if isinstance(each, MetricEngine))
        reasons = {each.metric.name: each.undefined() for each in members}
        undefined = {name: ByModel[str](why) for name, why in reasons.items() if why}
        known |= {"metric": self.metric.name, "undefined": ByModel(undefined)}
        return super().snapshot(doubts, **known)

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


def quantities_of(scorer: MetricScorer | None, limits: Iterable[str]) -> list[str]:
    """What a monitor needs an engine for: its loss or each metric, then each further measure."""
    metrics = [metric.name for metric in scorer.metrics] if scorer else [""]
    return [*metrics, *(name for name in limits if name not in metrics)]


def leading_engine(
    names: tuple[Name, ...],
    states: list[State],
    budget: int,
    zone: dt.tzinfo,
    scorer: MetricScorer | None,
    limits: Mapping[str, float],
) -> Engine:
    """That of the first quantity, with a follower for each other one."""
    metrics, quantities = scorer.metrics if scorer else (), quantities_of(scorer, limits)
    first, *followers = engines = [
        MetricEngine(names, state, budget, zone, scorer, metrics[at])
        if scorer and at < len(metrics)
        else Engine(names, state, budget, zone)
        for at, state in enumerate(states)
    ]
    first.followers, first.limits = followers, limits
    first.measures = quantities[max(len(metrics), 1) :]
    first.alike = partial(leading_engine, budget=NO_BUDGET, zone=zone, scorer=scorer, limits=limits)
    first.state.header["limited"] = bool(limits)
    for engine in engines:
        engine.share, engine.state.header["labelled"] = budget // len(engines), first.labelled
    for follower, name in zip(followers, quantities[1:], strict=True):
        follower.quantity, header = name, follower.state.header[0]
        header["tolerance"] = limits.get(name, math.nan)
        header["limit_bit"] = 1 << list(limits).index(name) if name in limits else 0
        if name in first.measures:
            header["measure"], header["sign"] = 1 + first.measures.index(name), 1
    first.link_followers()
    return first


def _baseline(metric: Metric, names: Sequence[Name]) -> int | None:
    if metric.baseline is None:
        return None
    if metric.baseline not in (texts := list(map(str, names))):
        problem = "the baseline of {} is not a model; {} (name a late one with {models=})"
        raise UnknownModelError(Message(problem, metric.name, expected(metric.baseline, names)))
    return texts.index(metric.baseline)
