"""Any row can bring a new model, so a slip in a name splits one model's record in two."""

import collections
import difflib
import functools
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
    """But for case, punctuation, swapped letters or a dropped one. Not as v1 and v2 are."""
    bare = [re.sub(r"[\W_]", "", folded(str(name))) for name in names]
    keys = [(tuple(re.findall(r"\d+", text)), "".join(sorted(text))) for text in bare]
    places = collections.defaultdict(list)  # by numbers and letters, so that not all pairs meet
    for place, key in enumerate(keys):
        places[key].append(place)
    pairs = {
        (min(place, other), max(place, other))
        for place, (numbers, letters) in enumerate(keys)
        for dropped in {"", *letters}
        for other in places.get((numbers, letters.replace(dropped, "", 1)), ())
        if other != place
    }
    return [
        (names[older], names[newer])
        for older, newer in sorted(pairs)
        if difflib.SequenceMatcher(None, bare[older], bare[newer]).ratio() >= 0.75
    ]
