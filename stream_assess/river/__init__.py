"""Model selectors, metrics and statistics for river that choose their own window."""

from ._adaptive import AdaptiveMean, AdaptiveMetric, AdaptiveQuantile
from ._candidates import Frozen
from ._forecasting import TournamentForecaster
from ._tournament import TournamentClassifier, TournamentRegressor

__all__ = [
    "AdaptiveMean",
    "AdaptiveMetric",
    "AdaptiveQuantile",
    "Frozen",
    "TournamentClassifier",
    "TournamentForecaster",
    "TournamentRegressor",
]
