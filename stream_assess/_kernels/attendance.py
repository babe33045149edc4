"""Which models are being scored: their coverage, and who has stopped altogether."""

from .comparisons import faded
from .jit import inlined
from .layout import UNLIMITED, Record
from .state import State

PATIENCE = 18  # scores that a model may miss in a row, at its usual spacing
MEMORY = 32  # spacings that the usual one is averaged over
COVERAGE_SAMPLES, COVERAGE_PERIODS = 1000, 10  # whichever is more, to show a steady figure


@inlined
def note_reach(state: State, index: int) -> None:
    """Record that a model has samples on the stage."""
    model = state.models[index]
    model["reach"] = max(model["reach"], state.header[0]["stage_key"] + UNLIMITED + 1)


@inlined
def note_scored(state: State) -> None:
    """Record which models `incoming` has samples of."""
    for index in range(len(state.comparisons)):
        model = state.comparisons[index]["first"]
        if model == state.comparisons[index]["second"] and state.incoming[index]["count"] > 0:
            note_reach(state, model)


@inlined
def note_attendance(state: State) -> None:
    """A model attends by reaching a newer period, so late labels neither keep a stopped model
    alive nor count against the others. Where no model gets further, none has missed anything."""
    furthest = furthest_before = 0
    for index in range(len(state.models)):
        furthest = max(furthest, state.models[index]["reach"])
        furthest_before = max(furthest_before, state.models[index]["noted_reach"])
    for index in range(len(state.models)):
        model = state.models[index]
        patience = PATIENCE * max(model["spacing"], 1.0)
        if model["reach"] == model["noted_reach"]:
            model["missed_periods"] += furthest > furthest_before
            model["silent"] = model["missed_periods"] >= patience
            continue
        # An outage counts only up to the point where it was called silence.
        spacing = min(model["missed_periods"] + 1, patience)
        model["noted_reach"] = model["reach"]
        model["scored_periods"] += 1
        model["spacing"] += (spacing - model["spacing"]) / min(model["scored_periods"], MEMORY)
        model["missed_periods"] = model["silent"] = 0


@inlined
def note_coverage(model: Record, scored: float, rows: int) -> None:
    kept = 1 - min(rows / COVERAGE_SAMPLES, 1 / COVERAGE_PERIODS)
    model["recent_scored"] = faded(model["recent_scored"], kept) + scored
    model["recent_unscored"] = faded(model["recent_unscored"], kept) + model["new_unscored"]
