"""Retraining scikit-learn estimators on windows of recent data, and serving the best."""

from .._values.checks import require

require("sklearn", "stream_assess.sklearn", extra="sklearn")

from ._selector import RetrainingSelector  # noqa: E402

__all__ = ["RetrainingSelector"]
