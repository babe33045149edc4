"""What a monitor reports. Every result is immutable."""

import dataclasses
import datetime as dt
import importlib
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from .checks import require
from .names import Name, SegmentName, printable

Value = TypeVar("Value")


def views() -> Any:
    """How results show themselves. It builds on this module, so it is imported only when used."""
    return importlib.import_module(".._views", __package__)


class ByModel(Mapping[Any, Value]):
    """A read-only mapping that, unlike a mapping proxy, can be pickled and copied."""

    def __init__(self, items: Any) -> None:
        self._items: dict[Name, Value] = dict(items)

    def __getitem__(self, name: Name) -> Value:
        return self._items[name]

    def __iter__(self) -> Iterator[Name]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))


_NOTHING: ByModel[Any] = ByModel(())


def _as_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {f.name: _as_json(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(name): _as_json(item) for name, item in value.items()}
    if isinstance(value, tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, dt.datetime):
        return value.isoformat()
    return None if isinstance(value, float) and not math.isfinite(value) else value


class _Result:
    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON: times in ISO 8601, and None for NaN or infinity."""
        fields: dict[str, Any] = _as_json(self)
        return fields


@dataclass(frozen=True)
class Estimate(_Result):
    """A model's current loss, or the current gap between two models.

    With no data `value` is NaN and `samples` is 0.

    Attributes:
        value: The estimate.
        window: How many periods it rests on (k̂).
        samples: How many scored samples those periods hold.
        bias: How far drift may have moved it (the paper's B).
        noise: How far chance may have moved it (the paper's V).
        low, high: A 95% interval for the average loss over the window. Under drift, the loss
            at this very moment may lie outside it.
    """

    value: float
    window: int
    samples: int
    bias: float
    noise: float
    low: float
    high: float

    def __eq__(self, other: object) -> bool:
        # Estimates without data share one NaN. From Python 3.13 a dataclass would call it unequal.
        return vars(self) == vars(other) if isinstance(other, Estimate) else NotImplemented


@dataclass(frozen=True)
class Match(_Result):
    """One comparison of the tournament. `gap` is `first` minus `second`; `first` wins ties."""

    round: int
    first: Name
    second: Name
    winner: Name
    gap: Estimate


@dataclass(frozen=True)
class Event(_Result):
    """A change of champion, or a crossing of the tolerance.

    Attributes:
        kind: "promotion" on evidence; "replacement" of a champion that was removed or went
            silent; "exceeded" or "recovered" for the tolerance.
        model: The new champion, or the model that crossed the tolerance.
        previous: The champion until now; None for the tolerance.
        period: How many periods had closed.
        time: The newest sample's time, where samples have times.
        evidence: The detector's statistic, which chance alone keeps near 1 or below; None for a
            replacement.
        estimate: For a promotion, `model` minus `previous`; otherwise the loss of `model`.
        segment: The segment that it is about, or None for the whole stream.
    """

    kind: Literal["promotion", "replacement", "exceeded", "recovered"]
    model: Name
    previous: Name | None
    period: int
    time: dt.datetime | None
    evidence: float | None
    estimate: Estimate
    segment: SegmentName | None = None


@dataclass(frozen=True)
class Snapshot(_Result):
    """Everything a monitor knew when its last period closed.

    Attributes:
        periods, samples: How many there have been.
        last_time: The newest sample's time, where samples have times.
        best: The tournament's winner.
        champion: The model to deploy, which changes only on evidence.
        models: Each model's current loss.
        gaps: Each model minus the best.
        matches: The tournament, in order of play.
        unscored: Samples that each model has no loss for, since it joined.
        failed: Those of the unscored whose loss was infinite or overflowing.
        silent: Models that have stopped being scored, and so cannot be best.
        exceeding: Models whose loss is beyond the tolerance.
        higher_is_better: Whether the values are scores, not losses.
        tied: The other models that cannot be told from the best. Silent ones are left out.
        coverage: The share of recent samples that each model scored.
        misdated: Samples set aside because their time lay far ahead of the stream's.
        verdict: Who leads, whether the lead is real and what to deploy, in plain sentences.
        metric: The name of a `MetricMonitor`'s first metric, which `models` and `gaps` are of.
        also: Its other metrics: by name, each model's estimate.
        undefined: Why a metric is NaN, by its name and then by model.
    """

    periods: int
    samples: int
    last_time: dt.datetime | None
    best: Name
    champion: Name
    models: Mapping[Name, Estimate]
    gaps: Mapping[Name, Estimate]
    matches: tuple[Match, ...]
    unscored: Mapping[Name, int]
    failed: Mapping[Name, int]
    silent: tuple[Name, ...]
    exceeding: tuple[Name, ...]
    higher_is_better: bool
    tied: tuple[Name, ...] = ()
    coverage: Mapping[Name, float] = _NOTHING
    misdated: int = 0
    verdict: str = ""
    metric: str | None = None
    also: Mapping[str, Mapping[Name, Estimate]] = _NOTHING
    undefined: Mapping[str, Mapping[Name, str]] = _NOTHING

    def __repr__(self) -> str:
        return str(views().as_text(self))

    def _repr_html_(self) -> str:
        return str(views().as_html(self))

    def to_frame(self) -> Any:
        """A pandas frame with a row for each model."""
        pandas = require("pandas", "to_frame()")
        rows = [
            dataclasses.asdict(estimate)
            | {
                "gap": self.gaps[name].value,
                "unscored": self.unscored[name],
                "failed": self.failed[name],
                "silent": name in self.silent,
                "best": name == self.best,
                "champion": name == self.champion,
                "tied": name in self.tied,
                "coverage": self.coverage.get(name, math.nan),
            }
            | {metric: estimates[name].value for metric, estimates in self.also.items()}
            for name, estimate in self.models.items()
        ]
        return pandas.DataFrame(rows, index=pandas.Index(list(self.models), name="model"))


def undefined_in(snapshot: Snapshot) -> Mapping[Name, str]:
    """Why the metric that decides is undefined, for each model that it is."""
    return snapshot.undefined.get(snapshot.metric or "", {})


def quantity_of(snapshot: Snapshot) -> str:
    return printable(snapshot.metric or ("score" if snapshot.higher_is_better else "loss"))


@dataclass(frozen=True, eq=False)
class Trace:
    """What a monitor said after each period, as read-only arrays.

    Attributes:
        models: The names of the columns.
        value, window, low, high: Each model's `Estimate`, periods by models.
        mean, weight: Each period's own mean loss and scored weight, periods by models.
        best, champion: For each period, an index into `models`. In a monitor's history it is −1
            for a model that has since been removed.
        time: The newest sample's time in UTC after each period, or NaT.
        period: Each row's number, from 1. A monitor's history skips some.
    """

    models: tuple[Name, ...]
    value: NDArray[np.float64]
    window: NDArray[np.int64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    mean: NDArray[np.float64]
    weight: NDArray[np.float64]
    best: NDArray[np.int64]
    champion: NDArray[np.int64]
    time: NDArray[np.datetime64]
    period: NDArray[np.int64] = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if self.period is None:
            vars(self)["period"] = np.arange(1, len(self) + 1)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()  # older pickles have no `period`

    def __len__(self) -> int:
        return len(self.best)

    def to_frame(self) -> Any:
        """A pandas frame with a row for each period and model."""
        return require("pandas", "to_frame()").DataFrame(long_columns(self))

    def plot(self, *, highlight: Iterable[Name] | None = None) -> Any:
        """A plotly figure of who led, each model's estimate with its band, and its window.

        Only the models in `highlight` get a colour and a band. By default that is all of them,
        or the five that matter most among more than eight. It needs the `dashboard` extra.

        >>> import stream_assess as sa
        >>> figure = sa.replay({"old": [1, 2, 5, 6], "new": [3, 4, 3, 4]}).plot()
        >>> [line.name for line in figure.data if line.showlegend]
        ['old', 'new']
        """
        return views().plot(self, highlight)


def long_columns(trace: Trace) -> dict[str, Any]:
    """A trace as columns with a row for each period and model."""
    periods, models = trace.value.shape
    index = np.arange(models)
    columns: dict[str, Any] = {"period": np.repeat(trace.period, models)}
    if not np.isnat(trace.time).all():
        columns["time"] = np.repeat(trace.time, models)
    columns["model"] = np.tile(np.array(trace.models, dtype=object), periods)
    for field in ("value", "window", "low", "high", "mean", "weight"):
        columns[field] = getattr(trace, field).ravel()
    columns["best"] = (trace.best[:, None] == index).ravel()
    columns["champion"] = (trace.champion[:, None] == index).ravel()
    return columns
