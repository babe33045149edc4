"""One model in a tournament: what it accepts, and whether it is failing."""

import copy
import inspect
from typing import Any

from river import base, compose

from .._values.names import Name


class Candidate:
    def __init__(self, name: Name, model: Any, kind: type, method: str = "predict_one") -> None:
        if isinstance(model, type) or not hasattr(model, method):
            raise TypeError(f"the candidate {name!r} must be a model, not {model!r}")
        inner = innermost(model)
        if isinstance(inner, base.Estimator) and not isinstance(inner, kind):
            raise TypeError(
                f"the candidate {name!r} must be a {kind.__name__.lower()}, "
                f"which {type(inner).__name__} is not"
            )
        self.name, self.model = name, model
        self.learns = hasattr(model, "learn_one")
        self._accepted = {
            method: {option for option in ("t", "w") if _accepts(model, method, option)}
            for method in ("learn_one", "predict_one", "predict_proba_one")
        }
        # What went wrong in its latest attempts, if anything did.
        self.predict_fault = self.learn_fault = ""

    @property
    def fault(self) -> str:
        return self.learn_fault or self.predict_fault

    def ask(self, method: str, x: Any, t: Any) -> Any:
        if not hasattr(self.model, method):
            raise NotImplementedError(f"{self.name!r} has no {method}")
        return getattr(self.model, method)(x, **self._options(method, t=t))

    def teach(self, x: Any, y: Any, t: Any, w: float | None) -> None:
        self.model.learn_one(x, y, **self._options("learn_one", t=t, w=w))

    def _options(self, method: str, **given: Any) -> dict[str, Any]:
        """Those of the options that were given, and that the model's method takes."""
        accepted = self._accepted.get(method, ())
        return {name: given[name] for name in accepted if given.get(name) is not None}


def untrained(model: Any) -> Any:
    """A fresh copy of a model that learns; a full copy of one that does not."""
    learns = hasattr(model, "clone") and hasattr(model, "learn_one")
    return model.clone() if learns else copy.deepcopy(model)


def innermost(model: Any) -> Any:
    """What makes the predictions, inside any pipelines and `Frozen`."""
    while hasattr(model, "_last_step"):
        model = model._last_step  # noqa: SLF001  (how river sees through a pipeline)
    return model


def _accepts(model: Any, method: str, option: str) -> bool:
    """River's `**kwargs` are often passed on to something that refuses them, so look inside."""
    if issubclass(type(model), compose.Pipeline):  # river's isinstance sees through to a last step
        steps = [*model.steps.values()][0 if method == "learn_one" else -1 :]
        return any(_accepts(step, method, option) for step in steps)
    if issubclass(type(model), compose.TransformerUnion):
        return any(_accepts(part, method, option) for part in model.transformers.values())
    try:
        parameters = inspect.signature(getattr(model, method)).parameters
    except (AttributeError, TypeError, ValueError):
        return False
    if option in parameters:
        return True
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return False
    if hasattr(model, "_wrapped_model"):
        return _accepts(model._wrapped_model, method, option)  # noqa: SLF001  (river's wrappers)
    if method == "predict_one" and type(model).predict_one is base.Classifier.predict_one:
        return _accepts(model, "predict_proba_one", option)
    # As river does, trust other people's `learn_one` with a weight; its own ensembles may refuse.
    return (method, option) == ("learn_one", "w") and not type(model).__module__.startswith(
        "river."
    )
