"""The mean of the last k periods, with the bias and noise that the paper gives that window."""

from ..jit import inlined
from ..state import State
from .paper import walk_windows

COARSENED = False


@inlined
def estimate(state: State, index: int) -> None:
    walk_windows(state, index, False)
    if state.header[0]["exhaustive"]:  # all periods are in one block
        state.series[index]["estimate"]["window"] = state.blocks[0]["periods"]
        for candidate in range(min(len(state.curve), 1)):
            state.curve[candidate]["window"] = state.blocks[0]["periods"]
