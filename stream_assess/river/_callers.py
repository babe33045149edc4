"""Which of river's wrappers a call comes through, since none of them says so.

Should river rename its methods, nothing is found, and every call is taken at its word.
"""

import inspect
from collections.abc import Iterator

_FROZEN = f"{__package__}._frozen"
_OURS_OR_RIVERS = ("river.", f"{__package__}.")
_CHOOSERS = ("river.bandit.", "river.ensemble.", "river.forest.", "river.model_selection.")


def _callers() -> Iterator[tuple[str, str]]:
    """The module and name of each function that led here, back to the user's own code."""
    frame = inspect.currentframe()
    while frame and (frame := frame.f_back):
        module = frame.f_globals.get("__name__", "")
        if not module.startswith(_OURS_OR_RIVERS):  # the user's code may learn as it likes
            break
        yield module, frame.f_code.co_name


def is_for_a_wrapper() -> bool:
    """Whether the call at hand is made by a wrapper as it learns, or through `Frozen`."""
    return any(
        module == _FROZEN or (function == "learn_one" and module[:6] == "river.")
        for module, function in _callers()
    )


def is_for_a_bandit() -> bool:
    return ("river.model_selection.bandit", "learn_one") in _callers()


def is_read_by_a_chooser() -> bool:
    """For a metric's `get`: whether a bandit, forest or the like is to compute with the value."""
    module, _ = next((each for each in _callers() if not each[0].startswith(__package__)), ("", ""))
    return module.startswith(_CHOOSERS)


def list_being_extended() -> list[object]:
    """For a metric's `__add__`: the list it is to join, of which river shows it only the first."""
    frame = inspect.currentframe()
    caller = frame and frame.f_back and frame.f_back.f_back
    if caller and caller.f_code.co_qualname == "Metrics.__add__":
        return list(caller.f_locals["self"])
    return []
