"""A trained model that takes part without learning."""

import copy
from typing import Any, Self

from river import base

from ._candidate import innermost


@base.Wrapper.register  # which is how a notebook then draws it
class Frozen(base.Estimator):
    """A candidate that predicts and never learns. Its clones stay trained.

    >>> from river import dummy, stats
    >>> from stream_assess.river import Frozen
    >>> model = dummy.StatisticRegressor(stats.Mean())
    >>> model.learn_one({}, 4.0)
    >>> frozen = Frozen(model)
    >>> frozen.learn_one({}, 100.0)
    >>> frozen.clone().predict_one({})
    4.0

    Args:
        model: Anything with `predict_one`. It is not copied, so do not train it elsewhere.
    """

    def __init__(self, model: Any) -> None:
        if isinstance(model, type) or not hasattr(model, "predict_one"):
            raise TypeError(f"expected a model with predict_one, not {model!r}")
        self.model = model

    def learn_one(self, x: Any, y: Any, **kwargs: Any) -> None:
        """Do nothing."""

    def learn_many(self, X: Any, y: Any, **kwargs: Any) -> None:
        """Do nothing."""

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        return self.model.predict_one(x, **kwargs)

    def predict_proba_one(self, x: Any, **kwargs: Any) -> Any:
        if not hasattr(self.model, "predict_proba_one"):
            raise NotImplementedError
        return self.model.predict_proba_one(x, **kwargs)

    def predict_many(self, X: Any, **kwargs: Any) -> Any:
        return self.model.predict_many(X, **kwargs)

    def predict_proba_many(self, X: Any, **kwargs: Any) -> Any:
        return self.model.predict_proba_many(X, **kwargs)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        return type(self)(copy.deepcopy((self._get_params() | (new_params or {}))["model"]))

    def _get_params(self) -> dict[str, Any]:
        return {"model": self.model}  # what it has learned is part of what it is

    @property
    def _wrapped_model(self) -> Any:
        return self.model

    @property
    def _last_step(self) -> Any:
        """River takes it for whatever this is: a regressor, say, but it must not be a pipeline."""
        return innermost(self.model)

    @property
    def _multiclass(self) -> bool:
        return bool(getattr(self.model, "_multiclass", True))
