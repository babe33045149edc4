"""Any row can bring a new model, so a slip in a name splits one model's record in two."""

import collections
import difflib
import functools
import itertools
import re

from .._engine.cautions import Caution
from .._engine.engine import Engine
from .._values.names import Name, folded, printable


def misspellings(engine: Engine) -> list[Caution]:
    """Models with like names are taken for one if either has stopped being scored."""
    absent = engine.state.models["stale"] | engine.state.models["silent"]
    for older, newer in _like_names(engine.names):
        if absent[engine.positions[older]] or absent[engine.positions[newer]]:
            said = f"The new name {printable(newer)} may be a misspelling of {printable(older)}"
            return [Caution("misspelt", f"{said}; if so, mend its sender and remove it.")]
    return []


@functools.lru_cache
def _like_names(names: tuple[Name, ...]) -> list[tuple[Name, Name]]:
    return [pair for pair in itertools.combinations(names, 2) if _are_alike(*pair)]


def _are_alike(*names: Name) -> bool:
    """But for case, punctuation, swapped letters or a dropped one. Not as v1 and v2 are."""
    first, second = (re.sub(r"[\W_]", "", folded(str(name))) for name in names)
    ours, theirs = collections.Counter(first), collections.Counter(second)
    return (
        (ours - theirs).total() + (theirs - ours).total() <= 1
        and re.findall(r"\d+", first) == re.findall(r"\d+", second)
        and difflib.SequenceMatcher(None, first, second).ratio() >= 0.75
    )
