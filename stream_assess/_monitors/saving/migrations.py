"""Bringing a state of any released format to the current one, a format at a time.

Files and pickles both pass through here. A step sees JSON and arrays alone, never today's classes,
and does not change once released.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.layout import Records
from .schema import SCHEMA

FORMAT = 6


class StateFileError(ValueError):
    """A saved state that cannot be loaded."""


class Contents(NamedTuple):
    fields: dict[str, Any]  # strict JSON, in a file
    arrays: dict[str, Records]
    version: int = FORMAT


def _settings_leave_the_header(fields: dict[str, Any], arrays: dict[str, Records]) -> None:
    [(sign, margin, tolerance)] = arrays["header"][["sign", "margin", "tolerance"]].tolist()
    fields["higher_is_better"], fields["margin"] = sign < 0, margin
    fields["tolerance"] = None if math.isnan(tolerance) else tolerance
    series = arrays["series"] = arrays["series"].copy()
    series["freshness"][series["freshness"] == 2] = 3  # an estimate with its interval


def _timing_gets_a_name(fields: dict[str, Any], arrays: dict[str, Records]) -> None:
    if "prompt" in fields:  # the backlog of a tournament
        later = "presumed" if fields["presumed_prompt"] else "late"
        earlier = later if fields["last_match"] else "unknown"
        fields["timing"] = "prompt" if fields["prompt"] else earlier


def _with_fields(array: Records, **added: Any) -> Records:
    """The array with these fields too, each given as its type and starting at zero."""
    wider = np.zeros(array.shape, [*array.dtype.descr, *added.items()])
    wider[list(array.dtype.names or ())] = array
    return wider


def _floats(names: str, *others: Any) -> list[Any]:
    return [*((name, "<f8") for name in names.split()), *others]


def _estimates_are_pooled(fields: dict[str, Any], arrays: dict[str, Records]) -> None:
    """The evidence starts afresh, since it may have taken correlation for a lead."""
    counters = "horizon best_since best_since_time crowned misdated crept crept_from crept_key"
    integers = dict.fromkeys([*counters.split(), "crept_time", "vouched_time"], "<i8")
    header = arrays["header"] = _with_fields(arrays["header"], **integers, kept_at=("<i8", 4))
    floats = dict.fromkeys(["recent_scored", "recent_unscored", "value"], "<f8")
    models = arrays["models"] = _with_fields(
        arrays["models"], **floats, crossed="<i8", anchor="<i8"
    )
    stats, steps = arrays["summaries"].dtype, _floats("periods samples steps within")
    runs = "periods size total steps last_size last_mean last_steps seen usual error explained"
    noise = _floats(
        "periods previous previous_size usual_size lately correlation pairs between_blocks "
        "level settled",
        ("jumped", "<i8"),
        ("stretch", _floats("periods size mean squares steps")),
        *((name, _floats("periods squares within")) for name in ("above", "below")),
        *((name, steps) for name in ("recent", "older")),
        *((name, _floats(runs, ("swings", "<f8", 2))) for name in ("short_runs", "long_runs")),
    )
    series = arrays["series"] = _with_fields(
        arrays["series"],
        noise=noise,
        pairing=_floats("samples unshared centre", ("first", stats), ("second", stats)),
        regime=_floats("mean error count low high"),
        **dict.fromkeys(["recent", "doubt"], "<f8"),
        **dict.fromkeys(["swings", "swing_counts", "swing_peaks"], ("<f8", 16)),
    )
    arrays["kept"] = np.zeros((0, 0), _floats("value", ("scales", "<i8"), ("forecasts", "<f8", 24)))
    fields["horizon"], header["horizon"], header["crept_key"] = None, 1, header["open_key"]
    undated = -1 if header["periods"][0] else 0, 0
    header["best_since"], header["best_since_time"] = fields.get("best_since", undated)
    fields["aside"], arrays["aside"] = [], arrays["summaries"][:0]
    header["vouched_time"] = header["crept_time"] = -(2**63)
    header["crowned"] = models["crossed"] = header["open_key"] + 2**62
    models["challenge"] = models["crossing"] = 0
    models["anchor"] = own = np.arange(len(models))

    # The newest blocks stand for the recent samples: about 128 for pairs, and 1,000 for coverage.
    counts = arrays["summaries"]["count"][::-1]
    size = header["samples"][0] / max(header["periods"][0], 1)
    rows = np.cumsum(arrays["blocks"]["periods"][::-1]) * size
    series["recent"] = counts[: max(2, np.searchsorted(rows, 128) + 1)].sum(axis=0)
    used = np.searchsorted(rows, 1000) + 1
    scored = models["recent_scored"] = counts[:used, own * (own + 3) // 2].sum(axis=0)
    models["recent_unscored"] = np.clip(rows[:used].max(initial=0) - scored, 0, models["unscored"])
    if fields["rule"]["name"] == "DefaultRule":  # to be valued again, and pooled
        series["freshness"] = header["decided"] = 0


def _delay_is_measured(fields: dict[str, Any], arrays: dict[str, Records]) -> None:
    fields["delay"], fields["present"] = [0.0, 0, 0], [fields["newest_time"], 0]
    fields["latest_time"] = fields["newest_time"]
    fields["cold_start"] = None


def _cores_date_the_lead(fields: dict[str, Any], arrays: dict[str, Records]) -> None:
    watch = fields["watch"]
    for core, (_, period, time, _) in zip(
        [fields, *watch["segments"]], watch["leads"], strict=True
    ):
        core["best_since"] = period, time
    watch["closes"] = [closes for *_, closes in watch["leads"]]


def _features_and_classes_are_exact(fields: dict[str, Any], arrays: dict[str, Records]) -> None:
    fields["classes"] = [[]]
    if "calls" in fields:  # the backlog of a tournament
        fields["rounded_calls"], fields["by_index"] = fields["calls"], {}


def _spellings_and_files_are_learnt(fields: dict[str, Any], arrays: dict[str, Records]) -> None:
    watch = fields["watch"] = dict(fields["watch"])
    watch["learnt"] = watch["learnt"] | {"classes": [[]], "exact_ids": True}
    watch["newest"], waiting = watch["newest"]
    watch["waiting_times"] = [] if waiting == -(2**63) else [waiting]
    watch.update(passed=None, trusting=False, seen=[], ending=None, repeats=0)


def _metrics_segments_and_history(fields: dict[str, Any], arrays: dict[str, Records]) -> None:
    header = arrays["header"] = _with_fields(arrays["header"], stride="<i8")
    header["stride"] = 1
    if "news" not in (arrays["series"].dtype.names or ()):  # only format 3 left it out
        arrays["series"] = _with_fields(arrays["series"], news=_floats("count weight mean"))
    integers = [(name, "<i8") for name in ("window", "best", "champion", "time", "period")]
    point = _floats("value low high mean weight", *integers)
    arrays["chronicle"] = np.zeros((0, len(fields["models"])), point)
    fields.update(metrics=None, segments=[], all_events=None, history_rows=4096)
    fields["first_champion"] = int(header["champion"][0])


def _served_predictions_are_kept(fields: dict[str, Any], arrays: dict[str, Records]) -> None:
    if fields.get("on_hand"):
        fields["on_hand"] = (*fields["on_hand"], None)


def _record_of(shape: tuple[int, ...], **fields: Any) -> Records:
    kinds = [(name, field.dtype, field.shape[len(shape) :]) for name, field in fields.items()]
    record = np.zeros(shape, kinds)
    for name, field in fields.items():
        record[name] = field
    return record


def _with_values(array: Records, **fields: Any) -> Records:
    """The array with these fields too, or in place of its own."""
    own = {name: array[name] for name in array.dtype.names or ()}
    return _record_of(array.shape, **own | fields)


def _with_copies(array: Records, **old_names: str) -> Records:
    return _with_values(array, **{new: array[old] for new, old in old_names.items()})


def _with_watermark(header: Records) -> Records:
    """It sets out afresh from the next late sample."""
    header = _with_copies(header, watermark_time="crept_time", opening_time="newest_time")
    counters = "watermark_steps watermark_from watermark_key late_majority streak longest_gap"
    header = _with_fields(header, **dict.fromkeys(counters.split(), "<i8"))
    header["watermark_from"] = 2**62
    return header


def _parts_own_their_state(fields: dict[str, Any], arrays: dict[str, Records]) -> None:
    fields["limits"] = []
    # Each further metric has arrays of its own, whose names end in "@1" and so on.
    for mark in [found[1] for key in arrays if (found := re.fullmatch(r"header(|@\d+)", key))]:
        own = {key.removesuffix(mark): arrays[key] for key in arrays if key.endswith(mark)}
        _engine_parts_own_their_state(own)
        if fields["metrics"] and fields["metrics"]["names"][int(mark[1:] or 0)] == "rmse":
            _rmse_is_tracked_in_squares(own)
        arrays.update({key + mark: array for key, array in own.items()})


def _rows(names: str, *shape: int) -> list[Any]:
    return [(name, "<f8", shape) for name in names.split()]


def _period_size(arrays: dict[str, Records]) -> float:
    return float(arrays["header"]["samples"][0] / max(arrays["header"]["periods"][0], 1))


def _with_absences(arrays: dict[str, Records]) -> Records:
    """The models, whose attendance was counted in periods and is now in samples too."""
    models, size = arrays["models"], _period_size(arrays)
    periods = {
        "missed_samples": models["missed_periods"],
        "attended_samples": models["scored_periods"] * (1 - models["silent"]),
        "longest_absence": 2 * (models["spacing"] - 1).clip(0),
    }
    samples = {name: (count * size).astype("<i8") for name, count in periods.items()}
    return _with_values(models, stale=models["silent"], **samples)


def _long_run_variance(series: Records, size: float) -> Records:
    """Of the two old measures of noise, that of the intervals carries over."""
    others = _floats(
        "size within within_periods lowest highest",
        ("periods", "<i8"),
        *_rows("sizes means squares steps totals rising counts ratios", 12),
        *_rows("run_steps run_totals", 12, 4),
        *_rows("published", 3),
    )
    variance, steps = np.zeros(series.shape, others), series["swing_counts"][:, :12]
    variance["periods"], variance["size"], variance["within"] = series["noise"]["periods"], size, 1
    variance["steps"], variance["counts"] = steps, steps.clip(0, 64)
    variance["ratios"], variance["published"] = series["swings"][:, :12], (size, 1, 0)
    variance["totals"] = steps * variance["ratios"]
    variance["lowest"], variance["highest"] = series["regime"]["low"], series["regime"]["high"]
    return _with_fields(variance, overlap="<i8", late=("<f8", 2))


def _engine_parts_own_their_state(arrays: dict[str, Records]) -> None:
    """The evidence starts afresh, since it was not weighed as it is now."""
    header, series, stats = arrays["header"], arrays["series"], arrays["summaries"].dtype
    header = _with_copies(_with_watermark(header), ledger_watermark="vouched_time")
    blocks = arrays["blocks"]
    header["longest_gap"] = (blocks["first_key"][1:] - blocks["last_key"][:-1]).max(initial=0)
    header = _with_values(header, announced=header["champion"], incumbent=np.ones(1, "<i8"))
    alike, one = np.full((1, 18), 1 / 18), np.ones(1, "<i8")
    header = _with_values(header, offset_weights=alike, offset_gains=0 * alike, departed=one)
    header = _with_copies(header, leader="best")
    counters = dict.fromkeys(
        ["overlap", "segments", "foretold_at", "told_barred", "units_read", "referred_at"], "<i8"
    )
    arrays["header"] = _with_fields(header, least_range="<f8", **counters)
    arrays["clusters"] = np.zeros(0, SCHEMA["clusters"])
    arrays["places"] = np.arange(len(arrays["models"]))  # it goes on with all pairs
    arrays["header"] = _with_values(arrays["header"], references=one * len(arrays["models"]))
    arrays["buckets"] = np.zeros(arrays["stage"].shape[-1])
    offset = _floats("own lent", *_rows("totals weights", 4), *_rows("forecasts", 18))
    offset.append(("foretold", "<i8"))
    test = [("age", "<i8"), *_rows("periods weights weight_squares totals squares deficits", 41)]
    counts = dict.fromkeys(["recent_failed", "recent_absent", "clean", "longest_clean"], "<f8")
    models = _with_fields(
        _with_absences(arrays), failing="<i8", breaks="<i8", offset=offset, **counts
    )
    blank = np.zeros(models.shape, test)
    arrays["models"] = _with_values(models, challenge=blank, crossing=blank)
    series = _with_copies(series, expert_weights="trust", mean_variance="doubt", extent="regime")
    series = _with_values(series, variance=_long_run_variance(series, _period_size(arrays)))
    seen = dict.fromkeys(["seen_mean", "seen_range", "seen_variance"], "<f8")
    arrays["series"] = _with_fields(series, **seen, standing=stats, spikes=_floats("size calm"))
    turns = [("sharing", "<i8"), ("opener", "<i8"), ("first", stats), ("second", stats)]
    arrays["comparisons"] = np.zeros(len(series), [("pairing", _floats("stretches size", *turns))])
    arrays["comparisons"]["pairing"]["sharing"] = 32 * (series["recent"] >= 1)
    if not header["late_rows"][0]:  # which are in the blocks already, but must not show yet
        arrays["series"]["freshness"] = series["freshness"].clip(max=2)  # all but the interval
    arrays["history"] = arrays["chronicle"]
    if "gauge" in arrays:
        arrays["metric_state"], arrays["influences"] = arrays["gauge"], arrays["tangents"]
        measures, own = arrays["measures"], np.arange(len(models))
        shown = series["estimate"][own * (own + 3) // 2]
        arrays["measures"] = _with_values(
            _with_copies(measures, low_support="shaky"),
            **{name: shown[name] for name in ("window", "samples")},
            due=0 * measures["due"],
        )


def _rmse_is_tracked_in_squares(arrays: dict[str, Records]) -> None:
    """A sample's value was (r² + error²) / 2r, where r was about the RMSE."""
    r = np.nan_to_num(arrays["measures"]["exact"])
    second, first = np.tril_indices(len(r))
    scale, shift = r[first] + r[second], r[first] ** 2 * (first == second)
    series = arrays["series"]
    for name in ("summaries", "aside"):
        arrays[name] = arrays[name].copy()
    for stats in (arrays["summaries"], arrays["aside"], series["open"], series["late"]):
        for field in ("mean", "low", "high"):
            stats[field] = stats[field] * scale - shift
        stats["squares"] *= scale**2


