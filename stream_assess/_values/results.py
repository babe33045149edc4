"""What a monitor reports, and how a snapshot shows as a table. Every result is immutable."""

import dataclasses
import datetime as dt
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal, TypeVar

from .checks import require
from .names import MOST_LISTED, Name, SegmentName, aligned, counted, digits_for, number, printable
from .styles import Html, tag
from .trace import Trace as Trace  # pickles name it by this path

Value = TypeVar("Value")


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
        kind: "promotion" on evidence; "replacement" of a champion that was removed, went silent,
            is failing or is barred; "barred" if it is and so are all that could replace it;
            "exceeded" or "recovered" for the tolerance.
        model: The new champion, or the model that crossed the tolerance.
        previous: The champion that it has beaten or replaces; None for the tolerance.
        period: How many periods had closed.
        time: The newest sample's time, where samples have times.
        evidence: The detector's statistic, which chance alone keeps near 1 or below; None for a
            replacement.
        estimate: For a promotion, `model` minus `previous`; otherwise the loss of `model`.
        segment: The segment that it is about, or None for the whole stream.
        limits: Those that the barred champion breaks.
    """

    kind: Literal["promotion", "replacement", "exceeded", "recovered", "barred"]
    model: Name
    previous: Name | None
    period: int
    time: dt.datetime | None
    evidence: float | None
    estimate: Estimate
    segment: SegmentName | None = None
    limits: tuple[str, ...] = ()


@dataclass(frozen=True)
class Snapshot(_Result):
    """Everything a monitor knew when its last period closed.

    Attributes:
        periods, samples: How many there have been.
        last_time: The newest sample's time, where samples have times.
        best: The tournament's winner.
        champion: The model to deploy: the incumbent until a promotion, or else the one to prefer
            in the long run.
        models: Each model's current loss.
        gaps: Each model minus the best.
        matches: The tournament, in order of play.
        unscored: Samples that each model has no loss for, since it joined.
        failed: Those of the unscored whose loss was infinite or overflowing.
        silent: Models that have long stopped being scored, and so cannot be best.
        exceeding: Models whose loss is beyond the tolerance.
        higher_is_better: Whether the values are scores, not losses.
        tied: The other models that cannot be told from the best. Barred ones are left out.
        coverage: The share of recent samples that each model scored.
        misdated: Samples set aside because their time lay far ahead of the stream's.
        verdict: Who leads, whether the lead is real and what to deploy, in plain sentences.
        metric: The name of a `MetricMonitor`'s first metric, which `models` and `gaps` are of.
        also: Its other metrics, and the measures that have limits: by name, each model's estimate.
        undefined: Why a metric is NaN, by its name and then by model.
        warnings: What is wrong with the stream: for each kind, one sentence. Empty if all is well.
        failing: Models that lately fail more than a rival, and so cannot be best.
        incumbent: Whether a deployed model has been named.
        borrowed: In a segment, the share of its gaps that rests on the overall answer.
        limits: The worst acceptable value of some of `also`.
        barred: The models that clearly break limits, and which. They cannot be best unless all do.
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
    warnings: Mapping[str, str] = _NOTHING
    failing: tuple[Name, ...] = ()
    incumbent: bool = True
    borrowed: float = 0.0
    limits: Mapping[str, float] = _NOTHING
    barred: Mapping[Name, tuple[str, ...]] = _NOTHING

    def __repr__(self) -> str:
        return "\n".join([self.verdict, "", *table_lines(self)]).lstrip("\n")

    def _repr_html_(self) -> str:
        return as_html(self)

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
                "failing": name in self.failing,
                "barred": name in self.barred,
                "best": name == self.best,
                "champion": name == self.champion,
                "tied": name in self.tied,
                "coverage": self.coverage.get(name, math.nan),
            }
            for name, estimate in self.models.items()
        ]
        for row, name in zip(rows, self.models, strict=True):
            for further, estimates in self.also.items():
                row[f"also_{further}" if further in row else further] = estimates[name].value
            row |= {f"{further}_limit": limit for further, limit in self.limits.items()}
        return pandas.DataFrame(rows, index=pandas.Index(list(self.models), name="model"))


