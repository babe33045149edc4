"""A ledger as strict JSON, and back. What would come back changed is refused."""

import datetime as dt
import decimal
import math
import struct
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._values.inputs import as_weight
from ..._values.names import segment_from_json
from .migrations import Contents, migrated, unpickled

# Types that are written as text: the tag, then how to write and how to read them.
_TEXTS: dict[type, tuple[str, Callable[[Any], str], Callable[[str], Any]]] = {
    float: ("float", float.__repr__, float),
    bytes: ("bytes", bytes.hex, bytes.fromhex),
    uuid.UUID: ("uuid", str, uuid.UUID),
    decimal.Decimal: ("decimal", str, decimal.Decimal),
    dt.datetime: ("datetime", dt.datetime.isoformat, dt.datetime.fromisoformat),
    dt.date: ("date", dt.date.isoformat, dt.date.fromisoformat),
}
_CONTAINERS: dict[str, type] = {kind.__name__: kind for kind in (tuple, list, frozenset, set, dict)}
_READERS = {tag: read for tag, _, read in _TEXTS.values()}
_FORMAT_1 = "monitor scorer max_pending max_age pending labelled newest_time counts"
_ARRAY_KINDS = "biufUSM"  # no objects
_PLAIN = (type(None), bool, int, str)
_KNOWN = (*_PLAIN, *_TEXTS, *_CONTAINERS.values())


def ledger_as_json(fields: dict[str, Any]) -> dict[str, Any]:
    rosters: dict[tuple[int, ...], int] = {}  # each list of serials is written once

    def predicted(serials: tuple[int, ...], predictions: list[Any]) -> list[Any]:
        return [rosters.setdefault(serials, len(rosters)), _encoded(predictions, "the prediction")]

    def scored(serials: Any, predictions: Any, losses: Any, w: float, y: Any, *rest: Any) -> Any:
        try:
            numbers = _encoded(list(map(float, losses)), "")
            return [*predicted(serials, predictions), numbers, w, _encoded(y, ""), *rest]
        except TypeError:  # then only its id is remembered
            return None

    written = {
        "pending": [
            [_encoded_id(sample_id), *predicted(serials, predictions), *rest, _encoded(extras, "")]
            for sample_id, serials, predictions, *rest, extras in fields["pending"]
        ],
        "early": [
            [_encoded_id(sample_id), _encoded(y, "the label"), *rest]
            for sample_id, y, *rest in fields["early"]
        ],
        "scored": [sample and scored(*sample) for sample in fields["scored"]],
        **{name: list(map(_encoded_id, fields[name])) for name in ("labelled", "expired")},
    }
    return fields | written | {"rosters": list(rosters)}


def ledger_from_json(fields: dict[str, Any]) -> dict[str, Any]:
    """Of any format. Those before 6 have no early labels, scored samples or expired ids."""
    rosters = [tuple(map(int, serials)) for serials in fields["rosters"]]

    def predicted(roster: int, written: Any) -> tuple[tuple[int, ...], list[Any]]:
        if len(row := _decoded(written)) != len(rosters[roster]):
            raise ValueError("predictions do not fit their models")
        return rosters[roster], row

    def entry(sample_id: Any, roster: int, row: Any, weight: float, *rest: Any) -> Any:
        rest = *map(int, rest[:5]), *map(segment_from_json, rest[5:7]), *map(_decoded, rest[7:])
        return _decoded(sample_id), *predicted(roster, row), as_weight(weight), *rest

    def label(sample_id: Any, y: Any, time: int, w: Any, segment: Any, *rest: Any) -> Any:
        rest = int(time), w and as_weight(w), segment_from_json(segment), *map(int, rest)
        return _decoded(sample_id), _decoded(y), *rest

    def scored(roster: int, row: Any, losses: Any, w: float, y: Any, *rest: Any) -> Any:
        rest = int(rest[0]), rest[1] and segment_from_json(rest[1]), *map(int, rest[2:])
        return *predicted(roster, row), _decoded(losses), as_weight(w), _decoded(y), *rest

    return fields | {
        "pending": [entry(*each) for each in fields["pending"]],
        "early": [label(*each) for each in fields.get("early", ())],
        "scored": [each and scored(*each) for each in fields.get("scored", ())],
        **{name: list(map(_decoded, fields.get(name, ()))) for name in ("labelled", "expired")},
    }


def pickled_fields(state: tuple[Any, ...] | dict[str, Any]) -> dict[str, Any]:
    """Of a pickle of any format, in today's. Format 1 held a ledger's attributes as they were."""
    if isinstance(state, tuple):
        return migrated("backlog", unpickled(state)).fields
    fields = {name.removeprefix("_"): value for name, value in state.items()}
    fields["pending"] = [(sample_id, *entry) for sample_id, entry in fields["pending"].items()]
    return migrated("backlog", Contents(fields | {"loss": fields["scorer"].spec}, {}, 1)).fields


def split_attributes(attributes: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A pickled `Ledger`'s own fields in today's format, and the attributes of any subclass."""
    others = dict(attributes)
    if "_ledger" not in others:
        return pickled_fields({name: others.pop(f"_{name}") for name in _FORMAT_1.split()}), others
    state = others.pop("_ledger")
    return pickled_fields(state if isinstance(state, tuple) else state.__getstate__()), others


def _encoded_id(sample_id: Any) -> Any:
    """An id need only come back equal, so a named tuple may return as a plain one."""
    written = _encoded(sample_id, "the id", exact=False)
    if type(sample_id) not in _PLAIN and _decoded(written) not in {sample_id}:
        raise TypeError(_refusal("the id", sample_id))
    return written


def _encoded(value: Any, role: str, *, exact: bool = True) -> Any:
    kind = type(value)
    if kind in _PLAIN or (kind is float and math.isfinite(value)):
        return value
    if kind is list and set(map(type, value)) == {float}:  # the bulk, and quick
        return ["floats", struct.pack(f"<{len(value)}d", *value).hex()]
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in _ARRAY_KINDS:
        data = value.tobytes().hex()
        return ["array" if kind is np.ndarray else "scalar", value.dtype.str, [*value.shape], data]
    if not exact:
        kind = next((base for base in kind.__mro__ if base in _KNOWN), kind)
    if kind in (int, str):
        return value  # json writes an enum's own number or text
    if kind in _TEXTS:
        tag, write, _ = _TEXTS[kind]
        return [tag, write(value)]
    if kind not in _CONTAINERS.values():
        raise TypeError(_refusal(role, value))
    items = value.items() if kind is dict else value
    return [kind.__name__, *(_encoded(item, role, exact=exact) for item in items)]


def _decoded(written: Any) -> Any:
    if not isinstance(written, list):
        return written
    tag, *parts = written
    if tag == "floats":
        return np.frombuffer(bytes.fromhex(*parts), "<f8").tolist()
    if tag in _CONTAINERS:
        return _CONTAINERS[tag](map(_decoded, parts))
    if tag in _READERS:
        return _READERS[tag](*parts)
    dtype, shape, data = parts
    if np.dtype(dtype).kind not in _ARRAY_KINDS:
        raise ValueError(f"an array of {dtype} is never saved")
    array = np.ndarray(shape, dtype, bytearray.fromhex(data))
    return array if tag == "array" else array[()]


def _refusal(role: str, value: Any) -> str:
    return (
        f"cannot save {role} {value!r}: a {type(value).__name__} would not come back the same. "
        "Use text, numbers, bytes, UUIDs, dates or tuples of them, or pickle the ledger"
    )
