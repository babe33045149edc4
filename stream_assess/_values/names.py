"""Model names: text, or the numbers of an array's columns."""

import difflib
import numbers
from collections.abc import Iterable, Mapping
from typing import TypeAlias

Name: TypeAlias = str | int


class UnknownModelError(KeyError, ValueError):
    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put it in quotes


def as_name(name: object) -> Name:
    if isinstance(name, str):
        return "".join(name)  # a plain str, also from numpy strings and enums
    if isinstance(name, numbers.Integral) and not isinstance(name, bool):
        return int(name)
    raise TypeError(f"a model's name must be text or a whole number, not {name!r}")


def as_names(models: Iterable[object]) -> tuple[Name, ...]:
    if isinstance(models, str | bytes | set | frozenset) or not isinstance(models, Iterable):
        raise TypeError(f"models must be a list of names, such as ['a', 'b'], not {models!r}")
    names = tuple(as_name(name) for name in models)
    if not names:
        raise ValueError("there must be at least one model")
    seen = set()
    for name in map(str, names):  # 1 and "1" would collide in JSON
        if name in seen:
            raise ValueError(f"two models are named {name!r}")
        seen.add(name)
    return names


def position_of(name: object, positions: Mapping[Name, int]) -> int:
    if isinstance(name, str | numbers.Integral) and name in positions:
        return positions[name]  # type: ignore[index]
    raise UnknownModelError(f"no model is named {name!r}; {expected(name, positions)}")


def expected(wrong: object, names: Iterable[object]) -> str:
    """The end of a message about a wrong name: those near it, or else the first few."""
    known = [str(each) for each in names]
    near = difflib.get_close_matches(str(wrong), known) or known
    return "expected one such as: " + ", ".join(near[:10]) + (", ..." if len(near) > 10 else "")