def undefined_in(snapshot: Snapshot) -> Mapping[Name, str]:
    """Why the metric that decides is undefined, for each model that it is."""
    return snapshot.undefined.get(snapshot.metric or "", {})


def barred_in(snapshot: Snapshot) -> tuple[Name, ...]:
    """The models that can be neither best nor champion."""
    return (*snapshot.silent, *snapshot.failing, *snapshot.barred)


def is_clear(gap: Estimate, higher_is_better: bool, segments: int, models: int) -> bool:
    """Whether a gap to the best is beyond chance, even the largest among so many segments."""
    value, bound = (-gap.value, -gap.high) if higher_is_better else (gap.value, gap.low)
    if segments == 1 or models == 1:
        return bound > 0
    errors = NormalDist().inv_cdf
    widening = errors(0.025 / (segments * (models - 1))) / errors(0.025)
    return value > widening * (value - bound)


def quantity_of(snapshot: Snapshot) -> str:
    return printable(snapshot.metric or ("score" if snapshot.higher_is_better else "loss"))


def interval(estimate: Estimate, digits: int = 4) -> str:
    digits = max(digits, digits_for([estimate.low, estimate.high]))
    ends = number(estimate.low, digits), number(estimate.high, digits)
    return " to ".join(ends) if estimate.samples else ""


def gap_interval(snapshot: Snapshot, name: Name) -> str:
    return "" if name == snapshot.best else interval(snapshot.gaps[name])


def caption(snapshot: Snapshot) -> str:
    counts = f"{counted(snapshot.periods, 'period')}, {counted(snapshot.samples, 'sample')}"
    until = f", up to {snapshot.last_time.isoformat(' ', 'seconds')}" if snapshot.last_time else ""
    return counts + until


def partial_coverage(snapshot: Snapshot) -> dict[Name, str]:
    """Every model's coverage, unless all have scored all recent samples."""
    shares = {name: f"{share:.0%}" for name, share in snapshot.coverage.items()}
    return shares if set(shares.values()) - {"100%"} else {}


def ranked(snapshot: Snapshot) -> list[Name]:
    """The best model, then the others by their gap to it; barred and unscored ones last."""
    sign, barred = -1 if snapshot.higher_is_better else 1, set(barred_in(snapshot))

    def rank(name: Name) -> tuple[bool, bool, float]:
        gap = snapshot.gaps[name].value
        return name != snapshot.best, name in barred, math.inf if gap != gap else sign * gap

    return sorted(snapshot.models, key=rank)


def listed(snapshot: Snapshot, focus: Name | None = None) -> list[Name]:
    """The models that a table has rows for, in order."""
    wanted = snapshot.champion, focus
    return [n for place, n in enumerate(ranked(snapshot)) if place < MOST_LISTED or n in wanted]


def digits_in(snapshot: Snapshot, further: str | None = None) -> int:
    """For the column of the values, or of one of `also`, where they must differ from its limit."""
    column = snapshot.models if further is None else snapshot.also[further]
    limit = snapshot.limits.get(further or "", math.nan)
    return digits_for([limit, *(column[name].value for name in ranked(snapshot))])


def statuses(snapshot: Snapshot, name: Name) -> list[str]:
    holders = {
        "best": [snapshot.best] if snapshot.best not in undefined_in(snapshot) else (),
        "champion": [snapshot.champion],
        "tied": snapshot.tied if snapshot.models[name].samples else (),
        "silent": snapshot.silent,
        "failing": snapshot.failing,
        "barred": snapshot.barred,
        "undefined": undefined_in(snapshot),
        "beyond tolerance": snapshot.exceeding,
    }
    return [status for status, models in holders.items() if name in models]


