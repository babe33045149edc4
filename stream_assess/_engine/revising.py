"""Changing samples that a monitor has had, as when a label is corrected. It shows at once."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._kernels.layout import (
    LARGEST_LOSS,
    SMALLEST_WEIGHT,
    UNLIMITED,
    Floats,
    Integers,
    Records,
)
from .._kernels.revising import revision_kernels
from .._kernels.state import State
from .._kernels.stepping import DRAIN
from .._values.inputs import Segmented
from .core import Core
from .engine import NO_ROWS, Engine
from .extras import NO_UNIT

Span: TypeAlias = tuple[int, int]  # the first and last key of a block
_DWARFED = 10.0  # times the range that is left


class Revision(NamedTuple):
    """Rows as a core takes them, each with its weight as one more column."""

    old: Floats | None  # None where `new` are all that is remembered of spoilt blocks
    new: Floats
    keys: Integers
    closed: Integers  # periods, when each was first scored
    segments: Segmented | None


def revise(core: Core, revision: Revision) -> set[Span]:
    """Gives the blocks that are now spoilt. Revise those again, with no `old` rows."""
    old, new, keys, closed, segments = revision
    whole, spoilt = core.engine, set[Span]()
    parts: list[tuple[Engine | None, Any]] = [(whole, slice(None))]
    if segments:
        engines = map(core.segments.engines.get, segments.names)
        parts += [(engine, segments.codes == code) for code, engine in enumerate(engines)]
    with core.guard:
        core.flush()
        # Late rows wait to be news at the next close, where they must not be the old ones.
        corrects = old is not None and (np.isfinite(old) & (old != new)).any()
        if corrects and whole.state.header[0]["late_rows"] and closed.max() == whole.periods:
            core.show_late()
        ages = (whole.periods - closed) / max(whole.periods, 1)  # as a share of all history
        extras = new[:, len(whole.names) + whole.labelled : -1]
        units = extras[:, 0].astype(int) if extras.size else np.full(len(new), NO_UNIT)
        for leader, rows in parts:
            members = (*leader.followers, leader) if leader else ()
            for engine in members:
                engine.run(NO_ROWS, 0, DRAIN)
                now = _own_columns(whole, engine.quantity, new[rows])
                if old is None:
                    _remake(engine, now, keys[rows])
                else:
                    was = _own_columns(whole, engine.quantity, old[rows])
                    spoilt |= _replace(engine, was, now, keys[rows], ages[rows], units[rows])
    return spoilt


def _own_columns(whole: Engine, quantity: str, rows: Floats) -> Floats:
    """Each model's values of one quantity, any label that they need, and then the weight."""
    models = len(whole.names)
    plain = models + whole.labelled
    if quantity not in whole.measures:
        return rows[:, [*range(plain), -1]]
    if rows.shape[1] == plain + 1:  # none has extras
        return np.column_stack([np.full((len(rows), models), np.nan), rows[:, -1]])
    start = plain + 1 + models * whole.measures.index(quantity)
    return rows[:, [*range(start, start + models), -1]]


def _staged(engine: Engine, rows: Floats) -> Floats:
    losses = rows[:, : len(engine.names)].T
    stage, usable = np.zeros((2, len(losses) + 1, len(rows))), abs(losses) <= LARGEST_LOSS
    stage[0, :-1] = np.where(usable, losses, 0.0)
    stage[1, :-1] = np.where(usable & (rows[:, -1] >= SMALLEST_WEIGHT), rows[:, -1], 0.0)
    return stage


def _blocks(engine: Engine, keys: Integers) -> Iterator[tuple[Span, Records, Integers]]:
    """Each block or unclosed period that has some of these keys: its summaries, and which."""
    state, header = engine.state, engine.state.header[0]
    blocks = state.blocks[: header["blocks"]]
    unclosed = {held.key: held.stats for held in engine.aside}
    unclosed[int(header["open_key"])] = state.series["open"]
    places = blocks["last_key"].searchsorted(keys)
    for place in np.unique(places[places < len(blocks)]).tolist():
        slot, first, last = blocks[["slot", "first_key", "last_key"]][place].item()
        if len(rows := np.flatnonzero((places == place) & (keys >= first))):
            yield (first, last), state.summaries[slot], rows
    for key, stats in unclosed.items():
        if len(rows := np.flatnonzero(keys == key)):
            yield (key, key), stats, rows


