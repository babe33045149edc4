"""A tournament as a list of models, kept in step with its monitor."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any, ClassVar, NoReturn, Self

from river import base
from river.model_selection.base import ModelSelector

from .._monitors.backlog import Counted
from .._monitors.metric_monitor import MetricMonitor
from .._monitors.monitor import Monitor
from .._values.names import Name, as_name, position_of
from .._values.results import ByModel
from ._candidate import Candidate, untrained
from ._matcher import Matcher
from ._panel import Panel


def by_name(models: Any) -> dict[Any, Any]:
    """Listed models are named 0, 1, ..."""
    if isinstance(models, Mapping):
        return dict(models)
    single = hasattr(models, "predict_one") and not isinstance(models, ModelSelector)
    if single or not isinstance(models, Iterable):
        raise TypeError(f"models must be a list, or a mapping from names, not {models!r}")
    return dict(enumerate(models))


def refuse_twin(name: Name, model: Any, others: Mapping[Name, Any]) -> None:
    for other_name, other in others.items():
        if other is model:
            raise ValueError(
                f"{name!r} and {other_name!r} are the same object, which would learn every "
                "sample twice; enter a clone"
            )


def cloned(
    tournament: Any, own: dict[str, Any], new_params: dict[str, Any], include_attributes: bool
) -> Any:
    params = own | new_params
    models = {name: untrained(model) for name, model in by_name(params["models"]).items()}
    if params["champion"] not in models and "champion" not in new_params:
        params["champion"] = None
    # River would copy a callback, along with whatever object it is a method of.
    params_to_copy = params | {"models": models, "on_event": None}
    clone = base.Base.clone(tournament, params_to_copy, include_attributes)
    clone.monitor.on_event = params["on_event"]
    return clone


class ModelList(Counted, ModelSelector):
    """River's selectors are `UserList`s, so every way to change the list must pass through here."""

    _kind: ClassVar[type]
    _panel: Panel
    _ledger: Matcher
    _next_number = 0

    @property
    def monitor(self) -> Monitor | MetricMonitor:
        """The candidates' current values. Add and remove them here, not through it."""
        return self._ledger.monitor  # type: ignore[no-any-return]

    @property
    def candidates(self) -> Mapping[Name, Any]:
        """The models by name."""
        return ByModel((name, each.model) for name, each in self._panel.candidates.items())

    @property
    def data(self) -> list[Any]:  # type: ignore[override]
        return list(self.candidates.values())

    @property
    def models(self) -> Any:
        """The models in order, as a tuple."""
        return tuple(self.data)

    def add(self, name: Name, model: Any) -> None:
        """Enter another candidate. It is scored on the predictions it makes from now on."""
        candidate = self._admit(as_name(name), model, self._panel.candidates.values())
        self.monitor.add(candidate.name)
        self._panel.seat([*self._panel.candidates.values(), candidate])

    def remove(self, item: Any) -> None:
        """Withdraw a candidate, given the model itself or its name, never its position."""
        name = next((name for name, model in self.candidates.items() if model is item), item)
        position_of(name, dict.fromkeys(self._panel.names, 0))
        if len(self) == 1:
            raise ValueError(f"{name!r} is the only model; add another before removing it")
        self._next_number = self._unused_number()
        seated = self._panel.candidates.values()
        self._panel.seat([c for c in seated if c.name != name])
        try:
            self.monitor.remove(name)  # last, since it may call on_event
        except ValueError:
            if name in self.monitor.models:  # it is the metric's baseline
                self._panel.seat(seated)
            raise

    def append(self, item: Any) -> None:
        """Enter another candidate, under the next unused number."""
        self.add(self._unused_number(), item)

    def extend(self, other: Iterable[Any]) -> None:
        for model in list(other):
            self.append(model)

    def __iadd__(self, other: Iterable[Any]) -> Self:
        self.extend(other)
        return self

    def pop(self, i: Any = -1) -> Any:
        """Withdraw and return the candidate at a position."""
        model = self[i]
        self.remove(model)
        return model

    def __getitem__(self, i: Any) -> Any:
        """A number is a position, as in any list. `candidates` takes names that are numbers."""
        return self.candidates[i] if isinstance(i, str) else self.data[i]

    def __delitem__(self, i: Any) -> None:
        leaving = self[i] if isinstance(i, slice) else [self[i]]
        if len(leaving) == len(self):
            raise ValueError("a tournament needs at least one model")
        for model in leaving:
            self.remove(model)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("a tournament changes only through add, append, extend, remove and pop")

    __setitem__ = __imul__ = insert = clear = sort = reverse = _refuse

    def copy(self) -> Self:
        return deepcopy(self)  # sharing models or a monitor would count each sample twice

    __copy__ = copy

    def _admit(self, name: Name, model: Any, others: Iterable[Candidate]) -> Candidate:
        refuse_twin(name, model, {other.name: other.model for other in others})
        return Candidate(name, model, self._kind)

    def _unused_number(self) -> int:
        taken = [int(name) + 1 for name in map(str, self._panel.names) if name.isdecimal()]
        return max(self._next_number, len(self), *taken)
