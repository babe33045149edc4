"""Bringing a state of any released format to the current one, a format at a time.

Files and pickles both pass through here. A step sees JSON and arrays alone, never today's classes,
and does not change once released.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ..._kernels.layout import Records

FORMAT = 2


class StateFileError(ValueError):
    """A saved state that cannot be loaded."""


class Contents(NamedTuple):
    fields: dict[str, Any]  # strict JSON, in a file
    arrays: dict[str, Records]
    version: int = FORMAT


def _settings_leave_the_header(fields: dict[str, Any], arrays: dict[str, Records]) -> None:
    [(sign, margin, tolerance)] = arrays["header"][["sign", "margin", "tolerance"]].tolist()
    fields["higher_is_better"], fields["margin"] = sign < 0, margin
    fields["tolerance"] = None if math.isnan(tolerance) else tolerance
    series = arrays["series"] = arrays["series"].copy()
    series["freshness"][series["freshness"] == 2] = 3  # an estimate with its interval


def _timing_gets_a_name(fields: dict[str, Any], arrays: dict[str, Records]) -> None:
    if "prompt" in fields:  # the backlog of a tournament
        later = "presumed" if fields["presumed_prompt"] else "late"
        earlier = later if fields["last_match"] else "unknown"
        fields["timing"] = "prompt" if fields["prompt"] else earlier


# By the kind of state and the format that they start from. Where there is none, nothing changed.
_STEPS: dict[tuple[str, int], Callable[[dict[str, Any], dict[str, Records]], None]] = {
    ("core", 1): _settings_leave_the_header,
    ("backlog", 1): _timing_gets_a_name,
}


def refuse_newer(version: int) -> None:
    if version > FORMAT:
        raise StateFileError(
            f"the state has format {version}, from a newer release of stream-assess; "
            f"this one reads up to format {FORMAT}"
        )


def migrated(kind: str, contents: Contents) -> Contents:
    """The state of a "core", a "backlog" or a "summary", in the current format."""
    refuse_newer(contents.version)
    fields, arrays = dict(contents.fields), dict(contents.arrays)
    for version in range(max(contents.version, 1), FORMAT):
        if step := _STEPS.get((kind, version)):
            step(fields, arrays)
    return Contents(fields, arrays)


def pickled(contents: Contents) -> tuple[Any, ...]:
    """A state for `__getstate__`, which names no class of ours."""
    return contents.version, contents.fields, contents.arrays


def unpickled(state: tuple[Any, ...]) -> Contents:
    version, fields, arrays = state
    return Contents(fields, arrays, version)
