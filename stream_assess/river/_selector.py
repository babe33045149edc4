"""What tournaments of regressors, classifiers and forecasters share."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableSequence
from typing import Any, ClassVar, NoReturn, Self

from river import base, metrics
from river.model_selection.base import ModelSelector

from .._kernels.comparisons import MOST_ALL_PAIRS
from .._monitors.ledger_core import MemoryLedger
from .._monitors.metric_monitor import MetricMonitor
from .._monitors.monitor import Monitor
from .._values.config import OPTIONS
from .._values.names import Name, as_name
from .._values.results import ByModel, Event
from .._values.times import Period
from ._adaptive import AdaptiveMetric
from ._candidates import Candidate, Panel, innermost
from ._metrics import as_metric, objective_of
from ._migrations import Versioned

_PERIOD_OF_MANY = 10  # samples; a close costs each candidate as much as a linear model's lesson


class Selector(Versioned):
    """Candidates, and a ledger whose monitor says which of them to serve."""

    _parts: tuple[str, ...] = ("_objective", "_panel", "_ledger")
    _plain: tuple[str, ...] = ("first_champion",)
    _classifies: ClassVar[bool] = False
    _candidate_class: ClassVar[type[Candidate]] = Candidate
    _asked_by: ClassVar[str] = "predict_one"
    _ways_to_serve: ClassVar[tuple[str, ...]]
    classes: Iterable[Any] | None = None
    period: Period
    _panel: Panel
    _ledger: MemoryLedger

    def _begin(self, arguments: dict[str, Any]) -> None:
        """From the arguments of `__init__`. Those that a monitor takes go on to it by name."""
        self.serve, metric, loss = arguments["serve"], arguments["metric"], arguments["loss"]
        if self.serve not in self._ways_to_serve:
            *others, last = map(repr, self._ways_to_serve)
            raise ValueError(f"serve must be {', '.join(others)} or {last}, not {self.serve!r}")
        named = _by_name(arguments["models"])
        options = {name: arguments[name] for name in OPTIONS if name in arguments}
        if metric is None and loss is None and self._classifies:
            metric = metrics.Accuracy()
        elif isinstance(metric, AdaptiveMetric):
            metric = metric.metric
        elif isinstance(metric, type) or not (isinstance(metric, str | None) or callable(metric)):
            metric = as_metric(metric)
        # River's `clone` looks for each argument under its own name.
        self.metric, self.loss, self._first_champion = metric, loss, options["champion"]
        vars(self).update({name: value for name, value in options.items() if name != "champion"})
        self._objective = objective_of(metric, loss, self.classes, classifies=self._classifies)
        options |= {"incumbent": options["champion"] is not None, "on_event": arguments["on_event"]}
        if options["period"] == "auto":
            free = options["rule"] is None and options["horizon"] is None  # these count in periods
            options["period"] = _PERIOD_OF_MANY if free and len(named) > MOST_ALL_PAIRS else 1
        self._assemble(self._objective.monitor(named, **options))
        self._panel.seat(self._seats_with(zip(self.monitor.models, named.values(), strict=True)))

    def _assemble(self, monitor: Monitor | MetricMonitor) -> None:
        """Make the parts around a monitor, with no candidates and no predictions yet."""
        raise NotImplementedError

    def _admit(self, name: Name, model: Any) -> Candidate:
        if isinstance(model, type) or not hasattr(model, self._asked_by):
            raise TypeError(
                f"the candidate {name!r} must be a model with {self._asked_by}, not {model!r}"
            )
        return self._candidate_class(name, model)

    def _seats_with(self, named: Iterable[tuple[Name, Any]]) -> list[Candidate]:
        """The candidates, followed by these. Nothing changes yet."""
        seats = {id(each.model): each for each in self._panel.candidates.values()}
        for name, model in named:
            if other := seats.get(id(model)):
                raise ValueError(
                    f"{name!r} and {other.name!r} are the same object, which would learn every "
                    "sample twice; enter a clone"
                )
            seats[id(model)] = self._admit(name, model)
        return list(seats.values())

    @property
    def monitor(self) -> Monitor | MetricMonitor:
        """The candidates' current values. Add and remove them here, not through it."""
        return self._ledger.monitor  # type: ignore[no-any-return]

    @property
    def candidates(self) -> Mapping[Name, Any]:
        """The models by name."""
        return ByModel((name, each.model) for name, each in self._panel.candidates.items())

    @property
    def champion(self) -> Name:
        """The champion's name."""
        return self.monitor.champion

    @property
    def best_model(self) -> Any:
        """The tournament's winner, or the next best while that is set aside."""
        return next(self._panel.in_turn(self._best(), self.monitor)).model

    def _best(self) -> Name:
        return self.monitor.best

    def _first(self) -> Name:
        """Whom to serve, unless it is set aside."""
        return self.champion if self.serve == "champion" else self._best()

    @property
    def set_aside(self) -> Mapping[Name, str]:
        """Why each candidate that is failing now is neither served nor scored."""
        return ByModel((c.name, c.fault) for c in self._panel.candidates.values() if c.fault)

    @property
    def on_event(self) -> Callable[[Event], object] | None:
        """The monitor's callback. Pickling drops it."""
        return self.monitor.on_event

    @on_event.setter
    def on_event(self, callback: Callable[[Event], object] | None) -> None:
        self.monitor.on_event = callback

    def add(self, name: Name, model: Any) -> None:
        """Enter another candidate. It is scored on the predictions it makes from now on."""
        self._enter({as_name(name): model})

    def _enter(self, named: dict[Name, Any]) -> None:
        seats = self._seats_with(named.items())
        self.monitor.add(*named)
        self._panel.seat(seats)

    def remove(self, name: Name) -> None:
        """Withdraw a candidate."""
        try:
            self.monitor.remove(name)
        finally:  # the monitor may have refused, or on_event may have raised afterwards
            seated, staying = self._panel.candidates.values(), set(self.monitor.models)
            self._panel.seat(c for c in seated if c.name in staying)

    def _serials(self) -> tuple[int, ...]:
        """The monitor's number for each candidate; -1 for one that was removed through it."""
        core, names = self._ledger.core, self._panel.names
        if names == core.engine.names:
            return core.serials
        serials = dict(zip(core.engine.names, core.serials, strict=True))
        return tuple(serials.get(name, -1) for name in names)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """An untrained tournament with the same options. Frozen candidates stay trained."""
        params = self._get_params() | (new_params or {})
        models = {name: _untrained(model) for name, model in _by_name(params["models"]).items()}
        if params["champion"] not in models and "champion" not in (new_params or {}):
            params["champion"] = None
        # River would copy a callback, along with whatever object it is a method of.
        clone = base.Base.clone(self, params | {"models": models, "on_event": None})  # type: ignore[type-var]
        if include_attributes:  # all at once, since the parts share the ledger
            copied = vars(copy.deepcopy(self))
            vars(clone).update({name: copied[name] for name in copied.keys() - params.keys()})
        clone.on_event = params["on_event"]
        return clone

    def _get_params(self) -> dict[str, Any]:
        params = base.Base._get_params(self)  # type: ignore[arg-type]  # noqa: SLF001  (river's hook, past UserList's)
        return params | {"models": dict(self.candidates), "champion": self._first_champion}

    def _capture(self) -> dict[str, Any]:
        seated = self._panel.candidates.values()
        return {
            "candidates": [(c.name, c.model, c.predict_fault, c.learn_fault) for c in seated],
            "monitor": self.monitor,
            "ledger": self._ledger.capture(),
        }

    def _restore(self, fields: dict[str, Any]) -> None:
        self._objective = objective_of(
            self.metric, self.loss, self.classes, classifies=self._classifies
        )
        self._assemble(fields["monitor"])
        self._panel.seat(self._candidate_class(*each) for each in fields["candidates"])
        self._ledger.restore(fields["ledger"])


