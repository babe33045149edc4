"""The arrays of a saved state, in the current format.

Fields are copied to and from memory by name, so `_kernels/state.py` may change freely as long as
it has these. To change these, raise `migrations.FORMAT` and add a step there.
"""

from typing import Any

import numpy as np

from ..._kernels.layout import Records


def _record(floats: str = "", integers: str = "", **others: Any) -> np.dtype[Any]:
    plain = dict.fromkeys(floats.split(), "<f8") | dict.fromkeys(integers.split(), "<i8")
    return np.dtype(list((plain | others).items()))


def _rows(names: str, *shape: int) -> dict[str, Any]:
    return dict.fromkeys(names.split(), ("<f8", shape))


_STATS = _record("count weight weight_squares mean squares low high")
_TEST = _record(
    integers="age", **_rows("periods weights weight_squares totals squares deficits", 41)
)
_VARIANCE = _record(
    "size within within_periods lowest highest",
    "periods overlap",
    **_rows("sizes means squares steps totals rising counts ratios", 12),
    **_rows("run_steps run_totals", 12, 4),
    **_rows("published", 3),
    **_rows("late", 2),
)
_ATTENDANCE = (
    "reach noted_reach scored_periods missed_periods missed_samples attended_samples "
    "longest_absence stale silent"
)

SCHEMA = {
    "header": _record(
        "least_range",
        "periods samples last_time best champion matches decided open_key open_rows "
        "late_rows late_periods newest_time stage_key irregular horizon best_since best_since_time "
        "misdated watermark_steps watermark_from watermark_key watermark_time "
        "ledger_watermark opening_time longest_gap late_majority streak stride "
        "incumbent announced leader segments foretold_at departed "
        "told_barred units_read references referred_at overlap",
        kept_at=("<i8", 4),
        **_rows("offset_weights offset_gains", 18),
    ),
    "models": _record(
        "recent_scored recent_unscored recent_failed recent_absent clean longest_clean value",
        f"{_ATTENDANCE} unscored failed new_unscored new_failed failing exceeding breaks",
        challenge=_TEST,
        crossing=_TEST,
        offset=_record("own lent", "foretold", **_rows("totals weights", 4), forecasts=("<f8", 18)),
    ),
    "series": _record(
        "seen_weight seen_weight_squares seen_mean seen_range seen_variance mean_variance",
        "freshness scales",
        open=_STATS,
        late=_STATS,
        standing=_STATS,
        news=_record("count weight mean"),
        variance=_VARIANCE,
        estimate=_record("value bias noise low high centre spread size", "window samples"),
        extent=_record("count low high"),
        spikes=_record("size calm"),
        expert_weights=("<f8", 24),
        forecasts=("<f8", 24),
    ),
    "comparisons": _record(
        pairing=_record("stretches size", "sharing opener", first=_STATS, second=_STATS)
    ),
    "clusters": _record(  # by series, or empty
        "origin squares weighted weight_squares lasting peak mass collision cancelled",
        "strays",
        **_rows("weights totals", 256),
        recent=("<f8", (3, 256)),
    ),
    "places": np.dtype("<i8"),
    "buckets": np.dtype("<f8"),  # of the staged rows' units
    "kept": _record("value", "scales", forecasts=("<f8", 24)),  # sets by series, or empty
    "bracket": _record(integers="round first second winner"),
    "blocks": _record(integers="periods first_key last_key"),  # oldest first
    "summaries": _STATS,  # blocks by series
    "aside": _STATS,  # periods that are set aside, by series
    "history": _record("value low high mean weight", "window best champion time period"),
    "stage": np.dtype("<f8"),  # losses, then weights, by models by rows
}

# What a metric adds to those.
METRIC_SCHEMA = {
    "metric_state": _record("origin", "grouped"),
    "measures": _record(
        "value seen leeway slack wait", "window samples reviewed due low_support forfeit"
    ),
    "influences": _record("samples support value", "since entries points"),
    "entries": _record("cell", "key", sums=("<f8", (2, 3))),  # one model's after another's
    "points": _record("cell", slopes=("<f8", 2)),  # likewise, of the influence functions
    "fresh": _record("label", "key"),
}

# What a quantile or a blend has in place of them all.
TRACKER_SCHEMA = {
    "header": _record(
        integers="periods samples last_time open_key open_rows late_rows newest_time stage_key "
        "horizon watermark_steps watermark_from watermark_key watermark_time opening_time streak "
        "late_majority shown_values",
        kept_at=("<i8", 4),
    ),
    "models": _record(integers=_ATTENDANCE),
    "stage": np.dtype("<f8"),
    "labels": np.dtype("<f8"),
    "values": _record("value", "key"),
    "track": _record(
        "count next_centre leeway noise_weight centre_noise spread_noise excess_count dispersion",
        "closes paces",
        extremes=("<f8", 2),
        centre_experts=("<f8", 24),
        spread_experts=("<f8", 12),
        smoothed=("<f8", 12),
        resmoothed=("<f8", 12),
        centre_weight=("<f8", 12),
        spread_weight=("<f8", 12),
        expert_weights=("<f8", (11, 5)),
        excess=("<f8", 11),
        records=("<f8", 2),
        new_kinds=("<f8", 3),
        kinds=("<f8", (7, 3)),
        deficits=("<f8", 7),
    ),
    "digests": _record(
        "total waiting",
        "settled length",
        quantiles=("<f8", 11),
        values=("<f8", 288),
        weights=("<f8", 288),
        tied=("u1", 288),
    ),
    "outlooks": _record(
        "centre spread",
        centres=("<f8", 24),
        spreads=("<f8", 12),
        opinions=("<f8", (5, 11)),
        pooled=("<f8", 11),
        unit=("<f8", 11),
        bounds=("<f8", 11),
    ),
    "mixer": _record(
        "weight weight_squares squares usual usual_weight",
        label_range=("<f8", 2),
        plausible=("<f8", 2),
        weights=("<f8", 8),
        weights_squared=("<f8", 8),
        regret=("<f8", 8),
        regret_squares=("<f8", 8),
    ),
    "members": _record("squares weight", "benched"),
    "products": np.dtype("<f8"),
    "mixes": np.dtype("<f8"),
    "numbers": np.dtype("<f8"),  # of the staged rows' series
    "panel": _record(
        "square negatives new_count", products=("<f8", (10, 10)), policies=("<f8", (5, 10))
    ),
    "parts": _record(
        "square square_count new_count new_weight new_weight_squares new_size new_negatives "
        "count negatives shown_square size size_count",
        **_rows("new_ranks ranks", 12),
        **_rows("weights weights_squared", 3),
        scale=("<f8", 5),
        evidence=("<f8", (5, 3)),
    ),
    "part_products": np.dtype("<f8"),
    "part_mixes": np.dtype("<f8"),
}


def copy_fields(source: Records, target: Records, schema: np.dtype[Any]) -> Records:
    """Copy the fields that `schema` names, and return the target."""
    if source.shape != target.shape:
        raise ValueError(f"an array has shape {source.shape}, where {target.shape} would fit")
    if schema.names is None:
        np.copyto(target, source, casting="equiv")
    for name in schema.names or ():
        copy_fields(source[name], target[name], schema[name].base)
    return target


def as_saved(array: Records, schema: np.dtype[Any]) -> Records:
    return copy_fields(array, np.zeros(array.shape, schema), schema)
