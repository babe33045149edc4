"""Telling a model that has stopped from one that is scored only now and then."""

from .jit import inlined
from .layout import UNLIMITED, State, series_index

PATIENCE = 18  # scores that a model may miss in a row, at its usual spacing
MEMORY = 32  # spacings that the usual one is averaged over


@inlined
def note_reach(state: State, index: int) -> None:
    """Record that a model has samples on the stage."""
    model = state.models[index]
    model["reach"] = max(model["reach"], state.header[0]["stage_key"] + UNLIMITED + 1)


@inlined
def note_scored(state: State) -> None:
    """Record which models `incoming` has samples of."""
    for index in range(len(state.models)):
        if state.incoming[series_index(index, index)]["count"] > 0:
            note_reach(state, index)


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
