"""What is wrong with a stream: the warnings in a snapshot, and those that are logged."""

import datetime as dt
import logging
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._kernels.attendance import MORE_FAILURES, STALE_AFTER
from .._kernels.layout import HANDFUL, Record
from .._kernels.state import State
from .._kernels.watermark import CREEP, IN_ORDER
from .._values.names import Name, counted, printable
from .._values.rules import PaperRule, Rule
from .._values.times import Clock, as_datetime
from .._values.verdict import Moment, some
from .aside import periods_from

_SINGLES_BEFORE_WARNING = 10
_log = logging.getLogger("stream_assess")


class Caution(NamedTuple):
    kind: str
    sentence: str
    of_segments: bool = True  # whether one about the whole stream bears on each segment too


def warnings_of(state: State, names: Sequence[Name], apart: Sequence[int]) -> list[Caution]:
    """`apart` are the models that have never been scored beside the best one."""
    header, models, found = state.header[0], state.models, []

    def subject(chosen: Any, one: str, many: str) -> str:
        return f"{some([names[m] for m in chosen])} {many if len(chosen) > 1 else one}"

    if len(failing := np.flatnonzero(models["failing"])):
        failed, scored = (models[field][failing] for field in ("recent_failed", "recent_scored"))
        share = f"{(failed / (failed + scored)).min():.0%}{' or more' * (len(failing) > 1)}"
        said = f"{subject(failing, 'fails', 'fail')} on {share} of recent samples"
        found.append(Caution("failing", f"{said}, and so cannot be best."))
    failed, scored = models[["recent_failed", "recent_scored"]][header["best"]].item()
    if failed > max(MORE_FAILURES * (failed + scored), 1):
        share = f"{failed / (failed + scored):.0%}"
        said = f"Even the best model failed on {share} of recent samples, which its value omits."
        found.append(Caution("failures", said))
    absent = {"stale": models["stale"] > models["silent"], "silent": models["silent"]}
    for kind, chosen in absent.items():  # one that always fails is warned of already
        if len(missing := np.flatnonzero(chosen > models["failing"])):
            samples = counted(int(models["missed_samples"][missing].min()), "sample")
            said = f"{subject(missing, 'has', 'have')} gone unscored for {samples}"
            effect = "cannot be best" if kind == "silent" else "may have changed"
            found.append(Caution(kind, f"{said}, and so {effect}."))
    if apart:
        best = printable(names[header["best"]])
        said = f"{subject(apart, 'has', 'have')} not been scored at the same times as {best}."
        found.append(Caution("apart", said))
    return found


def warnings_of_time(state: State, whole: State | None, zone: dt.tzinfo) -> list[Caution]:
    """`whole` is given for a segment."""
    header, found = state.header[0], []
    stream = (whole or state).header[0]
    if header["misdated"]:
        said = f"This leaves out {counted(int(header['misdated']), 'sample')} dated far ahead."
        found.append(Caution("set_aside", said))
    ordered = not header["exhaustive"]  # whether the order of samples matters
    if ordered and stream["timed"] and stream["streak"] >= IN_ORDER and not whole:
        said = "Samples are arriving for past periods, so newer ones may be incomplete."
        found.append(Caution("late", said))
    if ordered and stream["streak"] <= -IN_ORDER:
        said = "Samples are arriving from newest to oldest; sort them by time."
        found.append(Caution("out_of_order", said))
    if whole and 0 < header["samples"] < HANDFUL:
        said = f"This rests on only {counted(int(header['samples']), 'sample')}."
        found.append(Caution("few", said))
    if ordered and whole and header["samples"] and (age := _age(header, whole)):
        time = as_datetime(int(header["last_time"]), zone)
        since = f", since {Moment(0, time)}" if time else ""
        said = f"This segment has had no sample for {age:,} periods or so{since}."
        found.append(Caution("stale", said))
    return found


def _age(segment: Record, whole: State) -> int:
    """The periods since it had a sample, if that is far longer than it has come back after."""
    newest = whole.blocks["last_key"][: whole.header[0]["blocks"]].max(initial=segment["open_key"])
    if newest - segment["open_key"] <= STALE_AFTER * segment["longest_gap"]:
        return 0
    age = periods_from(whole, segment["open_key"])
    return age if age >= CREEP else 0


def has_single_sample_trap(rule: Rule) -> bool:
    return isinstance(rule, PaperRule) and rule.bound == 0


def warn_of_single_samples(stacklevel: int) -> None:
    warnings.warn(
        "PaperRule with bound=0 always picks a window of 1 when periods hold a single sample; "
        "use longer periods, set bound to the range of the loss, or use the default rule",
        stacklevel=stacklevel + 1,
    )


class Cautions:
    """What one monitor may yet warn of. Once `active` is false, nothing."""

    def __init__(self, rule: Rule, clock: Clock) -> None:
        self._clock = clock
        self._may_trap, self._misdated = has_single_sample_trap(rule), 0
        self.active = self._may_trap or clock.timed

    def review(self, header: Record) -> bool:
        """Log mistaken times, and return whether `warn_of_single_samples` is now due."""
        if header["misdated"] >= 10 * self._misdated + 1:
            self._misdated = int(header["misdated"])
            _log.warning("a time far ahead was set aside (%d so far)", self._misdated)
        singles = self._may_trap and bool(header["samples"] == header["periods"])
        enough = 1 if self._clock.count == 1 else _SINGLES_BEFORE_WARNING
        trapped = singles and bool(header["periods"] >= enough)
        self._may_trap = singles and not trapped
        self.active = self._may_trap or self._clock.timed
        return trapped
