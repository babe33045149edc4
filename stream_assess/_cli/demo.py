"""`stream-assess demo`: five pollsters as five models of an average of polls."""

import collections
import contextlib
import datetime as dt
import itertools
import signal
import time
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import click

from .._monitors.batch import replay
from .._monitors.following import Costs, Following
from .._monitors.monitor import Monitor
from .._values.names import number
from .._values.rules import PaperRule, Rule
from .serving import Serving, refuse_without_serve, serve_options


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
    """Watch five pollsters track FiveThirtyEight's approval average."""
    if not serving:
        refuse_without_serve("speed")
    click.echo(
        "Five pollsters as models of FiveThirtyEight's average of Trump's approval rating\n"
        "(river's TrumpApproval data). The loss is squared error, and a period is a "
        f"{'month' if serving else 'day'}.\n"
    )
    days = list(_days())
    if serving:
        _replay_live(days, serving, speed)
    else:
        _summarise(days)


def _replay_live(days: list[_Day], serving: Serving, speed: int) -> None:
    # By the day the lead changes too often for a chart of three years to be read.
    monitor = Monitor(days[0].losses, period="1mo")
    with contextlib.suppress(KeyboardInterrupt), serving({"TrumpApproval": monitor}):
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, signal.default_int_handler)
        click.echo(f"Replaying {len(days):,} days, {speed:,} a second. Ctrl-C stops.")
        for day in days:
            monitor.update(day.losses, t=day.date)
            time.sleep(1 / speed)
        monitor.close_period()
        click.echo(f"\n{monitor}\n\nThe replay is over. The dashboard stays up until Ctrl-C.")
        while True:
            time.sleep(1)


def _summarise(days: list[_Day]) -> None:
    monitor = Monitor(days[0].losses, period=1)
    leaders = []
    for day in days:
        monitor.update(day.losses, t=day.date)
        leaders.append(monitor.best)

    click.echo(f"{monitor}\n\nWho led on the most days")
    for _, run in itertools.groupby(zip(days, leaders, strict=True), lambda pair: _half(pair[0])):
        span, names = zip(*run, strict=True)
        ((leader, count),) = collections.Counter(names).most_common(1)
        click.echo(f"  {span[0].date} to {span[-1].date}  {leader:<16}{count:>4} of {len(span)}")
    click.echo("\nMean loss of serving, each day, the pollster named best the day before")
    for label, loss in _costs(days):
        click.echo(f"  {label:<52}{number(loss):>7}")


def _half(day: _Day) -> tuple[int, bool]:
    return day.date.year, day.date.month > 6


def _days() -> Iterator[_Day]:
    from river.datasets import TrumpApproval  # river takes a second to load

    for polls, average in TrumpApproval():
        date = dt.date.fromordinal(polls.pop("ordinal_date"))
        yield _Day(date, {name: (poll - average) ** 2 for name, poll in polls.items()})


def _costs(days: list[_Day]) -> Iterator[tuple[str, float]]:
    costs = _following(days, None)
    yield "default rule", costs.best.loss
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the label says it
        paper = _following(days, PaperRule())
    yield "paper's rule (one sample a day makes its window 1)", paper.best.loss
    for k, cost in costs.windows.items():
        yield f"fixed window of {k}", cost.loss
    pollster, cost = min(costs.models.items(), key=lambda single: single[1].loss)
    yield f"best single pollster in hindsight ({pollster})", cost.loss


def _following(days: list[_Day], rule: Rule | None) -> Costs:
    trace = replay([day.losses for day in days], rule=rule)
    following = Following(trace.models)
    following.add(trace)
    return following.costs()
