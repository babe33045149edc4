"""The rules, one to a file. Every file here is found by its name, and holds:

- `COARSENED`: whether old periods may be merged into blocks, so that memory grows as log t.
- `estimate(state, index)`: a kernel that sets all of one series' estimate but its interval.
- `at_close(state)`, if it must see every close: a kernel that may also value series in advance.
- `POOLED`, if `at_close` also sets each series' `regime`, so that the estimates can be pooled.

A rule reads its options from the header's `limit` and `options`.
"""

import importlib
import pkgutil
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..jit import inlined

RULES: dict[str, ModuleType] = {
    file.name: importlib.import_module(f".{file.name}", __name__)
    for file in pkgutil.iter_modules(__path__)
}


@inlined
def _do_nothing(*arguments: Any) -> None:
    pass


def _switch(name: str) -> Callable[..., None]:
    """A kernel that calls one rule's kernel of this name, given the rule's place in RULES."""

    def or_else(number: int, own: Callable[..., None], others: Callable[..., None]) -> Any:
        def call(rule: int, arguments: tuple[Any, ...]) -> None:
            if rule == number:
                own(*arguments)
            else:
                others(rule, arguments)

        return inlined(call)

    switch = _do_nothing
    for number, rule in enumerate(RULES.values()):
        if hasattr(rule, name):
            switch = or_else(number, getattr(rule, name), switch)
    return switch


estimate_by_rule, close_by_rule = _switch("estimate"), _switch("at_close")
