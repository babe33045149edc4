"""The versioned state that river's wrappers pickle, and the way to it from older pickles.

Up to format 5 they pickled their attributes, private objects and all. `_old_paths` leads the names
of those objects' classes to `StandIn`, and `_from_attributes` reads what the stand-ins collected.
"""

import array
import numbers
from collections.abc import Mapping
from typing import Any

from .._kernels.layout import NO_TIME
from .._monitors.ledger_core import MemoryLedger
from .._monitors.pending import MemoryStore
from .._monitors.saving.ledgers import pickled_fields
from .._monitors.saving.migrations import FORMAT, refuse_newer
from .._old_paths import StandIn
from ._label_matching import digest, fingerprint, without_address

_STATE = "stream_assess state"  # which no attribute is called


class Versioned:
    """It pickles public attributes and a subclass's as they are, and its own as plain fields.

    Each class lists only its own private attributes, and its bases list theirs.
    """

    _plain: tuple[str, ...] = ()  # fields that are kept as attributes, after an underscore
    _parts: tuple[str, ...] = ()  # attributes that `_capture` and `_restore` see to

    def _capture(self) -> dict[str, Any]:
        return {}

    def _restore(self, fields: dict[str, Any]) -> None:
        pass

    def _listed(self, kind: str) -> list[str]:
        return [name for cls in type(self).__mro__ for name in vars(cls).get(kind, ())]

    def __getstate__(self) -> dict[str, Any]:
        own = {f"_{name}": name for name in self._listed("_plain")}
        fields = self._capture() | {name: getattr(self, key) for key, name in own.items()}
        private = {*own, *self._listed("_parts")}
        return {k: v for k, v in vars(self).items() if k not in private} | {
            _STATE: (FORMAT, fields)
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes = dict(state)
        version, fields = attributes.pop(_STATE, None) or (5, _from_attributes(attributes))
        refuse_newer(version)
        vars(self).update(attributes)
        self._restore(fields)
        vars(self).update({f"_{n}": fields[n] for n in self._listed("_plain") if n in fields})


def _from_attributes(old: dict[str, Any]) -> dict[str, Any]:
    """The fields of format 6. Simple private attributes still have their old names, and stay."""
    if "_metric" in old and "monitor" in old:  # an adaptive metric
        old.pop("_per_sample", None)
        old.pop("_counterpart", None)
        old["classes"], loss = None, old.pop("_scorer", None)
        return {
            "metric": old.pop("_metric"),
            "preview": old.pop("_preview", None),
            "previewed": old.pop("_previewed", 0),
            "names_in_sum": [],
            "findings": loss.findings() if loss else {},
        }
    if not isinstance(old.get("_panel"), StandIn):
        return {}
    seated = [each.state for each in old.pop("_panel").state["candidates"].values()]
    fields = _of_forecaster(old, seated) if "_awaited" in old else _of_tournament(old)
    names = "name", "model", "predict_fault", "learn_fault"
    return fields | {"candidates": [tuple(each[name] for name in names) for each in seated]}


def _of_forecaster(old: dict[str, Any], seated: list[dict[str, Any]]) -> dict[str, Any]:
    """For each value to come, it held a row of forecasts by name for each time they were made."""
    for candidate in seated:
        candidate["model"] = candidate["model"].state["forecaster"]
    monitor, learnt, _ = old.pop("_monitor"), old.pop("_learnt"), old.pop("_scorer")
    empty = MemoryLedger(monitor, max, MemoryStore())  # any function does for a loss
    ledger = empty.capture()
    for value, rows in enumerate(old.pop("_awaited"), learnt):
        made = [{at: row.get(name) for at, row in rows.items()} for name in monitor.models]
        ledger["pending"].append((value, empty.core.serials, made, 1.0, *[NO_TIME] * 3))
    return {"monitor": monitor, "ledger": ledger, "learnt": learnt}


def _of_tournament(old: dict[str, Any]) -> dict[str, Any]:
    ledger = pickled_fields(old.pop("_ledger").state)
    for option in ("horizon", "moment", "classes"):
        old.setdefault(option, None)
    interval_came_first = old.pop("_interval_came_first", False)
    fields = {
        "matcher": _of_matcher(ledger, "predict_interval_one" if interval_came_first else None),
        "monitor": ledger["monitor"],
        "ledger": ledger,
        "repredicted": ledger["repredicted"],
        "cold": not ledger["labels"],
    }
    if last := ledger["last_batch"]:
        labels, *batch = last
        fields["last_batch"] = fingerprint(batch) if labels == ledger["labels"] else None
    for name, part, kept in [
        ("blender", old.pop("_blender", None), ("blend", "closes")),
        ("errors", old.pop("_errors", None), ("newest", "tracker")),
        ("cold_start", ledger["cold_start"], ("rehearsal", "cold_predictions", "labels")),
    ]:
        fields[name] = part and {each: part.state[f"_{each}"] for each in kept}
    return fields


def _of_matcher(ledger: dict[str, Any], last_method: str | None) -> dict[str, Any]:
    """It also gives the ledger's predictions plain ids, and files the one that was kept on hand."""

    def call(old: StandIn) -> tuple[bytes, int, int]:
        own = old.state[1]
        return own["features"], own["number"], own["echoes"] + 1

    waiting = [each for queue in ledger["waiting"].values() for each in queue]
    calls, numbered = [*map(call, waiting)], ledger["calls"]
    new = [call(each) for each in waiting if each.state[1]["labels_before"] == ledger["labels"]]
    last = ledger["last_call"] and call(ledger["last_call"][0])
    pending = ledger["pending"] = [
        (call(key)[:2] if isinstance(key, StandIn) else key, *entry)
        for key, *entry in ledger["pending"]
    ]
    if ledger["on_hand"]:
        x, serials, row, served = ledger["on_hand"]
        last = fingerprint(x), (numbered := numbered + 1), 1
        calls, new = [*calls, last], [*new, last]
        log_delay, delays, recorded = ledger["delay"]
        ledger["delay"] = [log_delay, delays, recorded + 1]
        closed = ledger["monitor"].snapshot().periods
        pending.append(
            (last[:2], serials, row, 1.0, *[NO_TIME] * 3, recorded + 1, closed, None, served)
        )
    match = ledger["last_match"]
    return {
        "order": {
            "timing": ledger["timing"].replace("unknown", "late"),
            "lead": ledger["lead"],
            "numbered": numbered,
            "labelled": min((number - 1 for _, number, _ in new), default=numbered),
            "new_calls": sum(count for *_, count in new),
            "fresh_start": len(pending) == len(new),
        },
        "wrapper": {},
        "calls": calls,
        "by_index": ledger["by_index"],
        "last_call": last and last[:2],
        "methods": {last_method} if last_method else {"predict_one", "predict_proba_one"},
        "last_match": match and ((*call(match[0])[:2], call(match[0])[2] - 1), tuple(match[1])),
        "old_fingerprints": any(number <= ledger["rounded_calls"] for _, number, _ in calls),
    }


def rounded_fingerprint(x: Any) -> bytes:
    """As formats 1 to 3 made it: numbers were doubles, and zeros and times went by their text."""
    if not isinstance(x, Mapping):
        return digest(repr(_rounded(x)).encode())
    written = {name: repr(_rounded(name)) for name in x}
    prefix = digest(repr(sorted(written.values())).encode())
    values = [x[name] for name in sorted(x, key=written.__getitem__)]
    try:
        return digest(prefix + array.array("d", values).tobytes())
    except (TypeError, ValueError, OverflowError):
        return digest(prefix + repr(list(map(_rounded, values))).encode())


def _rounded(value: Any) -> Any:
    if isinstance(value, Mapping):
        return rounded_fingerprint(value)
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, numbers.Integral) and abs(int(value)) <= 2**53:
        return float(value)
    if isinstance(value, list | tuple):
        return list(map(_rounded, value))
    if isinstance(value, set | frozenset):
        return sorted(repr(_rounded(item)) for item in value)
    return without_address(value)
