"""Changes that happen whole or not at all, wherever Ctrl-C may strike."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import starmap
from typing import Any, TypeAlias

# A step either makes changes that are harmless to make twice, such as storing a value that was
# worked out beforehand, or returns the steps that take its place, or both. It refuses nothing.
Step: TypeAlias = Callable[[], "Plan | None"]
Plan: TypeAlias = Sequence[Step]


class Journal:
    """The rest of the change that is under way. Whoever finds one finishes it."""

    def __init__(self) -> None:
        self.steps: list[Step] = []

    def commit(self, *steps: Step) -> None:
        """Make a change, once everything that could refuse it has been checked."""
        self.steps += steps  # from here on, it will happen
        self.finish()

    def finish(self) -> None:
        steps = self.steps
        while steps:
            step = steps[0]
            following = step()
            if not steps or steps[0] is not step:  # a signal's handler has finished it, to save
                continue
            if following:
                steps[:1] = following
            else:
                del steps[0]


def storing(target: Any, key: Any, value: Any) -> Step:
    """The step `target[key] = value`."""
    return partial(operator.setitem, target, key, value)


def once(action: Callable[..., object], *arguments: Any) -> Step:
    """A step that makes a call which must not be made again, even if it raises."""
    return partial(_exhaust, starmap(action, [arguments]))


def _exhaust(calls: Iterator[object]) -> None:
    list(calls)