def also_headings(snapshot: Snapshot) -> list[str]:
    limits = {name: f" (limit {number(limit)})" for name, limit in snapshot.limits.items()}
    return [printable(name) + limits.get(name, "") for name in snapshot.also]


def also_digits(snapshot: Snapshot) -> dict[str, int]:
    return {further: digits_in(snapshot, further) for further in snapshot.also}


def also_cells(snapshot: Snapshot, name: Name, digits: Mapping[str, int]) -> Iterator[str]:
    """Each further value of a model, and then its own window."""
    for further, also in snapshot.also.items():
        yield number(also[name].value, digits[further])
        yield f"{also[name].window:,}"


def table(snapshot: Snapshot) -> list[list[str]]:
    """A heading, then a row for each model. The first and last columns are text."""
    coverage = partial_coverage(snapshot)
    heading = ["model", quantity_of(snapshot), "95% interval", "window", "gap to best"]
    heading += ["95% interval", "unscored", *(["coverage"] if coverage else [])]
    heading += [cell for further in also_headings(snapshot) for cell in (further, "window")]
    rows, digits, of_also = [[*heading, "status"]], digits_in(snapshot), also_digits(snapshot)
    for name in listed(snapshot):
        estimate = snapshot.models[name]
        failed = [f"{snapshot.failed[name]:,} failed"] if snapshot.failed[name] else []
        rows.append(
            [
                printable(name),
                number(estimate.value, digits),
                interval(estimate, digits) or "-",
                f"{estimate.window:,}",
                number(snapshot.gaps[name].value, signed=True),
                gap_interval(snapshot, name) or "-",
                f"{snapshot.unscored[name]:,}",
                *([coverage[name]] if coverage else []),
                *also_cells(snapshot, name, of_also),
                ", ".join(statuses(snapshot, name) + failed),
            ]
        )
    return rows


def footnotes(snapshot: Snapshot) -> list[str]:
    """Why some metrics have no value, and how many models have no row."""
    notes = []
    for metric, reasons in snapshot.undefined.items():
        everyone = len(reasons) == len(snapshot.models) > 1
        models = (
            counted(len(reasons), "model")
            if len(reasons) > 5
            else ", ".join(map(printable, reasons))
        )
        models = "every model" if everyone else models
        notes.append(
            f"{printable(metric)} is undefined for {models}: {next(iter(reasons.values()))}."
        )
    if len(snapshot.models) > MOST_LISTED:
        notes.append(f"Only the first {MOST_LISTED} of {len(snapshot.models):,} models are listed.")
    return notes


def table_lines(snapshot: Snapshot) -> list[str]:
    rows = table(snapshot)
    lines = aligned(rows, f"<{'>' * (len(rows[0]) - 2)}<")
    return [caption(snapshot), *lines, *footnotes(snapshot)]


def as_html(snapshot: Snapshot) -> str:
    def row(cells: list[str], kind: str) -> Html:
        sides = zip(cells, ["left", *["right"] * (len(cells) - 2), "left"], strict=True)
        return tag("tr", *(tag(kind, cell, style=f"text-align:{side}") for cell, side in sides))

    heading, *rows = table(snapshot)
    head, body = tag("thead", row(heading, "th")), tag("tbody", *(row(r, "td") for r in rows))
    # The classes keep MathJax from reading dollar signs in names as formulas.
    titles = tag("caption", tag("p", snapshot.verdict), caption(snapshot), style="caption-side:top")
    foot = footnote_rows(footnotes(snapshot), len(heading))
    return tag("table.tex2jax_ignore.mathjax_ignore", titles, head, body, foot)


def footnote_rows(notes: list[str], columns: int) -> Html:
    cells = [tag("td", n, colspan=columns, style="text-align:left") for n in notes]
    return tag("tfoot", *(tag("tr", cell) for cell in cells)) if cells else Html()
