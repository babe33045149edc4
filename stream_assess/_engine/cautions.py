"""Warnings about streams that a monitor cannot do justice to. Each is given seldom."""

import logging
import warnings

from .._kernels.layout import Record
from .._values.rules import PaperRule, Rule
from .._values.times import Clock, as_datetime

_SINGLES_BEFORE_WARNING = 10
STALLED_PERIODS = 50
_log = logging.getLogger("stream_assess")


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
        self._may_trap, self._may_stall = has_single_sample_trap(rule), clock.timed
        self._misdated = 0
        self.active = self._may_trap or clock.timed

    def review(self, header: Record) -> bool:
        """Log mistaken times, and return whether `warn_of_single_samples` is now due."""
        if header["misdated"] >= 10 * self._misdated + 1:
            self._misdated = int(header["misdated"])
            _log.warning("a time far ahead was set aside (%d so far)", self._misdated)
        if self._may_stall and header["late_periods"] >= STALLED_PERIODS:
            self._may_stall = False
            _log.warning(
                "%d past periods wait to be shown, since the newest sample is from %s. If that "
                "time is a mistake, answers will change only when close_period() is called.",
                header["late_periods"],
                as_datetime(int(header["newest_time"]), self._clock.zone),
            )
        singles = self._may_trap and bool(header["samples"] == header["periods"])
        enough = 1 if self._clock.count == 1 else _SINGLES_BEFORE_WARNING
        trapped = singles and bool(header["periods"] >= enough)
        self._may_trap = singles and not trapped
        self.active = self._may_trap or self._clock.timed
        return trapped