def _trackers_take_the_same_names(fields: dict[str, Any], arrays: dict[str, Records]) -> None:
    arrays["header"] = _with_watermark(arrays["header"])
    arrays["models"] = _with_absences(arrays)
    experts = {"centre_experts": "centre_trust", "spread_experts": "spread_trust"}
    arrays["track"] = _with_copies(arrays["track"], expert_weights="trust", **experts)
    counts = {"new_kinds": (1, 3), "kinds": (1, 7, 3), "deficits": (1, 7)}
    arrays["track"] = _with_values(arrays["track"], **{k: np.zeros(v) for k, v in counts.items()})
    anything = np.tile([-np.inf, np.inf], (len(arrays["mixer"]), 1))
    arrays["mixer"] = _with_values(arrays["mixer"], label_range=-anything, plausible=anything)
    fields["segments"], arrays["numbers"] = [], np.zeros_like(arrays["labels"])


def _logs_have_one_encoding_and_scorer(fields: dict[str, Any], arrays: dict[str, Records]) -> None:
    watch = fields["watch"] = dict(fields["watch"])
    match watch.get("layout"):
        case ["utf-8", *rest]:  # which stood for Windows-1252 too, so the next accent must tell
            watch["layout"] = ["ascii", *rest]
    if learnt := watch.get("learnt"):
        scorer = learnt.get("metric") or {"classes": learnt["classes"]}
        watch["learnt"] = learnt | {"scorer": scorer}


