"""The engine of a quantile or a blend, and reading levels from its state."""

import dataclasses
import datetime as dt
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels.layout import LARGEST_LOSS, STAGE_ROWS, UNLIMITED, Floats, Integers, Records
from .._kernels.stepping import DRAIN, WAIT
from .._kernels.tracking.entries import REFIT, quantile_at, tracker_kernels
from .._kernels.tracking.state import (
    ANCHORS,
    BLENDED,
    KEYED,
    MEMORIES,
    PACES,
    RECENT_SHAPE,
    RESERVE,
    WILD,
    TrackerState,
    blank_tracker,
)
from .._values.checks import Notices
from .._values.inputs import Segmented
from .._values.names import Name, SegmentName
from .._values.rules import DefaultRule, PaperRule, Rule, registration_of
from .._values.times import Clock
from .aside import Held, restore_open_period
from .capacity import NO_BUDGET
from .core import Core
from .engine import NO_ROWS, Engine, Rows
from .headers import header_for
from .segments import MOST_SEGMENTS

MOST_BLENDED = 256  # models, since a close can cost the cube of their number
_SERIES_BYTES = 2**28  # for all of a blend's series
OF_SERIES = "panel", "parts", "part_products", "part_mixes"
_SETTLED_SPAN = 4  # of 162 periods
_LEAST_RESERVE = 1e-6  # that of a model which errs about 30 times as much as the best


