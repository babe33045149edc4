"""The class that an adaptive metric shows to river."""

import abc
import functools
from typing import Any

from river import metrics


class _Guise(abc.ABCMeta):
    """A subclass that differs only in name and kind: its instances are those of its parent."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls.__bases__[0](*args, **kwargs)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.__bases__[0])


@functools.cache
def guise(real: type, name: str, regression: bool) -> type:
    """`real` under this name, as one of river's regression or classification metrics."""
    kind = metrics.base.RegressionMetric if regression else metrics.base.ClassificationMetric
    members = {"__doc__": real.__doc__, "__module__": real.__module__}
    made: type = _Guise(name, (real,), members)
    kind.register(made)
    return made