def _classes_are_given_and_labels_revised(
    fields: dict[str, Any], arrays: dict[str, Records]
) -> None:
    fields["learnt"], fields["classes"] = {"classes": fields["classes"]}, None
    fields.update(remembered=0, early=[], expired=[], shortfall=[0.0, 0.0, 0.0])
    fields["scored"] = [None] * len(fields["labelled"])  # whose ids alone were kept
    fields["counts"] = Counter(fields["counts"], scored=len(fields["labelled"]))


# By the kind of state and the format that they start from. Where there is none, nothing changed.
_STEPS: dict[tuple[str, int], Callable[[dict[str, Any], dict[str, Records]], None]] = {
    ("core", 1): _settings_leave_the_header,
    ("backlog", 1): _timing_gets_a_name,
    ("core", 2): _estimates_are_pooled,
    ("backlog", 2): _delay_is_measured,
    ("watch", 2): _cores_date_the_lead,
    ("backlog", 3): _features_and_classes_are_exact,
    ("watch", 3): _spellings_and_files_are_learnt,
    ("core", 3): _metrics_segments_and_history,
    ("backlog", 4): _served_predictions_are_kept,
    ("watch", 5): _logs_have_one_encoding_and_scorer,
    ("core", 5): _parts_own_their_state,
    ("tracker", 5): _trackers_take_the_same_names,
    ("backlog", 5): _classes_are_given_and_labels_revised,
}