class ModelList(Selector, ModelSelector):
    """River's selectors are `UserList`s, so every way to change the list must pass through here."""

    _next_number = 0  # no name below it is given to a new candidate

    @property
    def data(self) -> list[Any]:  # type: ignore[override]
        return list(self.candidates.values())

    @property
    def models(self) -> Any:
        """The models in order, as a tuple."""
        return tuple(self.data)

    def remove(self, item: Any) -> None:
        """Withdraw a candidate, given the model itself or its name, never its position."""
        self._next_number = self._unused_number()
        super().remove(next((name for name, m in self.candidates.items() if m is item), item))

    def append(self, item: Any) -> None:
        """Enter another candidate, under the next unused number."""
        self.add(self._unused_number(), item)

    def extend(self, other: Iterable[Any]) -> None:
        """Enter all of these candidates or none, far quicker than one at a time."""
        if models := list(other):
            self._enter(dict(enumerate(models, self._unused_number())))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.data)  # by position, each step would make the list anew

    def __getitem__(self, i: Any) -> Any:
        """A number is a position, as in any list. `candidates` takes names that are numbers."""
        return self.candidates[i] if isinstance(i, str) else self.data[i]

    def __delitem__(self, i: Any) -> None:
        leaving = self[i] if isinstance(i, slice) else [self[i]]
        if len(leaving) == len(self):
            raise ValueError("a tournament cannot lose its only model, nor all of them")
        for model in leaving:
            self.remove(model)

    # These go through the methods above, where `UserList`'s would change a copy.
    pop: Any = MutableSequence.pop
    __iadd__ = MutableSequence.__iadd__

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("a tournament changes only through add, append, extend, remove and pop")

    __setitem__ = __imul__ = insert = clear = sort = reverse = _refuse

    def copy(self) -> Self:
        return copy.deepcopy(self)  # sharing models or a monitor would count each sample twice

    __copy__ = copy

    def _admit(self, name: Name, model: Any) -> Candidate:
        inner, kind = innermost(model), base.Classifier if self._classifies else base.Regressor
        if isinstance(inner, base.Estimator) and not isinstance(inner, kind):
            raise TypeError(
                f"the candidate {name!r} must be a {kind.__name__.lower()}, "
                f"which {type(inner).__name__} is not"
            )
        return super()._admit(name, model)

    def _get_params(self) -> dict[str, Any]:
        listed = self._panel.names == tuple(range(len(self)))
        return super()._get_params() | ({"models": self.data} if listed else {})

    def _unused_number(self) -> int:
        taken = [int(name) + 1 for name in map(str, self._panel.names) if name.isdecimal()]
        return max(self._next_number, len(self), *taken)


def _by_name(models: Any) -> dict[Any, Any]:
    """Listed models are named 0, 1, ..."""
    if isinstance(models, Mapping):
        return dict(models)
    single = hasattr(models, "predict_one") and not isinstance(models, ModelSelector)
    if single or not isinstance(models, Iterable):
        raise TypeError(f"models must be a list, or a mapping from names, not {models!r}")
    return dict(enumerate(models))


def _untrained(model: Any) -> Any:
    """A fresh copy of a model that learns; a full copy of one that does not."""
    learns = hasattr(model, "clone") and hasattr(model, "learn_one")
    return model.clone() if learns else copy.deepcopy(model)