class TrackerEngine(Engine):
    """A late sample counts in the open period, except under a rule that keeps every value.

    A blend's rows are predictions, then the label and the series' number. Its trace (`Core.record`)
    has the weights after each close as `value`, the reserve weights as `weight`, the plausible
    range as `low` and `high`, and `period` and `time`.
    """

    kernels = staticmethod(tracker_kernels)
    state: TrackerState

    def __init__(
        self, names: tuple[Name, ...], state: TrackerState, zone: dt.tzinfo, rule: Rule
    ) -> None:
        super().__init__(names, state, NO_BUDGET, zone)
        self.rule, self.labelled = rule, 2 * len(state.mixer)
        self.numbers: dict[SegmentName | None, int] = {None: 0}  # of a blend's series
        self._notices = Notices()

    def admit(self, names: Sequence[SegmentName | None]) -> None:
        """Give each new series a number, while there is room. No row may be in the intake."""
        new, most = [name for name in names if name not in self.numbers], _most(len(self.names))
        room = max(most + 1 - len(self.numbers), 0)
        if len(new) > room:
            message = "the segment %r counts as none, since this blend has room for only %d"
            self._notices.note("full", message, new[room], most)
        if not (new := new[:room]):
            return
        if (needed := len(self.numbers) + len(new)) > len(self.state.parts):
            self.run(NO_ROWS, 0, DRAIN)
            self.state = _with_series(self.state, min(needed + needed // 4, most + 1))
        self.numbers.update({name: number for number, name in enumerate(new, len(self.numbers))})

    def numbers_of(self, names: Sequence[SegmentName | None], unknown: int) -> Integers:
        return np.array([self.numbers.get(name, unknown) for name in names], np.int64)

    def reserve(self, periods: int) -> None:
        self.room = UNLIMITED

    def run(self, rows: Rows, stop: int, order: int = WAIT, start: int = 0) -> int:
        values, coming = self.state.values, stop - start + STAGE_ROWS
        if len(values) and self.state.header[0]["values"] + coming > len(values):
            self.state = self._with_room_for(coming)
        return super().run(rows, stop, order, start)

    def _with_room_for(self, coming: int) -> TrackerState:
        """Without the values that the rule no longer looks at."""
        header = self.state.header.copy()
        shown, used = header[["shown_values", "values"]].item()
        keys, limit = self.state.values["key"], registration_of(self.rule).limit(self.rule)
        oldest = np.unique(keys[:shown])[-(limit or shown) :].min(initial=UNLIMITED)
        needed = (keys[:used] >= oldest) | (np.arange(used) >= shown)
        kept = self.state.values[:used][needed]
        header["values"], header["shown_values"] = len(kept), needed[:shown].sum()
        values = np.append(kept, np.zeros(len(kept) + 2 * coming, KEYED))
        return dataclasses.replace(self.state, header=header, values=values)

    def periods_from(self, key: int) -> int:
        keys = self.state.values["key"][: self.state.header[0]["shown_values"]]
        return len(np.unique(keys[keys >= key]))

    def show_before(self, key: int) -> None:
        super().show_before(key)
        values = self.state.values[: self.state.header[0]["values"]]
        waits = values["key"] >= key
        values[:] = values[waits.argsort(kind="stable")]
        self.state.header["shown_values"] = len(values) - waits.sum()

    def go_back(self, key: int, time: int) -> None:
        super().go_back(key, time)
        keys, shown = self.state.values["key"], self.state.header[0]["shown_values"]
        keys[:shown], keys[shown:] = keys[:shown].clip(max=key - 1), key

    def _set_aside(self, held: Held) -> None:
        """Its samples have been taken in already, so they count in the present period."""
        restore_open_period(self.state, held)

    def check_models(self, names: Sequence[Name]) -> None:
        _refuse_too_many(len(names))
        if (series := len(self.numbers) - 1) > _most(len(names)):
            raise ValueError(f"a blend has no room for {series:,} series of {len(names)} models")

    def _rearrange(self, names: tuple[Name, ...], origins: list[int]) -> None:
        self._adopt(names, _blending(self.state, origins, len(self.numbers)))
        self.run(NO_ROWS, 0, REFIT)


def _refuse_too_many(models: int) -> None:
    if models > MOST_BLENDED:
        raise ValueError(f"a blend takes at most {MOST_BLENDED} models, not {models:,}")


def _most(models: int) -> int:
    """Series, each of which has four tables of products and its sets of weights."""
    return min(_SERIES_BYTES // (32 * models * (models + 4)), MOST_SEGMENTS)


def _with_series(old: TrackerState, series: int) -> TrackerState:
    """With room for so many. From the first on, errors are scaled, so their quantiles restart."""
    blank = blank_tracker(len(old.members), blend=True, series=series)
    new = {name: getattr(blank, name) for name in OF_SERIES}
    for name, array in new.items():
        array[: len(getattr(old, name))] = getattr(old, name)
    if not len(old.parts):
        new |= {"track": blank.track, "digests": blank.digests, "outlooks": blank.outlooks}
        blank.panel["square"] = old.mixer["usual"]
        blank.panel["negatives"] = old.mixer["label_range"][:, 0] < 0
    return dataclasses.replace(old, **new)


def _blending(old: TrackerState, origins: Sequence[int], series: int) -> TrackerState:
    """For models that were at `origins`. A new one, at −1, is taken to have erred as the blend."""
    series = min(series, len(old.parts))
    new, staying = blank_tracker(len(origins), blend=True, series=series), np.array(origins) >= 0
    places = np.array(origins)[staying]
    for name in ("header", "track", "digests", "outlooks", "mixer", "panel"):
        getattr(new, name)[:] = getattr(old, name)
    new.models[staying], new.members[staying] = old.models[places], old.members[places]
    for span in range(BLENDED + 1):  # the last is the open period, and what is served in it
        makeup = np.vstack([np.eye(len(old.models)), old.mixes[0, span]])[origins]
        new.products[span] = makeup @ old.products[span] @ makeup.T
    if old.mixer[0]["usual_weight"] and staying.any():  # otherwise all are still equal
        mixes = np.where(staying, old.mixes[:, :, origins], 0.0)
        mixes[:, RESERVE] = mixes[:, RESERVE].clip(1e-100)
        mixes = np.where(mixes.any(axis=2, keepdims=True), mixes, mixes[:, RESERVE:])
        new.mixes[:] = mixes / mixes.sum(axis=2, keepdims=True)
    new.parts[:] = old.parts[:series]
    makeup = np.vstack([np.eye(len(old.models)), old.mixes[0, BLENDED]])[origins]
    new.part_products[:] = makeup @ old.part_products[:series] @ makeup.T
    # In a series' own weights, the share of a model that has left goes to the overall ones.
    own = np.where(staying, old.part_mixes[:series, :, :, origins], 0.0)
    freed = (1 - own.sum(axis=-1, keepdims=True)).clip(0)
    new.part_mixes[:] = own + freed * new.mixes[:, BLENDED, None]
    return new


def tracker_core(names: tuple[Name, ...], clock: Clock, rule: Rule | None) -> Core:
    """An empty core: of a quantile under a rule, or with None of a blend."""
    _refuse_too_many(len(names))
    state, header = blank_tracker(len(names), blend=rule is None), header_for(DefaultRule(), clock)
    if rule is not None and not isinstance(rule, DefaultRule):
        state.values = np.zeros(2 * STAGE_ROWS, KEYED)
    state.header[:], state.header["sees_closes"] = header, 0
    engine = TrackerEngine(names, state, clock.zone, rule or DefaultRule())
    core = Core(engine, engine.rule, clock, header)
    core.cautions.active = False  # they are about a monitor's windows
    return core


def admit_series(core: Any, names: Sequence[SegmentName | None]) -> None:
    if any(name not in core.engine.numbers for name in names):
        with core.guard:
            core.intake.flush()
            core.engine.admit(names)


def add_blended(core: Any, rows: Rows, segmented: Segmented | None) -> None:
    """Fold in checked rows of predictions and a label, each with its series' number."""
    numbers = np.zeros(len(rows.keys), np.int64)
    if segmented is not None and len(numbers):
        admit_series(core, segmented.names)
        numbers = core.engine.numbers_of([*segmented.names, None], 0)[segmented.codes]
    core.add_rows(rows._replace(losses=np.column_stack([rows.losses, numbers])))


def default_level(state: TrackerState, q: float) -> float:
    """Infinite values take up the ends of the scale of levels, and the finite ones the rest."""
    track = state.track[0]
    below, finite, above = track["kinds"][track["deficits"].argmin()].tolist()
    if below or above:
        rank = q * (below + finite + above) - below
        if not 0 < rank <= finite:
            return math.inf if rank > 0 else -math.inf
        q = rank / finite
    return quantile_at(state, q) if state.track["closes"].item() else math.nan


def error_bound(state: TrackerState, level: float) -> float:
    """As in conformal prediction, n errors support no level above n / (n + 1)."""
    count = state.track["count"].item()
    return max(quantile_at(state, level), 0.0) if count / (count + 1) >= level else math.inf


def are_wild(predictions: Floats, plausible: Floats, reserve: Floats) -> NDArray[np.bool_]:
    """Which lie outside the plausible range, and far further than the median model's does.

    The last axis is the models', or the range's two ends. An absent prediction is NaN. Of two in
    the middle the nearer counts, and a model that has lately been far off has no vote.
    """
    beyond = np.maximum(plausible[..., :1] - predictions, predictions - plausible[..., 1:]).clip(0)
    voting = (reserve > _LEAST_RESERVE) & ~np.isnan(predictions)
    middle = (voting.sum(axis=-1, keepdims=True) - 1) // 2
    median = np.take_along_axis(np.sort(np.where(voting, beyond, np.inf)), middle, axis=-1)
    return np.asarray(beyond > WILD * median)


def added_error(state: TrackerState, shares: Floats, own: Floats, number: int) -> float:
    """The mean square that a series is expected to lose by these weights in place of its own."""
    if shares[state.members["weight"] == 0].any():  # they have never been scored
        return math.inf
    weight, products = state.mixer[0]["weights"][_SETTLED_SPAN], state.products[_SETTLED_SPAN]
    if len(state.parts):  # over its longest span, and back on its own scale
        part = state.parts[number]
        weight = part["weights"][-1] * state.panel[0]["square"]
        products = state.part_products[number, -2] * part["shown_square"]
    products = products / (weight or 1.0)
    return max(float(shares @ products @ shares - own @ products @ own), 0.0)


def default_window(state: TrackerState, q: float) -> int:
    """How many periods the experts remember, as a geometric mean by their trust."""
    track = state.track[0]
    if not track["closes"]:
        return 0
    memories = MEMORIES * track["closes"] / track["count"]
    centre_experts = track["centre_experts"].reshape(PACES, 2).sum(axis=1)
    paces = np.log(np.minimum([*2.0 ** np.arange(1, PACES), np.inf], track["closes"]))
    memories[RECENT_SHAPE:] = np.exp(min(centre_experts @ paces, track["spread_experts"] @ paces))
    expert_weights = track["expert_weights"][np.abs(ANCHORS - q).argmin()]
    return round(math.exp(expert_weights @ np.log(memories.clip(1, track["closes"]))))


def exact_level(kept: Records, q: float, rule: Rule) -> tuple[float, int]:
    """The value and window under `PaperRule` or `FixedWindow`, from values and their keys."""
    newest_first = kept[np.argsort(-kept["key"], kind="stable")]
    ends = np.flatnonzero(np.diff(newest_first["key"], append=newest_first["key"][-1:] - 1)) + 1
    periods = len(ends[: registration_of(rule).limit(rule)])
    if not periods:
        return math.nan, 0
    if not isinstance(rule, PaperRule):
        values = newest_first["value"][: ends[periods - 1]]
        return _order_statistic(values, round(q * len(values), 9)), periods  # 0.07 * 100 exceeds 7
    windows = [*(1 << power for power in range((periods - 1).bit_length())), periods]
    samples = [newest_first["value"][: ends[window - 1]] for window in windows]
    sizes = ends[np.array(windows) - 1]
    estimates = [_order_statistic(each, q * len(each)) for each in samples]
    noise = np.sqrt(q * (1 - q) * math.log(1 / rule.delta) / sizes) + 1 / sizes
    bias = np.zeros(len(windows))
    for k, estimate in enumerate(np.maximum(estimates, -LARGEST_LOSS)):  # as −inf is kept
        shares = np.array([np.count_nonzero(each <= estimate) for each in samples[: k + 1]])
        excess = np.abs(shares / sizes[: k + 1] - q) - noise[: k + 1] - noise[k]
        bias[k] = 5 / 12 * max(excess.max(), 0.0)
    chosen = int(np.argmin(bias + noise))
    return estimates[chosen], windows[chosen]


def _order_statistic(values: Floats, place: float) -> float:
    rank = max(math.ceil(place), 1) - 1
    value = float(np.partition(values, rank)[rank])
    return value if abs(value) < LARGEST_LOSS else value * math.inf
