"""The tournament: its last rounds as a tree, and the earlier ones as lists."""

import itertools
from collections.abc import Sequence

from ..._values.results import Match
from ..._values.words import number
from ..figures.styles import Styles
from ..text import interval
from .markup import Html, joined, model_name, notice, tag

_ROUNDS_IN_TREE = 3


def last_rounds(matches: Sequence[Match], styles: Styles) -> Html:
    if not matches:
        return notice("No matches: it takes two models with data.")
    rounds = min(matches[-1].round, _ROUNDS_IN_TREE)
    late = [match for match in matches if match.round > matches[-1].round - rounds]
    return tag("div.tree", _branch(late[-1], late, styles), style=f"--rounds:{rounds}")


def earlier_rounds(matches: Sequence[Match], styles: Styles) -> Html:
    early = [match for match in matches if match.round <= matches[-1].round - _ROUNDS_IN_TREE]
    return joined(
        tag("section", tag("h3", f"Round {round_number}"), *(_card(m, styles) for m in played))
        for round_number, played in itertools.groupby(early, lambda match: match.round)
    )


def _branch(match: Match, matches: Sequence[Match], styles: Styles) -> Html:
    """A match, behind the matches that its two models came from."""
    feeders = []
    for model in (match.first, match.second):
        won = [m for m in matches if m.winner == model and m.round < match.round]
        if won:
            byes = match.round - won[-1].round - 1
            feeders.append(tag("li", _branch(won[-1], matches, styles), style=f"--byes:{byes}"))
    return tag("div.branch", tag("ul", *feeders) if feeders else "", _card(match, styles))


def _card(match: Match, styles: Styles) -> Html:
    lead = tag("small", f"by {number(abs(match.gap.value))}") if match.gap.samples else ""
    sides = (
        tag("div.winner", model_name(model, styles), lead)
        if model == match.winner
        else tag("div.muted", model_name(model, styles))
        for model in (match.first, match.second)
    )
    detail = f"First minus second: {interval(match.gap) or 'no samples in common'}"
    return tag("div.match", *sides, title=f"Round {match.round}. {detail}")