def _remake(engine: Engine, rows: Floats, keys: Integers) -> None:
    stage, comparisons = _staged(engine, rows), engine.state.comparisons
    engine.revise_metric(keys, None, (stage, rows[:, -2]))
    for _, block, own in _blocks(engine, keys):
        revision_kernels().remake(comparisons.copy(), block, stage[..., own])
    _reconsider(engine)


def _replace(
    engine: Engine, old: Floats, new: Floats, keys: Integers, ages: Floats, units: Integers
) -> set[Span]:
    state, was, now = engine.state, _staged(engine, old), _staged(engine, new)
    shown, spoilt = keys < state.header[0]["open_key"], set[Span]()
    kernels = revision_kernels()
    doubted = engine.revise_metric(keys, (was, old[:, -2]), (now, new[:, -2]))
    for span, block, own in _blocks(engine, keys):
        news = state.series["late"] if shown[own[0]] else np.zeros_like(block)
        spoils = kernels.replace(state.comparisons, block, news, was[..., own], now[..., own])
        if spoils or span[0] in doubted:
            spoilt.add(span)
    _recount(state, old[:, : len(engine.names)], new[:, : len(engine.names)], keys)
    parts, now[1, -1] = (state.header, state.models, state.comparisons, state.series), units
    kernels.note_gains(parts, state.clusters, was, now)
    if shown.any():
        periods = (ages[shown] * engine.periods).round().clip(1)
        promotions = (each.period for each in reversed(engine.recent) if each.kind == "promotion")
        reign = engine.periods - next(promotions, 0)
        kernels.move_evidence(parts, was[..., shown], now[..., shown], periods, reign)
        _reconsider(engine)
    return spoilt


def _recount(state: State, old: Floats, new: Floats, keys: Integers) -> None:
    """Bring each model's attendance into line with its losses, which are samples by models."""
    models, scored = state.models, abs(new) <= LARGEST_LOSS
    reach = np.where(scored, keys[:, None] + UNLIMITED + 1, 0).max(axis=0)
    models["reach"] = np.maximum(models["reach"], reach)
    unscored = (~scored).sum(axis=0) - (~(abs(old) <= LARGEST_LOSS)).sum(axis=0)
    failed = (abs(new) > LARGEST_LOSS).sum(axis=0) - (abs(old) > LARGEST_LOSS).sum(axis=0)
    for name, change in (("unscored", unscored), ("failed", failed)):
        unshown = models[f"new_{name}"] + change
        models[f"new_{name}"] = unshown.clip(0)
        for field in (name, f"recent_{name}"):
            models[field] = (models[field] + unshown.clip(max=0)).clip(0)


def _reconsider(engine: Engine) -> None:
    """Work the answer out again, and keep the default rule's track record honest."""
    series, extent = engine.state.series, engine.state.series["extent"]
    before, value = extent["high"] - extent["low"], series["estimate"]["value"]
    awaited = (series["late"]["count"] > 0) & (series["estimate"]["samples"] > 0)
    foretold = series["forecasts"] + value[:, None]
    engine.reconsider()
    # The next close judges forecasts by late samples, which they must not have seen.
    series["forecasts"][awaited] = (foretold - value[:, None])[awaited]
    # What was learnt from losses far larger than any that are left is unlearnt.
    if (calmed := before > _DWARFED * (extent["high"] - extent["low"])).any():
        for field in ("scales", "expert_weights", "spikes", "standing"):
            series[field][calmed] = 0
        engine.state.models["offset"] = 0
        for forecasts in engine.state.kept:
            forecasts["scales"][calmed] = 0
        engine.reconsider()
