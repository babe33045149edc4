"""Posting events, in order, from the store's outbox."""

import contextlib
import email.utils
import html
import json
import re
import threading
import time
import urllib.request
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

_IDLE, _LONGEST_PAUSE, _LONGEST_ASKED, _TIMEOUT = 0.25, 30.0, 3600.0, 10.0  # seconds
_MOST_REDIRECTS = 5
_REJECTIONS, _MOST_REJECTED = (400, 413, 422), 5  # answers that blame the event itself
# Where a mention or a link would begin, in the markup of chat tools.
_ACTIVE = re.compile(r"(?<=(?<![^\W_])@)|(?<=\])(?=\()")
_DISCORD = re.compile(r"^/api(/v\d+)?/webhooks/\d+/[^/]+/?$")
_GOOGLE_CHAT = re.compile(r"^/v1/spaces/[^/]+/messages$")
_TEAMS = re.compile(r"/workflows/[^/]+/triggers/manual/paths/invoke/?$")


def event_body(monitor: str, event: Event) -> str:
    place = [] if monitor == LONE_NAME else [monitor]
    place += [] if event.segment is None else texts_of([event.segment])
    text = event_sentence(event)
    if place:
        text = f"{', '.join(map(printable, place))}: {text}"
    text = _ACTIVE.sub("\u200b", html.escape(text, quote=False))
    fields = {"id": str(uuid.uuid4()), "text": text, "monitor": monitor}
    return json.dumps(fields | event.to_dict())


def _body_for(path: str, body: str) -> dict[str, Any]:
    """Chat tools that do not take Slack's `text` are known by the paths of their webhooks."""
    event: dict[str, Any] = json.loads(body)
    text = html.unescape(event["text"]).replace("<", "<\u200b")
    if _DISCORD.search(path):
        content = re.sub(r"[*_~`|\\]", r"\\\g<0>", text)[:2000]
        return {"content": content, "allowed_mentions": {"parse": []}}
    if _GOOGLE_CHAT.search(path):  # which refuses any field that it does not know
        return {"text": text}
    if _TEAMS.search(path):  # other workflows have such paths too, and may read the event's fields
        block = {"type": "TextBlock", "text": text, "wrap": True}
        card = {"type": "AdaptiveCard", "version": "1.2", "body": [block]}
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
        return event | {"type": "message", "attachments": [attachment | {"contentUrl": None}]}
    return event


@contextlib.contextmanager
def posting_events(store: Store, submit: Callable[..., Any], url: str) -> Iterator[None]:
    """`submit` has a call made on the one thread that may use the store."""
    stopped = threading.Event()
    thread = threading.Thread(
        target=_post_all,
        args=(store, submit, _client_for(url), url, stopped),
        name="stream_assess webhook",
        daemon=True,
    )
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join(1.0)  # a post that is cut short is sent again, under the same id


def _client_for(url: str) -> httpx.Client:
    """With only the proxy that this address needs, since httpx fails on settings for others."""
    try:
        address, proxies = httpx.URL(url), urllib.request.getproxies()
        direct = any(map(urllib.request.proxy_bypass, (address.host, address.netloc.decode())))
        proxy = None if direct else proxies.get(address.scheme, proxies.get("all"))
        proxy = f"http://{proxy}" if proxy and "://" not in proxy else proxy
        tls = httpx.create_ssl_context()
        return httpx.Client(proxy=proxy, verify=tls, trust_env=False, timeout=_TIMEOUT)
    except (ImportError, ValueError, httpx.InvalidURL) as error:
        raise ValueError(f"cannot use the webhook, or the proxy set for it: {error}") from None


def _post_all(
    store: Store, submit: Callable[..., Any], http: httpx.Client, url: str, stopped: threading.Event
) -> None:
    """Messages leave the address out, since it often holds a secret."""
    notices, pause, asked, rejected = Notices(), 0.0, 0.0, 0
    with http:
        while not stopped.wait(max(pause, asked)):
            try:
                asked = 0.0
                if not (unsent := submit(store.oldest_unsent).result()):
                    pause = _IDLE
                    continue
                reply = _post(http, url, unsent[1])
                status, asked = reply.status_code, _retry_after(reply)
                # Some receivers redirect once they have taken a post, so it is not sent again.
                rejected = _MOST_REJECTED if reply.is_redirect else rejected
                rejected += status in _REJECTIONS
                if not reply.is_success and rejected < _MOST_REJECTED:
                    raise httpx.HTTPError(f"it answered {status}")
                if not reply.is_success:
                    message = "the webhook answered %d, and will not take %s"
                    notices.note(status, message, status, unsent[1])
                if not stopped.is_set():
                    submit(store.forget_unsent, unsent[0]).result()
                pause, rejected = 0.0, 0
            except Exception as error:  # whatever it was, the event is still there to retry
                notices.note(repr(error), "the webhook will be tried again: %r", error)
                pause = min(max(2 * pause, _IDLE), _LONGEST_PAUSE)


def _post(http: httpx.Client, url: str, body: str) -> httpx.Response:
    """It follows only the redirects that keep a post's body, and reads no answer's."""
    content = json.dumps(_body_for(httpx.URL(url).path, body))
    headers = {"Content-Type": "application/json"}
    request = http.build_request("POST", url, content=content, headers=headers)
    for _ in range(_MOST_REDIRECTS):
        (reply := http.send(request, stream=True)).close()
        if reply.status_code not in (307, 308) or not reply.next_request:
            break
        request = reply.next_request
    return reply


def _retry_after(reply: httpx.Response) -> float:
    """The seconds that a receiver asks to be left alone, which it may give as a date."""
    text, seconds = reply.headers.get("retry-after", ""), 0.0
    if re.fullmatch(r"\d+(\.\d+)?", text):
        seconds = float(text)
    elif date := email.utils.parsedate_tz(text):
        seconds = email.utils.mktime_tz(date) - time.time()
    return min(seconds, _LONGEST_ASKED)
