import base64
import datetime as dt
import decimal
import os
import socket
import sqlite3
import subprocess
import sys
import threading
import time
import uuid

import numpy as np
import pandas as pd
import pytest

from stream_assess.client import Client
from tests.dashboard.support import PATIENCE, eventually, free_port
from tests.service.support import in_process, mock_site


@pytest.fixture
def running(tmp_path):
    with in_process(tmp_path / "db", rule="fixed:100000", loss="absolute") as started:
        yield started


def values(running, monitor="default"):
    return {
        name: each["value"] for name, each in running.get("snapshot", monitor)["models"].items()
    }


def test_values_as_programs_hold_them(running):
    buffer, when = np.array([2.0]), pd.Timestamp("2025-03-01 09:00", tz="Europe/Paris")
    ids = [uuid.uuid4(), np.int64(7), ("shop", 3), "é"]
    times = [when, np.datetime64("2025-03-01T07:00:00.123456789"), dt.date(2025, 3, 1), 1.7e9]
    with Client(f"{running.url}/", monitor="a/b c") as client:
        assert client.best is None
        for sample_id, t in zip(ids, times, strict=True):
            predictions = {"a": np.float32(3), 1: buffer, "c": pd.NA}
            client.record(sample_id, predictions, t=t, w=np.int8(2), segment=("eu", np.int64(1)))
        buffer[0] = 99
        for sample_id, y in zip(
            ids, [1, np.float64(1), decimal.Decimal(1), np.ones(1)], strict=True
        ):
            client.label(sample_id, y)
        client.update(pd.Series({"c": 5}), t=1.7e9)
        assert client.flush()
        assert (client.best, client.champion, client.queued, client.dropped) == ("1", "1", 0, 0)
    assert values(running, "a/b c") == {"a": 2, "1": 1, "c": 5}
    segment = running.get("snapshot", "a/b c", segment="eu, 1")
    assert (segment["samples"], segment["last_time"]) == (4, "2025-03-01T08:00:00+00:00")


def test_a_series_of_one_is_a_batch_of_one_and_its_index_is_no_class(tmp_path):
    frame = pd.DataFrame({"a": [0.9], "y": [1]})
    with in_process(tmp_path / "db", loss="log") as running, Client(running.url) as client:
        for i, predictions in enumerate([{"a": frame["a"]}, frame[["a"]], frame[["a"]].iloc[0]]):
            client.record(i, predictions)
            client.label(i, frame["y"] if i else 1)
        assert client.flush()
        assert (running.get("ledger")["scored"], client.dropped) == (3, 0)
        assert values(running) == pytest.approx({"a": -np.log(0.9)})


def test_a_label_whose_answer_is_lost_undoes_no_correction(running, monkeypatch):
    relayed = []

    def lose_the_answer(request, body):
        if body:
            relayed.append(running.http.post(request.path, content=body).json())
        return 502, {}

    running.post("predictions", [{"id": 1, "predictions": {"a": 0}}])
    with mock_site(lose_the_answer) as url, Client(running.url) as later:
        earlier = Client(url)
        earlier.label(1, 2500)
        eventually(lambda: relayed)
        moment = time.time_ns()
        monkeypatch.setattr(time, "time_ns", lambda: moment)  # as a coarse clock stands still
        later.label(1, 250)
        later.label(1, 25)
        later.label(1, 7, version=np.int64(3))
        assert later.flush()
        sent = len(relayed)
        eventually(lambda: relayed[sent + 1 :])
        earlier.close(0)
    assert (values(running), later.dropped) == ({"a": pytest.approx(25)}, 0)


def test_full_batches_pass_where_sqlite_allows_999_variables(running):
    running.service.store.database.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
    with Client(running.url) as client:
        for i in range(3000):
            client.record(i, {"a": 1.0})
            client.label(i, 0)
            client.update({"a": 1.0})
    assert (running.get("snapshot")["samples"], client.dropped) == (6000, 0)


def test_a_reader_follows_the_service(running):
    with Client(running.url) as client:
        for best, losses in [("a", {"a": 0, "b": 1}), ("b", {"a": 9, "b": 1})]:
            running.post("losses", [{"losses": losses}])
            eventually(lambda best=best: client.best == best)


def test_a_bad_row_costs_no_other(running, caplog):
    with Client(running.url) as client:
        for i in range(3000):
            client.record(i, {"a": "high" if i % 500 == 3 else 1.0}, w=-1 if i == 9 else 1)
        client.record("large", {"a": [0.5] * 2 * 10**6})
        with pytest.raises(TypeError, match="must be a mapping"):
            client.record("x", [1, 2])
        with pytest.raises(TypeError, match="numbers or text"):
            client.label("x", object())
    assert (running.get("ledger")["pending"], client.dropped) == (2993, 8)
    assert "id 9, w: a weight must lie" in caplog.text
    assert "too large" in caplog.text


def test_rows_wait_while_the_service_is_down_or_refuses_the_token(tmp_path, caplog):
    port = free_port()
    with Client(f"http://127.0.0.1:{port}", token="right", max_queued=50) as client:
        for _ in range(60):
            client.update({"a": 1.0})
        assert (client.flush(0.2), client.best, client.queued, client.dropped) == (
            False,
            None,
            50,
            10,
        )
        with in_process(tmp_path / "db", port=port, token="other"):
            assert not client.flush(0.5)
        with in_process(tmp_path / "db", port=port, token="right") as running:
            assert client.flush(PATIENCE)
            assert running.get("snapshot")["samples"] == 50
    assert "max_queued" in caplog.text
    assert "tried again" in caplog.text


