"""Model selectors, metrics and statistics for river that choose their own window."""

from ._adaptive import AdaptiveMean, AdaptiveMetric
from ._adaptive_quantile import AdaptiveQuantile
from ._forecaster import TournamentForecaster
from ._frozen import Frozen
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
