"""`stream-assess demo`: a deployed model goes stale, and a challenger replaces it."""

import collections
import contextlib
import datetime as dt
import signal
import time
from collections.abc import Iterator
from typing import NamedTuple

import click
import numpy as np

from .._monitors.base import core_of
from .._monitors.following import Following
from .._monitors.monitor import Monitor
from .._values.names import number
from .._views.accounts import event_sentence
from .serving import Serving, refuse_without_serve, serve_options

_FIRST_DAYS, _RECENT_DAYS = 180, 30  # that the two regressions are fitted to
_DEPLOYED = "fitted once"
_ABOUT = (
    "Four models estimate FiveThirtyEight's daily average of Trump's approval rating from five "
    "pollsters' figures (river's TrumpApproval data). The loss is the absolute error, in "
    "percentage points, and a period is a week. The model "
    f"deployed at the start, {_DEPLOYED}, is a regression on the first {_FIRST_DAYS} days; "
    f"refitted daily is one on the last {_RECENT_DAYS}."
)


class _Day(NamedTuple):
    date: dt.date
    losses: dict[str, float]


@click.command()
@serve_options
@click.option(
    "--speed",
    type=click.IntRange(min=1),
    metavar="DAYS",
    default=30,
    show_default=True,
    help="Days that the dashboard replays each second.",
)
def demo(serving: Serving | None, speed: int) -> None:
    """Watch a deployed model go stale, on three years of real polls."""
    if not serving:
        refuse_without_serve("speed")
    click.echo(click.wrap_text(_ABOUT, 100) + "\n")
    days = list(_days())
    monitor = Monitor(days[0].losses, period="1w", champion=_DEPLOYED)
    if serving:
        _replay_live(monitor, days, serving, speed)
    else:
        _summarise(monitor, days)


def _days() -> Iterator[_Day]:
    from river.datasets import TrumpApproval  # river takes a second to load

    figures, averages = zip(*TrumpApproval(), strict=True)
    dates = [dt.date.fromordinal(each.pop("ordinal_date")) for each in figures]
    x, y = np.array([[1, *each.values()] for each in figures]), np.array(averages)
    once = np.linalg.lstsq(x[:_FIRST_DAYS], y[:_FIRST_DAYS], rcond=None)[0]
    for day in range(_FIRST_DAYS, len(y)):
        recent = slice(day - _RECENT_DAYS, day)
        estimates = {
            _DEPLOYED: x[day] @ once,
            "refitted daily": x[day] @ np.linalg.lstsq(x[recent], y[recent], rcond=None)[0],
            "mean of polls": x[day, 1:].mean(),
            "one pollster": figures[day]["morning_consult"],
        }
        yield _Day(dates[day], {name: abs(each - y[day]) for name, each in estimates.items()})


def _saving(monitor: Monitor) -> tuple[str, list[tuple[str, float]]]:
    """What following the champion saved, and the mean loss of each way to choose."""
    following = Following(monitor.models)
    following.add(monitor.history())  # which is too short to have been thinned
    costs = following.costs()
    kept = costs.models[_DEPLOYED].loss
    choices = [("the best model", costs.best.loss), ("the champion", costs.champion.loss)]
    choices += [(f"always {name}", cost.loss) for name, cost in costs.models.items()]
    saved = 1 - costs.champion.loss / kept
    return f"Following the champion saved {saved:.0%} of the error of {_DEPLOYED}.", choices


def _replay_live(monitor: Monitor, days: list[_Day], serving: Serving, speed: int) -> None:
    core_of(monitor).about = _ABOUT
    with contextlib.suppress(KeyboardInterrupt), serving({"TrumpApproval": monitor}):
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, signal.default_int_handler)
        click.echo(f"Replaying {len(days):,} days, {speed:,} a second. Ctrl-C stops.")
        for day in days:
            monitor.update(day.losses, t=day.date)
            time.sleep(1 / speed)
        with core_of(monitor).lock:  # so that the page's last change shows both
            monitor.close_period()
            saved, _ = _saving(monitor)
            core_of(monitor).about = f"{_ABOUT} {saved}"
        click.echo(f"\n{monitor}\n\n{saved}\nThe dashboard stays up until Ctrl-C.")
        while True:
            time.sleep(1)


def _summarise(monitor: Monitor, days: list[_Day]) -> None:
    monitor.update_many([day.losses for day in days], t=[day.date for day in days])
    monitor.close_period()
    click.echo(f"{monitor}\n\nWeeks in the lead")
    for position, weeks in collections.Counter(monitor.history().best.tolist()).most_common():
        click.echo(f"  {monitor.models[position]:<24}{weeks:>7}")
    click.echo("\nChanges of champion")
    for event in monitor.events:
        click.echo(f"  {event.time:%Y-%m-%d}  {event_sentence(event)}")
    saved, choices = _saving(monitor)
    click.echo("\nMean loss of following each choice, made a week ahead")
    for label, loss in choices:
        click.echo(f"  {label:<24}{number(loss):>7}")
    click.echo(f"\n{saved}")
