"""Who scored the recent samples: each model's coverage, and what each pair has in common."""

from ..jit import inlined
from ..layout import Record, Records

# Each memory is this many samples, or this many periods where those hold more.
SHARING_SAMPLES, SHARING_PERIODS = 128, 2  # short, so that a split soon ends a shadow test's say
COVERAGE_SAMPLES, COVERAGE_PERIODS = 1000, 10  # long enough to show a steady figure
_NEGLIGIBLE = 1e-200  # fading on into subnormal numbers would be slow


@inlined
def _faded(count: float, kept: float) -> float:
    return count * kept if count > _NEGLIGIBLE else 0.0


@inlined
def note_sharing(batch: Records, rows: int) -> None:
    """Count each series' recent samples, after a close that brought this many rows."""
    kept = 1 - min(rows / SHARING_SAMPLES, 1 / SHARING_PERIODS)
    for index in range(len(batch)):
        series = batch[index]
        series["recent"] = _faded(series["recent"], kept) + series["news"]["count"]


@inlined
def note_coverage(model: Record, scored: float, rows: int) -> None:
    kept = 1 - min(rows / COVERAGE_SAMPLES, 1 / COVERAGE_PERIODS)
    model["recent_scored"] = _faded(model["recent_scored"], kept) + scored
    model["recent_unscored"] = _faded(model["recent_unscored"], kept) + model["new_unscored"]


@inlined
def overlap(pair: Record, own: Record) -> float:
    """The share of a model's recent samples that the other model of a pair scored too."""
    return min(float(pair["recent"] / own["recent"]), 1.0) if own["recent"] > 0 else 0.0
