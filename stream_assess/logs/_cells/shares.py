"""Probabilities that have a column for each class, as `old_proba_bus` and `old_proba_car` do."""

import json
import re
from collections.abc import Collection, Hashable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._scoring.encoder import class_key, same_class
from .numbers import Parsed, parse_numbers

_STARTS_CLASS = re.compile(r"^|(?<=[-_.: ])")
_PROBABILITY = re.compile(r"[-_.: ](p|prob(a|s|ability|abilities)?|scores?)$", re.IGNORECASE)
_ROUNDED, _FEWEST_ROWS = 0.021, 5  # so that two models are not taken for one by chance


def _shares(column: pa.Array) -> Parsed:
    return parse_numbers(pc.replace_substring(column.cast(pa.string()), ",", "."), ".")


def _add_up(columns: list[pa.Array], fewest: int) -> bool:
    table = np.array([_shares(column).values for column in columns])
    table = table[:, np.isfinite(table).all(axis=0)]
    whole = abs(table.sum(axis=0) - 1) <= _ROUNDED
    return len(whole) >= fewest and whole.mean() > 0.9 and bool((table % 1).any())


def class_columns(
    columns: Mapping[str, pa.Array], classes: Collection[Hashable]
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Groups that add up to 1: the names that each may go by, and its columns by class."""
    stems: dict[str, dict[str, str]] = {}
    for name in columns:
        for at in (found.start() for found in _STARTS_CLASS.finditer(name)):
            if any(same_class(class_key(name[at:]), each) for each in classes):
                stems.setdefault(name[:at], {})[name[at:]] = name
    for stem, known in stems.items():
        full = stem[:-1] or "probabilities"
        fewest = 1 if "prob" in stem.lower() else _FEWEST_ROWS
        every = {name.removeprefix(stem): name for name in columns if name.startswith(stem)}
        for group in (every, known):  # a rare class may have had no label yet
            if len(group) > 1 and _add_up([columns[name] for name in group.values()], fewest):
                yield [_PROBABILITY.sub("", full), full, f"{full}_proba"], group
                break


def as_mappings(columns: Mapping[str, pa.Array]) -> pa.Array:
    """Each row's probabilities as JSON, which a bad cell spoils."""
    pairs: list[str | pa.Array] = []
    for name, column in columns.items():
        values, bad = _shares(column)
        texts = pa.array(values, from_pandas=True).cast(pa.string()).fill_null("null")
        texts = pc.if_else(bad, column.cast(pa.string()), texts)
        pairs += [", " if pairs else "{", f"{json.dumps(name)}: ", texts]
    return pc.binary_join_element_wise(*pairs, "}", "")
