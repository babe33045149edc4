"""What a metric keeps beside its engine's state, as plain arrays and back again."""

import numpy as np

from ..._kernels.layout import Records
from ..._scoring.metrics.cell_sums import CellSums
from ..._scoring.metrics.influence import Influence
from ..._scoring.metrics.metric_engine import MetricEngine
from ..._scoring.metrics.metric_state import Fresh, MetricState, joined_samples
from .schema import METRIC_SCHEMA, copy_fields

_SCALARS = ["since", "samples", "support", "value"]


def _packed(name: str, rows: int, **columns: object) -> Records:
    packed = np.zeros(rows, METRIC_SCHEMA[name])
    for field, column in columns.items():
        packed[field] = column
    return packed


def metric_arrays(engine: MetricEngine) -> dict[str, Records]:
    state, metric_state, models = engine.state, engine.metric_state, len(engine.names)
    sums, influences = metric_state.sums, metric_state.influences
    keys, cells, totals = map(np.concatenate, zip(*sums, strict=True))
    points, slopes = map(np.concatenate, zip(*(each[-2:] for each in influences), strict=True))
    nothing = Fresh(np.zeros(0, np.int64), np.zeros(0), *np.zeros((2, models, 0)))
    fresh = joined_samples([nothing, *metric_state.fresh])
    origin = np.nan if metric_state.origin is None else metric_state.origin
    measures = _packed("measures", models)
    return {
        "metric_state": _packed("metric_state", 1, origin=origin, grouped=metric_state.grouped),
        "measures": copy_fields(state.measures, measures, measures.dtype),
        "influences": _packed(
            "influences",
            models,
            entries=[len(each.keys) for each in sums],
            points=[len(each.cells) for each in influences],
            **{name: [getattr(each, name) for each in influences] for name in _SCALARS},
        ),
        "entries": _packed("entries", len(keys), key=keys, cell=cells, sums=totals),
        "points": _packed("points", len(points), cell=points, slopes=slopes),
        "fresh": _packed("fresh", metric_state.waiting, key=fresh[0], label=fresh[1]),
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


def restore_metric(engine: MetricEngine, arrays: dict[str, Records]) -> None:
    state, models = engine.state, len(engine.names)
    copy_fields(arrays["measures"], state.measures, METRIC_SCHEMA["measures"])
    copy_fields(arrays["labels"], state.labels[: state.header[0]["staged"]], np.dtype("<f8"))
    metric_state, influences, entries, points, fresh = (
        copy_fields(arrays[name], _packed(name, len(arrays[name])), METRIC_SCHEMA[name])
        for name in ("metric_state", "influences", "entries", "points", "fresh")
    )
    if len(influences) != models:
        raise ValueError("its sums do not fit its models")
    own_entries = _by_model(entries, influences["entries"].tolist(), fewest=0)
    own_points = _by_model(points, influences["points"].tolist(), fewest=1)
    rows = copy_fields(arrays["fresh_rows"], np.zeros((2, models, len(fresh))), np.dtype("<f8"))
    [(origin, grouped)] = metric_state[["origin", "grouped"]].tolist()
    engine.metric_state = MetricState(
        *engine.metric_state[:3],
        sums=tuple(
            CellSums(each["key"].copy(), each["cell"].copy(), each["sums"].copy())
            for each in own_entries
        ),
        influences=tuple(
            Influence._make([*scalars, each["cell"].copy(), each["slopes"].copy()])
            for scalars, each in zip(influences[_SCALARS].tolist(), own_points, strict=True)
        ),
        fresh=(Fresh(fresh["key"].copy(), fresh["label"].copy(), *rows),) if len(fresh) else (),
        waiting=len(fresh),
        grouped=grouped,
        origin=None if np.isnan(origin) else origin,
    )
