"""Which of river's wrappers a call comes through, since none of them says so.

Should river rename its methods, nothing is found, and every call is taken at its word.
"""

import inspect

_FROZEN = f"{__package__}._frozen"
_OURS_OR_RIVERS = ("river.", f"{__package__}.")


def is_for_a_wrapper() -> bool:
    """Whether the call at hand is made by a wrapper as it learns, or through `Frozen`."""
    frame = inspect.currentframe()
    while frame and (frame := frame.f_back):
        module = frame.f_globals.get("__name__", "")
        if not module.startswith(_OURS_OR_RIVERS):  # the user's code may learn as it likes
            break
        if module == _FROZEN or (frame.f_code.co_name == "learn_one" and module[:6] == "river."):
            return True
    return False


def list_being_extended() -> list[object]:
    """For a metric's `__add__`: the list it is to join, of which river shows it only the first."""
    frame = inspect.currentframe()
    caller = frame and frame.f_back and frame.f_back.f_back
    if caller and caller.f_code.co_qualname == "Metrics.__add__":
        return list(caller.f_locals["self"])
    return []
