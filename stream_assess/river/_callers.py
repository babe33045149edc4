"""Which of river's wrappers a call comes through, since none of them says so.

Should river rename its methods, nothing is found, and every call is taken at its word.
"""

import inspect
from collections.abc import Iterator
from types import FrameType

_FROZEN = f"{__package__}._frozen"
_OURS_OR_RIVERS = ("river.", f"{__package__}.")


def _callers() -> Iterator[FrameType]:
    """The frames of river and of this package, from the innermost out to the user's code."""
    frame = inspect.currentframe()
    while frame and (frame := frame.f_back):
        if not frame.f_globals.get("__name__", "").startswith(_OURS_OR_RIVERS):
            return
        yield frame


def is_for_a_wrapper() -> bool:
    """Whether the call at hand is made by a wrapper as it learns, or through `Frozen`."""
    for frame in _callers():
        module = frame.f_globals["__name__"]
        if module == _FROZEN or (frame.f_code.co_name == "learn_one" and module[:6] == "river."):
            return True
    return False


def list_being_extended() -> list[object]:
    """The metrics that one is about to join. River's `+` shows a newcomer only the first."""
    for frame in _callers():
        if frame.f_code.co_qualname == "Metrics.__add__":
            return list(frame.f_locals["self"])
    return []
