"""Posting events, in order, from the store's outbox."""

import contextlib
import html
import json
import re
import sqlite3
import threading
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import httpx

from .._monitors.served import LONE_NAME
from .._values.checks import Notices
from .._values.names import printable, texts_of
from .._values.results import Event
from .._views.accounts import event_sentence
from .store import Store

_IDLE, _LONGEST_PAUSE, _TIMEOUT = 0.25, 30.0, 10.0  # seconds
_REJECTIONS, _MOST_REJECTED = (400, 413, 422), 5  # answers that blame the event itself
# Where a mention or a link would begin, in the markup of chat tools.
_ACTIVE = re.compile(r"(?<=(?<![^\W_])@)|(?<=\])(?=\()")


def event_body(monitor: str, event: Event) -> str:
    place = [] if monitor == LONE_NAME else [monitor]
    place += [] if event.segment is None else texts_of([event.segment])
    text = event_sentence(event)
    if place:
        text = f"{', '.join(map(printable, place))}: {text}"
    text = _ACTIVE.sub("\u200b", html.escape(text, quote=False))
    fields = {"id": str(uuid.uuid4()), "text": text, "monitor": monitor}
    return json.dumps(fields | event.to_dict())


@contextlib.contextmanager
def posting_events(store: Store, submit: Callable[..., Any], url: str) -> Iterator[None]:
    """`submit` has a call made on the one thread that may use the store."""
    stopped = threading.Event()
    thread = threading.Thread(
        target=_post_all,
        args=(store, submit, url, stopped),
        name="stream_assess webhook",
        daemon=True,
    )
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join(1.0)  # a post that is cut short is sent again, under the same id


def _post_all(store: Store, submit: Callable[..., Any], url: str, stopped: threading.Event) -> None:
    """Messages leave the address out, since it often holds a secret."""
    notices, pause, rejected = Notices(), 0.0, 0
    headers = {"Content-Type": "application/json"}
    with httpx.Client(headers=headers, timeout=_TIMEOUT) as http:
        while not stopped.wait(pause):
            try:
                if not (unsent := submit(store.oldest_unsent).result()):
                    pause = _IDLE
                    continue
                with http.stream("POST", url, content=unsent[1]) as reply:  # its body is not read
                    status, taken = reply.status_code, reply.is_success
                rejected += status in _REJECTIONS
                if not taken and rejected < _MOST_REJECTED:
                    raise httpx.HTTPError(f"it answered {status}")
                if not taken:
                    notices.note("rejected", "the webhook will not take %s", unsent[1])
                if not stopped.is_set():
                    submit(store.forget_unsent, unsent[0]).result()
                pause, rejected = 0.0, 0
            except (httpx.HTTPError, sqlite3.Error) as error:
                notices.note("failed", "the webhook will be tried again: %r", error)
                pause = min(max(2 * pause, _IDLE), _LONGEST_PAUSE)
