"""`stream-assess serve`: one durable service for many workers."""

import contextlib
import gc
import time
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from .._engine.engine import warm_up
from .._monitors.pace import as_age
from .._reports.plans import check_destinations
from .._scoring.metrics.formulas import named_metric
from .._service.bodies import RefusalError
from .._service.config import ServiceConfig
from .._service.service import Service, opened_service
from .._service.webhook import posting_events
from .._values.checks import web_address
from .._values.times import SECOND
from ..logs._request import metric_names
from . import messages
from .options import OUTPUT_FILE, monitor_options
from .serving import address_options, listening, permitted, stop_signals

_TICK = 0.2  # seconds between chores


@click.command("serve")
@click.argument("store", type=OUTPUT_FILE)
@click.option(
    "--loss",
    metavar="LOSS",
    help="squared (the default), absolute, zero-one, log, brier or pinball:Q.",
)
@click.option(
    "--classes", metavar="A,B,C", help="Every class, in the order of lists of probabilities."
)
@click.option(
    "--period",
    metavar="PERIOD",
    help="A number of samples, or a duration such as 15min, 1h, 1d, 1w or 1mo. [1]",
)
@monitor_options
@click.option(
    "--horizon",
    metavar="PERIODS",
    type=click.IntRange(1, 10**9),
    help="How far ahead of its newest labels a choice is served. Default: as measured.",
)
@click.option(
    "--grace",
    metavar="DURATION",
    help="How long a period that is over waits for more samples. Default: a tenth of the period, "
    "from 2s to 5min.",
)
@click.option(
    "--max-pending",
    metavar="N",
    type=click.IntRange(1, 2**60),
    help="The most predictions that wait for a label, in each monitor. "
    f"[{ServiceConfig.max_pending}]",
)
@click.option("--max-age", metavar="DURATION", help="How long a prediction waits, such as 30d.")
@click.option(
    "--remove",
    metavar="MODEL",
    multiple=True,
    help="Forget a model in every monitor, once. May be repeated.",
)
@click.option(
    "--webhook",
    metavar="URL",
    envvar="STREAM_ASSESS_WEBHOOK",
    show_envvar=True,
    help="Post each event here, as JSON.",
)
@address_options
def _command(
    store: Path,
    remove: tuple[str, ...],
    webhook: str | None,
    listen: dict[str, Any],
    **options: Any,
) -> None:
    """Take predictions, labels and losses from many workers, and serve the dashboard.

    STORE is a SQLite file, which is made if it is missing. It remembers the options that it was
    begun with, apart from those of the server and the webhook.

    \b
    Example:
      stream-assess serve models.db --loss log --period 1h
    """
    address = permitted(**listen)
    from .._service.routes import service_routes  # only now is Starlette known to be there

    with messages.plain_messages(), stop_signals() as stopping, contextlib.ExitStack() as stack:
        if webhook is not None:
            web_address("webhook", webhook)
        given = _given(options)
        check_destinations([store], [])
        service = stack.enter_context(opened_service(store, given, posting=webhook is not None))
        for model in remove:
            _remove(service, model)
        warm_up()
        gc.freeze()  # or each full collection would go through all of numba
        if webhook is not None:
            stack.enter_context(posting_events(service.store, service.submit, webhook))
        routes = service_routes(service, listen["token"])
        stack.enter_context(listening(service.monitors, address, listen["token"], routes))
        while not stopping():
            service.submit(service.do_chores).result()
            time.sleep(_TICK)


def _remove(service: Service, model: str) -> None:
    names = [name for name, monitor in service.monitors.items() if model in monitor.models]
    if not names:
        messages.note(f"no monitor has a model {model!r} to remove")
    try:
        service.remove_from(names, model)
    except RefusalError as error:
        remedy = "for one monitor, use DELETE /api/model"
        raise ValueError(f"{error}, so it was removed from none; {remedy}") from None


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """Those that were typed, with text read where `ServiceConfig.parse` does not read it."""
    spellings: dict[str, Any] = {
        "loss": lambda text: text.strip().lower(),
        "metric": lambda texts: [named_metric(n).name for t in texts for n in metric_names(t)],
        "classes": lambda text: [name.strip() for name in text.split(",")],
        "max_age": lambda text: _seconds("--max-age", text),
        "grace": lambda text: 0.0 if text.strip() in ("0", "0s") else _seconds("--grace", text),
        "memory_budget": lambda mebibytes: mebibytes << 20,
    }
    source = click.get_current_context().get_parameter_source
    return {
        name: spellings[name](value) if name in spellings else value
        for name, value in options.items()
        if source(name) is not ParameterSource.DEFAULT
    }


def _seconds(flag: str, text: str) -> float:
    with contextlib.suppress(ValueError):
        return as_age(float(text), flag) / SECOND
    return as_age(text, flag) / SECOND
