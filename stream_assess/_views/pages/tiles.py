"""The headline figures."""

from collections.abc import Sequence

from ..._values.results import Event, Snapshot
from ..._values.words import counted, number
from ..figures.styles import Styles
from ..text import quantity_of
from .markup import Html, joined, model_name, tag


def tiles(snapshot: Snapshot, events: Sequence[Event], styles: Styles) -> Html:
    return joined(
        [
            _best(snapshot, styles),
            _champion(snapshot, events, styles),
            _tile("Samples", f"{snapshot.samples:,}", f"in {counted(snapshot.periods, 'period')}"),
            _missing(snapshot),
        ]
    )


def _tile(heading: str, figure: str, detail: str, *, kind: str = "count") -> Html:
    return tag(f"div.card.tile.{kind}", tag("h2", heading), tag("strong", figure), tag("p", detail))


def _best(snapshot: Snapshot, styles: Styles) -> Html:
    estimate = snapshot.models[snapshot.best]
    if not estimate.samples:
        return _tile("Best now", "–", "nothing scored yet", kind="best")
    detail = f"{quantity_of(snapshot)} {number(estimate.value)}"
    detail += f", window of {counted(estimate.window, 'period')}"
    return _tile("Best now", model_name(snapshot.best, styles), detail, kind="best")


def _champion(snapshot: Snapshot, events: Sequence[Event], styles: Styles) -> Html:
    champion = snapshot.champion
    crowned = [e.period for e in events if e.model == champion and e.previous is not None]
    details = [f"since period {crowned[-1]:,}" if crowned else "changes only on evidence"]
    if champion in snapshot.exceeding:
        details.append("beyond tolerance")
    elif champion != snapshot.best and snapshot.gaps[champion].samples:
        details.append(f"gap {number(snapshot.gaps[champion].value, signed=True)}")
    kind = "champion.alarm" if champion in snapshot.exceeding else "champion"
    return _tile("Champion", model_name(champion, styles), ", ".join(details), kind=kind)


def _missing(snapshot: Snapshot) -> Html:
    failed = sum(snapshot.failed.values())
    missing = sum(snapshot.unscored.values()) - failed
    detail = f"{counted(len(snapshot.silent), 'model')} silent"
    return _tile(
        "Missing / failed",
        f"{missing:,} / {failed:,}",
        detail if snapshot.silent else "over all models",
        kind="count.alarm" if snapshot.silent else "count",
    )
