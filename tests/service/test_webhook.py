import contextlib
import email.utils
import json
import os
import threading
import time

import pytest

from stream_assess._service import store
from stream_assess._service.webhook import posting_events
from tests.dashboard.support import eventually
from tests.service.support import as_process, in_process, mock_site


@contextlib.contextmanager
def receiver(answer, path="/hook"):
    """Gives its address, and the bodies that it has been sent."""
    bodies = []

    def respond(request, body):
        bodies.append(json.loads(body))
        status = answer(bodies[-1])
        return status if isinstance(status, tuple) else (status, {})

    with mock_site(respond) as url:
        yield f"{url}{path}?key=secret", bodies


@contextlib.contextmanager
def posting_to(url, folder):
    with (
        in_process(folder / "db", posting=True) as running,
        posting_events(running.service.store, running.service.submit, url),
    ):
        yield running


def overtaking(winner, loser):
    before = [{"losses": {loser: i % 2, winner: 2 + i % 3}} for i in range(10)]
    return before + [{"losses": {loser: 5 + i % 3, winner: i % 2}} for i in range(200)]


def test_an_event_is_posted_under_one_id_through_a_stall_a_kill_and_an_error(tmp_path):
    released, statuses = threading.Event(), iter([500, 500])

    def answer(_):
        released.wait()
        return next(statuses, 204)

    with receiver(answer) as (url, bodies):
        with as_process(tmp_path / "db", "--webhook", url) as running:
            running.post("losses", overtaking("b", "a"))
            eventually(lambda: bodies)
            running.post("losses", overtaking("a", "b"))  # while the receiver hangs
        released.set()
        with as_process(tmp_path / "db", "--webhook", url) as running:
            eventually(lambda: len(bodies) == 4)
            events = running.get("history")["events"]
            running.process.terminate()
            assert "secret" not in running.process.stderr.read()
    assert bodies[0] == bodies[1] == bodies[2]
    assert bodies[3]["id"] != bodies[0]["id"]
    assert [{key: body[key] for key in events[0]} for body in bodies[2:]] == events
    assert bodies[0]["text"].startswith("b replaced a, better by")


def test_names_stay_text_and_a_rejected_event_holds_up_no_other(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("stream_assess._service.webhook._IDLE", 0.01)
    name = "<!channel> @all [x](y) v@2"
    with (
        receiver(lambda body: 400 if body["model"] == name else 200) as (url, bodies),
        posting_to(url, tmp_path) as running,
    ):
        running.post("losses", overtaking(name, "a") + overtaking("a", name), monitor="R&D")
        eventually(lambda: len(bodies) == 6)
    assert [body["model"] for body in bodies] == [name] * 5 + ["a"]
    assert bodies[0]["text"].startswith("R&amp;D: &lt;!channel&gt; @\u200ball [x]\u200b(y) v@2 ")
    assert "will not take" in caplog.text


def first_body(folder, path, name):
    with receiver(lambda _: 200, path) as (url, bodies), posting_to(url, folder) as running:
        running.post("losses", overtaking(name, "a"), monitor="R&D")
        return eventually(lambda: bodies)[0]


def test_discord_gets_content_that_mentions_nobody(tmp_path):
    body = first_body(tmp_path, "/api/webhooks/123/key", "**b** @everyone")
    assert body.pop("content").startswith("R&D: \\*\\*b\\*\\* @\u200beveryone replaced a")
    assert body == {"allowed_mentions": {"parse": []}}


def test_google_chat_gets_text_alone(tmp_path):
    body = first_body(tmp_path, "/v1/spaces/AAAA/messages", "<users/all>")
    assert list(body) == ["text"]
    assert body["text"].startswith("R&D: <\u200busers/all> replaced a")


def test_teams_gets_an_adaptive_card(tmp_path):
    body = first_body(tmp_path, "/workflows/0f/triggers/manual/paths/invoke", "b")
    [attachment] = body["attachments"]
    assert (body["type"], body["model"]) == ("message", "b")
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    assert attachment["content"]["type"] == "AdaptiveCard"
    assert attachment["content"]["body"][0]["text"].startswith("R&D: b replaced a")


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_obeyed(tmp_path, as_date):
    moments = []

    def answer(_):
        moments.append(time.time())
        wait = email.utils.formatdate(moments[0] + 2, usegmt=True) if as_date else "1"
        return 200 if moments[1:] else (429, {"Retry-After": wait})

    with receiver(answer) as (url, bodies), posting_to(url, tmp_path) as running:
        running.post("losses", overtaking("b", "a"))
        eventually(lambda: moments[1:])
    assert (moments[1] - moments[0] >= 1, bodies[0]) == (True, bodies[1])


@pytest.mark.parametrize(("status", "followed"), [(302, ""), (308, "ba")])
def test_a_redirect_holds_up_no_event(tmp_path, caplog, status, followed):
    with (
        receiver(lambda _: 200) as (elsewhere, moved),
        receiver(lambda _: (status, {"Location": elsewhere})) as (url, bodies),
        posting_to(url, tmp_path) as running,
    ):
        running.post("losses", overtaking("b", "a") + overtaking("a", "b"))
        eventually(lambda: len(bodies) == 2 and len(moved) == len(followed))
    assert [body["model"] for body in bodies + moved] == list("ba" + followed)
    assert ("answered 302" in caplog.text) == (status == 302)


def test_proxies_are_used_passed_by_or_refused_at_the_start(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with receiver(lambda _: 200) as (url, direct), receiver(lambda _: 200) as (proxy, relayed):
        place = proxy.split("/")[2]
        for bodies, winner, loser, settings in [
            (relayed, "b", "a", {"NO_PROXY": "[::1],::1", "ALL_PROXY": place}),
            (direct, "a", "b", {"NO_PROXY": "[::1],127.0.0.1", "ALL_PROXY": f"socks4://{place}"}),
        ]:
            for name, value in settings.items():
                monkeypatch.setenv(name, value)
            with posting_to(url, tmp_path) as running:
                running.post("losses", overtaking(winner, loser))
                eventually(bodies.copy)
        monkeypatch.delenv("NO_PROXY")
        with pytest.raises(ValueError, match="the proxy set for it"), posting_to(url, tmp_path):
            pass


def test_the_outbox_is_bounded(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(store, "MOST_UNSENT", 2)
    with in_process(tmp_path / "db", posting=True) as running:
        for winner, loser in ("ba", "ab", "ba"):
            running.post("losses", overtaking(winner, loser))
        kept = running.service.store.database.execute("SELECT body FROM outbox").fetchall()
    assert [json.loads(body)["model"] for (body,) in kept] == ["a", "b"]
    assert "the oldest was dropped" in caplog.text


def test_a_removed_champion_is_not_said_to_have_gone_silent(tmp_path):
    with in_process(tmp_path / "db", posting=True) as running:
        running.post("losses", [{"losses": {"a": 1, "b": 2}}] * 10)
        running.delete("model", model="a")
        [(body,)] = running.service.store.database.execute("SELECT body FROM outbox")
    assert json.loads(body)["text"] == "b replaced a, which was silent, failing or removed"
