"""What each way to choose a model would have cost on a log: for all segments, or for each."""

import collections
from collections.abc import Iterable

import numpy as np

from .._kernels.layout import LARGEST_LOSS, Floats, Integers
from .._monitors.following import Cost, Costs, Following
from .._scoring.metrics.formulas import Cases
from .._values.config import MonitorConfig
from .._values.inputs import as_weights
from .._values.trace import Trace
from ..logs._blocks import Samples
from ..logs._cells.names import Label
from ..logs._log import ScoredLog
from ..logs._request import Request
from .plans import is_unordered

_PERIOD_BITS = 40  # a cell is a segment's number, then a period of the whole log in this many bits
_Dated = Iterable[tuple[Samples, Integers]]  # with each one's period


class Costing:
    """A cost is a mean over samples, so of the metrics only the mean errors have one."""

    def __init__(self, log: ScoredLog, request: Request, config: MonitorConfig) -> None:
        self._segments, self._request, self._horizon = log.segments, request, config.horizon or 1
        self._metric = metric = scorer.metrics[0] if (scorer := request.metric_scorer) else None
        ordered = request.blend or not is_unordered(config)
        self._possible = ordered and (metric is None or metric.is_mean_error)
        self._following = Following(
            log.models,
            self._horizon,
            higher_is_better=bool(config.higher_is_better),
            root=bool(metric and metric.root),
        )
        self._weight = 0.0  # of the samples that any model scored
        # A segment skips the periods in which it has no sample, so its cells date its choices.
        self._best = collections.defaultdict[Label | None, list[Integers]](list)
        self._cells: list[Integers] = []

    def record(self, segment: Label | None, trace: Trace) -> None:
        if self._possible and segment is None:
            self._following.add(trace)
        if self._possible and self._segments:
            self._best[segment].append(trace.best)

    def note(self, samples: Samples, periods: Integers) -> None:
        scored = np.isfinite(samples.losses).any(axis=1)
        self._weight += float(as_weights(samples.weights, len(periods))[scored].sum())
        if self._possible and self._segments:
            self._cells.append(np.unique(_cells(samples, periods)))

    def costs(self, again: _Dated) -> Costs | None:
        """Segments need the samples `again`, now that their choices are known."""
        if not self._possible:
            return None
        by_segment = self._by_segment(again) if self._segments else None
        return self._following.costs(self._weight)._replace(by_segment=by_segment)

    def _by_segment(self, log: _Dated) -> Cost:
        """A segment that has no choice of its own yet is served the whole's."""
        bests = {at: self._best[name] for at, name in enumerate(self._segments) if self._best[name]}
        cells = np.unique(np.concatenate(self._cells))
        cells = np.append(-1, cells[np.isin(cells >> _PERIOD_BITS, list(bests))])
        own = np.concatenate([[0], *(part for parts in bests.values() for part in parts)])
        overall, sums = np.concatenate(self._best[None]), np.zeros(3)
        for given, periods in log:
            served = np.flatnonzero(periods >= self._horizon)
            samples, then = given.take(served), periods[served] - self._horizon
            latest = (cells.searchsorted(_cells(samples, then), "right") - 1).clip(0)
            has_own = (latest > 0) & (cells[latest] >> _PERIOD_BITS == samples.segments)
            picks = np.arange(len(served)), np.where(has_own, own[latest], overall[then])
            losses = self._losses(samples)
            scored = abs(losses) <= LARGEST_LOSS
            parts = np.where(scored, losses, 0)[picks], scored[picks], scored.any(axis=1)
            sums += np.array(parts) @ as_weights(samples.weights, len(served))
        return self._following.cost(*sums)

    @np.errstate(all="ignore")
    def _losses(self, samples: Samples) -> Floats:
        given, labels = samples.losses, samples.labels
        if labels is None:
            return given
        if self._metric is None:
            return np.column_stack([self._request.plain_loss.column(p, labels) for p in given.T])
        [(_, errors, _)] = self._metric.terms(Cases(labels[:, None], given, given, given, 0, False))
        return np.asarray(errors)


def _cells(samples: Samples, periods: Integers) -> Integers:
    return np.asarray(samples.segments, np.int64) << _PERIOD_BITS | periods
