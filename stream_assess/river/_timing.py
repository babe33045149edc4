"""Whether labels come at once or late, which decides the prediction that a label belongs to.

Where several predictions wait for the same features, each may be a sample of its own, or all but
one may be idle calls. Idle calls before a prompt loop look just like late labels whose features
recur in step with the delay, so there is a state in between.

    UNKNOWN   no label yet      to PROMPT, PRESUMED or LATE, by what the first label finds
    PROMPT    score the call made since the last label, and drop the older ones as idle
    PRESUMED  score that call too, but strike off only the oldest, which keeps the queue right
              should the labels turn out to be late
    LATE      score the oldest call
"""

import enum
from typing import NamedTuple

# By how many the labels that look prompt must outnumber those that were late, to be presumed so.
_CONVINCING_LEAD = 12


class Timing(enum.StrEnum):
    UNKNOWN = enum.auto()
    PROMPT = enum.auto()
    PRESUMED = enum.auto()
    LATE = enum.auto()


class Signs(NamedTuple):
    """What a label finds among the calls that wait for its features."""

    any_new: bool  # one was made since the last label
    all_new: bool
    novelty: bool  # a call since the last label had features that nothing waited for
    alone: bool  # no other prediction of any kind waits
    latest: bool  # one of them is the very last call
    repeat: bool  # the last label had these features too

    @property
    def looks_prompt(self) -> bool:
        # Unseen features that keep arriving suggest late labels, each after an idle call.
        return self.any_new and not self.novelty


def new_lead(lead: int, signs: Signs) -> int:
    # A run of the same features looks prompt at any delay, so it counts once.
    return lead + (not signs.repeat) if signs.looks_prompt else min(lead, 0) - 1


def timing_of_label(state: Timing, signs: Signs, lead: int) -> Timing:
    """How to match this label."""
    if state is Timing.PROMPT and signs.any_new:
        return Timing.PROMPT
    if signs.looks_prompt and (state is Timing.PRESUMED or lead >= _CONVINCING_LEAD):
        return Timing.PRESUMED
    return Timing.LATE


def next_timing(state: Timing, label: Timing, signs: Signs, *, echoed: bool) -> Timing:
    """The state after a label was matched as `label`, to a call or to the echo of one."""
    if echoed:
        return state if state is Timing.PROMPT else label
    if state is not Timing.UNKNOWN:
        return Timing.PROMPT if signs.all_new else label
    # The very first label finds everything new, however late it is.
    if signs.any_new and signs.alone:
        return Timing.PROMPT
    return Timing.PRESUMED if signs.latest else Timing.LATE
