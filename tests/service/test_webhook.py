import contextlib
import http.server
import json
import threading

from stream_assess._service import store
from stream_assess._service.webhook import posting_events
from tests.dashboard.support import eventually
from tests.service.support import as_process, in_process


@contextlib.contextmanager
def receiver(answer):
    """Gives its address, and the bodies that it has been sent."""
    bodies = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            with contextlib.suppress(ConnectionError):
                self.send_response(answer(bodies[-1]))
                self.send_header("Content-Length", "0")
                self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hook?key=secret", bodies
        server.shutdown()


def overtaking(winner, loser):
    return [{"losses": {loser: 5 + i % 3, winner: i % 2}} for i in range(200)]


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
        in_process(tmp_path / "db", posting=True) as running,
        posting_events(running.service.store, running.service.submit, url),
    ):
        running.post("losses", overtaking(name, "a") + overtaking("a", name), monitor="R&D")
        eventually(lambda: len(bodies) == 6)
    assert [body["model"] for body in bodies] == [name] * 5 + ["a"]
    assert bodies[0]["text"].startswith("R&amp;D: &lt;!channel&gt; @\u200ball [x]\u200b(y) v@2 ")
    assert "will not take" in caplog.text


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
        running.post("losses", [{"losses": {"a": 1, "b": 2}}])
        running.service.submit(running.service.remove, "a").result()
        [(body,)] = running.service.store.database.execute("SELECT body FROM outbox")
    assert json.loads(body)["text"] == "b replaced a, which was silent, failing or removed"
