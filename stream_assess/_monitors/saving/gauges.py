"""What a metric keeps beside its engine's state, as plain arrays and back again."""

import numpy as np

from ..._kernels.layout import Records
from ..._scoring.metrics.cell_sums import CellSums
from ..._scoring.metrics.gauge import Fresh, Gauge, joined_samples
from ..._scoring.metrics.metric_engine import MetricEngine
from ..._scoring.metrics.tangents import Tangent
from .schema import METRIC_SCHEMA, copy_fields

_SCALARS = ["since", "samples", "divisor", "support", "value"]


def _packed(name: str, rows: int, **columns: object) -> Records:
    packed = np.zeros(rows, METRIC_SCHEMA[name])
    for field, column in columns.items():
        packed[field] = column
    return packed


def gauge_arrays(engine: MetricEngine) -> dict[str, Records]:
    state, gauge, models = engine.state, engine.gauge, len(engine.names)
    sums, tangents = gauge.sums, gauge.tangents
    keys, cells, totals = map(np.concatenate, zip(*sums, strict=True))
    points, slopes = map(np.concatenate, zip(*(each[-2:] for each in tangents), strict=True))
    nothing = Fresh(np.zeros(0, np.int64), np.zeros(0), *np.zeros((2, models, 0)))
    fresh = joined_samples([nothing, *gauge.fresh])
    origin = np.nan if gauge.origin is None else gauge.origin
    measures = _packed("measures", models)
    return {
        "gauge": _packed("gauge", 1, origin=origin, grouped=gauge.grouped, floor=gauge.floor),
        "measures": copy_fields(state.measures, measures, measures.dtype),
        "tangents": _packed(
            "tangents",
            models,
            entries=[len(each.keys) for each in sums],
            points=[len(each.cells) for each in tangents],
            **{name: [getattr(each, name) for each in tangents] for name in _SCALARS},
        ),
        "entries": _packed("entries", len(keys), key=keys, cell=cells, sums=totals),
        "points": _packed("points", len(points), cell=points, slopes=slopes),
        "fresh": _packed("fresh", gauge.waiting, key=fresh[0], label=fresh[1]),
        "fresh_rows": np.array(fresh[2:]),
        "labels": state.labels[: state.header[0]["staged"]].copy(),
    }


def _by_model(rows: Records, counts: list[int], fewest: int) -> list[Records]:
    """Each model's rows, which the kernels take to be there, and in order of their cells."""
    if sum(counts) != len(rows) or min(counts) < fewest:
        raise ValueError("its sums do not fit its models")
    parts = np.split(rows, np.cumsum(counts[:-1], dtype=int))
    if any((part["cell"][1:] < part["cell"][:-1]).any() for part in parts):
        raise ValueError("its sums are out of order")
    return parts


def restore_gauge(engine: MetricEngine, arrays: dict[str, Records]) -> None:
    state, models = engine.state, len(engine.names)
    copy_fields(arrays["measures"], state.measures, METRIC_SCHEMA["measures"])
    copy_fields(arrays["labels"], state.labels[: state.header[0]["staged"]], np.dtype("<f8"))
    gauge, tangents, entries, points, fresh = (
        copy_fields(arrays[name], _packed(name, len(arrays[name])), METRIC_SCHEMA[name])
        for name in ("gauge", "tangents", "entries", "points", "fresh")
    )
    if len(tangents) != models:
        raise ValueError("its sums do not fit its models")
    own_entries = _by_model(entries, tangents["entries"].tolist(), fewest=0)
    own_points = _by_model(points, tangents["points"].tolist(), fewest=1)
    rows = copy_fields(arrays["fresh_rows"], np.zeros((2, models, len(fresh))), np.dtype("<f8"))
    [(origin, grouped, floor)] = gauge[["origin", "grouped", "floor"]].tolist()
    engine.gauge = Gauge(
        *engine.gauge[:3],
        sums=tuple(
            CellSums(each["key"].copy(), each["cell"].copy(), each["sums"].copy())
            for each in own_entries
        ),
        tangents=tuple(
            Tangent._make([*scalars, each["cell"].copy(), each["slopes"].copy()])
            for scalars, each in zip(tangents[_SCALARS].tolist(), own_points, strict=True)
        ),
        fresh=(Fresh(fresh["key"].copy(), fresh["label"].copy(), *rows),) if len(fresh) else (),
        waiting=len(fresh),
        grouped=grouped,
        floor=floor,
        origin=None if np.isnan(origin) else origin,
    )