def segments_of_watch(whole: Contents) -> Iterator[tuple[Any, Contents]]:
    """Up to format 3, `watch` saved a core for each segment beside the whole's."""
    watch = whole.fields.get("watch", {})
    owned: dict[str, dict[str, Records]] = defaultdict(dict)
    for key, array in whole.arrays.items():
        owner, _, name = key.rpartition(".")
        owned[owner][name] = array
    for index, own in enumerate(watch.get("segments", ())):
        name = watch["learnt"]["segments"][index]
        yield name, Contents(own, owned[f"segment{index}"], whole.version)


def refuse_newer(version: int) -> None:
    if version > FORMAT:
        raise StateFileError(
            f"the state has format {version}, from a newer release of stream-assess; "
            f"this one reads up to format {FORMAT}"
        )


def migrated(kind: str, contents: Contents) -> Contents:
    """The state of a "core", "backlog", "summary", "tracker" or "watch", in today's format."""
    refuse_newer(contents.version)
    fields, arrays = dict(contents.fields), dict(contents.arrays)
    for version in range(max(contents.version, 1), FORMAT):
        if step := _STEPS.get((kind, version)):
            step(fields, arrays)
    return Contents(fields, arrays)


def pickled(contents: Contents) -> tuple[Any, ...]:
    """A state for `__getstate__`, which names no class of ours."""
    return contents.version, contents.fields, contents.arrays


def unpickled(state: tuple[Any, ...]) -> Contents:
    version, fields, arrays = state
    return Contents(fields, arrays, version)