def test_a_service_that_never_answers_holds_up_no_call_and_no_close(caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = Client(f"http://127.0.0.1:{silent.getsockname()[1]}")
        client.update({"a": 1.0})
        with silent.accept()[0]:
            client.label(1, 1)
            assert (client.champion, client.queued) == (None, 2)
            client.close(0.1)
            assert (client.queued, client.dropped) == (0, 2)
    client.label(2, 1)
    assert (client.flush(), client.dropped) == (False, 3)
    assert "when the client closed" in caplog.text


def test_threads_share_a_client(running):
    def work():
        for _ in range(2000):
            client.update({"a": 1.0})

    with Client(running.url) as client:
        threads = [threading.Thread(target=work) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert (running.get("snapshot")["samples"], client.dropped) == (8000, 0)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_children_of_a_fork_and_a_program_that_never_closes_send_each_row_once(running):
    program = f"""
import multiprocessing
from stream_assess.client import Client
client = Client({running.url!r})
def work():
    for _ in range(500):
        client.update({{"a": 1.0}})
children = []
for _ in range(3):
    work()
    children.append(multiprocessing.get_context("fork").Process(target=work))
    children[-1].start()
for child in children:
    child.join()
work()
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=PATIENCE)
    assert running.get("snapshot")["samples"] == 3500


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_children_of_a_fork_that_skips_pythons_hooks_send_each_row_once(running):
    program = f"""
import ctypes, os
from stream_assess.client import Client
client = Client({running.url!r})
for _ in range(4):
    if ctypes.PyDLL(None).fork() == 0:
        for _ in range(500):
            client.update({{"a": 1.0}})
        break
    os.wait()
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=PATIENCE)
    assert running.get("snapshot")["samples"] == 2000


@pytest.mark.parametrize("writes", [False, True])
def test_a_wrong_path_is_logged(running, caplog, writes):
    with Client(f"{running.url}/api", monitor="churn") as client:
        if writes:
            client.update({"a": 1.0})
        assert (client.flush(0.3), client.queued) == (False, writes)
        eventually(lambda: "check its port and path" in caplog.text)
        client.close(0)
    assert "monitor 'churn'" in caplog.text


def test_credentials_are_sent_and_each_new_cause_is_logged_without_them(caplog):
    requests, statuses = [], iter([502, 200])

    def respond(request, _):
        requests.append(request)
        return next(statuses, 308), {"Location": f"https://127.0.0.1/models{request.path}"}

    with mock_site(respond) as url:
        client = Client(url.replace("//", "//ann:p%40ss@"), token="secret")
        client.update({"a": 1.0})
        eventually(lambda: "such as 'https://127.0.0.1/models'" in caplog.text)
        assert (client.queued, client.dropped) == (1, 0)
        client.close(0)
    assert requests[0].headers["Authorization"] == f"Basic {base64.b64encode(b'ann:p@ss').decode()}"
    assert requests[0].path == "/api/losses?monitor=default&token=secret"
    assert "answered 502" in caplog.text
    assert "answered 200: there is no" in caplog.text
    assert not any(secret in caplog.text for secret in ("secret", "p%40ss", "p@ss"))


@pytest.mark.parametrize(
    ("url", "options", "message"),
    [
        ("localhost:8765", {}, "begins with http"),
        ("http://localhost:port", {}, "begins with http"),
        ("http://localhost/?token=x", {}, "token="),
        ("http://localhost", {"token": "two words"}, "printable"),
        ("http://localhost", {"max_queued": 0}, "at least 1"),
    ],
)
def test_mistakes(url, options, message):
    with pytest.raises(ValueError, match=message):
        Client(url, **options)


def test_an_outage_longer_than_max_age_expires_nothing_that_was_labelled_in_time(tmp_path):
    with Client(f"http://127.0.0.1:{(port := free_port())}") as client:
        for i in range(5000):
            client.record(i, {"a": 1.0}, t=1.7e9 + i)
            if i >= 30:
                client.label(i - 30, 0)
        assert not client.flush(0.3)
        with in_process(tmp_path / "db", port=port, max_age=60.0, period=100) as running:
            assert client.flush()
            counts = running.get("ledger")
    assert (counts["scored"], counts["pending"], counts["expired"]) == (4970, 30, 0)


def test_thousands_of_models(tmp_path):
    predictions = {f"model {number}": float(number) for number in range(2000)}
    with in_process(tmp_path / "db", period=20) as running, Client(running.url) as client:
        for sample in range(60):
            client.record(sample, predictions)
            client.label(sample, 1234.0)
        assert client.flush(PATIENCE)
        assert (client.best, client.dropped) == ("model 1234", 0)
        assert running.get("ledger")["scored"] == 60
        labels = [{"id": sample, "y": 1} for sample in range(501)]
        assert "2,000 models the limit is 500" in running.post("labels", labels, 413)["error"]


def test_too_many_models_for_all_pairs_are_refused_with_the_cause(running, caplog):
    with Client(running.url) as client:
        client.update({f"model {number}": 1.0 for number in range(2000)})
        client.update({"model 0": 1.0})
        assert client.flush()
        assert client.dropped == 1
    assert "use the default rule" in caplog.text
    assert values(running) == {"model 0": 1}
