"""The routes, against a ledger in memory and against sums worked out by hand."""

import json
import math
import random
import time

import numpy as np
import pytest

import stream_assess as sa
from stream_assess._service import sqlite_store
from tests.released.recorded import assert_says
from tests.service.support import START, in_parts, in_process, stream


@pytest.fixture
def path(tmp_path):
    return tmp_path / "models.db"


def give_to(ledger, row):
    for model in row["predictions"].keys() - ledger.monitor.models:
        ledger.monitor.add(model)
    segment = tuple(row["segment"]) if isinstance(row["segment"], list) else row["segment"]
    ledger.record(row["id"], row["predictions"], t=row["t"], w=row["w"], segment=segment)


@pytest.mark.parametrize("crash", [False, True])
@pytest.mark.parametrize(
    "config",
    [
        {"period": 10, "loss": "brier"},
        {"period": "5min", "loss": "log", "tolerance": 0.7},
        {"period": 25, "metric": ["f1", "roc_auc"]},
    ],
)
def test_it_says_what_a_ledger_says_across_restarts(path, config, crash):
    options = {"period": config["period"], "horizon": 2, "tolerance": config.get("tolerance")}
    options["incumbent"] = False
    if "metric" in config:
        ledger = sa.Ledger(sa.MetricMonitor(["a", "b"], "f1", also=["roc_auc"], **options))
    else:
        ledger = sa.Ledger(sa.Monitor(["a", "b"], **options), loss=config["loss"])
    predictions, labels = (in_parts(rows, 100) for rows in stream(1500))
    for turns in in_parts(range(1, 15), 5):
        with in_process(path, crash=crash, horizon=2, **config) as running:
            for turn in turns:
                for route, rows in (
                    ("predictions", predictions[turn]),
                    ("labels", labels[turn - 1]),
                ):
                    running.post(route, rows)
                for row in predictions[turn]:
                    give_to(ledger, row)
                for row in labels[turn - 1]:
                    ledger.label(row["id"], row["y"])
    with in_process(path) as running:  # which remembers its options
        monitor = ledger.monitor
        assert_says(running.get("snapshot"), monitor.snapshot().to_dict())
        expected = monitor.segments["us", 1].snapshot().to_dict()
        assert_says(running.get("snapshot", segment="us, 1"), expected)
        events = [event.to_dict() for event in monitor.events if event.segment is None]
        assert events
        assert_says(running.get("history")["events"], events)
        counts = {"pending": 100, "early": 100, "scored": 1300, "best": monitor.best}
        assert running.get("ledger").items() >= counts.items()


@pytest.mark.parametrize("seed", range(3))
def test_rows_in_any_order_and_sent_again_count_once(path, seed):
    rng, (predictions, labels) = random.Random(seed), stream(300, seed)
    requests = [
        (route, [*part, *rng.sample(part, 2)])
        for route, rows in (("predictions", predictions), ("labels", labels))
        for part in in_parts(rng.sample(rows, len(rows)), 20)
    ] * 2
    rng.shuffle(requests)
    taken = 0
    for some in in_parts(requests, 25):
        with in_process(path, crash=rng.random() < 0.7, rule="fixed:1000") as running:
            taken += sum(running.post(*request)["taken"] for request in some)
            found, counts = running.service.monitors, running.get("ledger")
    assert (taken, counts["scored"], counts["pending"], counts["early"]) == (600, 300, 0, 0)
    assert counts["repeated"] == 60 * 22 - 600
    for model in "abc":
        pairs = zip(predictions, labels, strict=True)
        scored = [(p, row["y"]) for p, row in pairs if model in p["predictions"]]
        errors = [(p["predictions"][model] - y) ** 2 for p, y in scored]
        mean = np.average(errors, weights=[p["w"] for p, _ in scored])
        assert found["default"].estimate(model).value == pytest.approx(mean)


@pytest.mark.parametrize("metric", [[], ["wape", "rmse"]])
def test_two_deployments_and_corrected_labels_in_any_order(path, metric):
    rng = np.random.default_rng(0)
    y = rng.uniform(500, 1500, 400)
    p = {name: y + rng.normal(bias, 1, 400) for name, bias in (("a", 0), ("b", 3))}
    rest = [{"id": i, "t": START + i, "segment": i % 2} for i in range(400)]
    tables = [
        *([row | {"predictions": {name: p[name][row["id"]]}} for row in rest] for name in p),
        [{"id": i, "y": 1e9 * y[i], "version": 1} for i in range(400)],
        [{"id": i, "y": y[i], "version": 2} for i in range(400)],
    ]
    requests = [
        part for rows in tables for part in in_parts(rng.permutation(rows).tolist(), 50)
    ] * 2
    for some in in_parts(rng.permutation(len(requests)), 16):
        with in_process(path, crash=True, period="1min", rule="fixed:9", metric=metric) as running:
            for rows in (requests[each] for each in some):
                running.post("labels" if "y" in rows[0] else "predictions", rows)
    with in_process(path) as running:
        counts, monitor = running.get("ledger"), running.service.monitors["default"]
    monitor.close_period()
    assert counts.items() >= {"scored": 400, "pending": 0, "early": 0}.items()
    assert counts["corrected"] > 100
    for found, rows in ((monitor, slice(None)), (monitor.segments[1], slice(1, None, 2))):
        for name, errors in ((name, (p[name] - y)[rows]) for name in p):
            right = abs(errors).sum() / y[rows].sum() if metric else (errors**2).mean()
            assert found.estimate(name).value == pytest.approx(right)


def test_labels_with_other_ids_are_warned_of_across_a_restart(path):
    with in_process(path) as running:
        running.post("labels", [{"id": f"order-{i}", "y": 1} for i in range(50)])
        running.post("predictions", [{"id": i, "predictions": {"a": 1}} for i in range(50)])
    with in_process(path) as running:
        assert "50 labels matched no" in running.get("snapshot")["warnings"]["unmatched"]


def test_losses_named_monitors_and_metrics(path):
    with in_process(path, rule="fixed:9") as running:
        assert running.http.get("/").status_code == 200
        assert running.post("labels", []) == {"taken": 0, "ignored": 0}
        assert running.http.get("/api/ledger").json() == {}
        rows = [{"id": 7, "losses": {"a": 1}}, {"losses": {"a": 2, "b": None}}]
        assert running.post("losses", rows, monitor="x&y") == {"taken": 2, "ignored": 0}
        assert running.post("losses", rows, monitor="x&y") == {"taken": 1, "ignored": 1}
        running.post("predictions", [{"id": "7", "predictions": {"b": 1}}], monitor="x&y")
        running.post("labels", [{"id": 7.0, "y": 4, "w": 2, "segment": "eu"}], monitor="x&y")
        running.post("losses", [{"id": 7, "losses": {"z": 0}}])
        models = running.get("snapshot", "x&y")["models"]
        assert [models[name]["value"] for name in "ab"] == pytest.approx([5 / 3, 9])
        assert running.get("snapshot", "x&y", segment="eu")["samples"] == 1
        assert list(running.http.get("/api/snapshot").json()) == ["x&y", "default"]
        assert 'estimate{model="b",monitor="x&y"} 9.0' in running.http.get("/metrics").text


def test_classes_and_probabilities_wait_on_disk_unchanged(path):
    by_class = {"a": {"cat": 0.25, "dog": 0.75}, "b": None}
    with in_process(path, loss="log", rule="fixed:9") as running:
        rows = [
            {"id": 1, "predictions": by_class},
            {"id": 2, "predictions": {"b": [0.2, 0.3, 0.5]}},
        ]
        running.post("predictions", rows)
    with in_process(path) as running:
        running.post("labels", [{"id": 1, "y": "cat"}, {"id": 2, "y": 2}])
        values = [each["value"] for each in running.get("snapshot")["models"].values()]
        assert values == pytest.approx([math.log(4), math.log(2)])


GOOD = {"id": "good", "predictions": {"a": 1, "new": 2}, "t": START}
MISTAKES = [
    ("predictions", {"predictions": {"a": 1}}, "id", "missing"),
    ("predictions", GOOD | {"id": 1.5}, "id", "text or a whole number"),
    ("predictions", GOOD | {"id": "x" * 201}, "id", "over 200 characters"),
    ("predictions", GOOD | {"id": "\ud800"}, "id", "surrogates"),
    ("predictions", {"id": 2}, "predictions", "missing"),
    ("predictions", GOOD | {"predictions": [1, 2]}, "predictions", "by model"),
    ("predictions", GOOD | {"predictions": {"a": "high"}}, "predictions", "'a' must be a number"),
    ("predictions", GOOD | {"predictions": {"a": [[[1]]]}}, "predictions", "plain numbers"),
    ("predictions", GOOD | {"predictions": {"a": [0] * 1001}}, "predictions", "1,000 classes"),
    ("predictions", GOOD | {"predictions": {"": 1}}, "predictions", "1 to 200 characters"),
    (
        "predictions",
        GOOD | {"predictions": dict.fromkeys(map(str, range(4999)))},
        "predictions",
        "5,000",
    ),
    ("predictions", GOOD | {"t": "yesterday"}, "t", "ISO 8601"),
    ("predictions", GOOD | {"t": START * 1000}, "t", "seconds since 1970"),
    ("predictions", GOOD | {"w": -1}, "w", "between 0"),
    ("predictions", GOOD | {"segment": 0.5}, "segment", "whole number"),
    ("predictions", GOOD | {"segmnet": "eu"}, "segmnet", "segment"),
    ("predictions", 3, None, "JSON object"),
    ("labels", {"id": "new", "y": None}, "y", "missing"),
    ("labels", {"id": "new", "y": math.nan}, "y", "missing"),
    ("labels", {"id": "new", "y": "n/a"}, "y", "must be a number"),
    ("labels", {"id": "new", "y": 1, "version": 1.5}, "version", "whole number"),
    ("labels", {"id": "second", "y": 10**400}, "y", "finite"),
    ("losses", {"losses": {"a": {"x": 1}}}, "losses", "must be a number"),
    ("losses", {"losses": {"a": 1}, "t": START * 1000}, "t", "seconds since 1970"),
]


def test_a_bad_row_is_named_and_its_request_changes_nothing(path):
    losses = {"losses": {"new": 1}, "t": START}
    good = {"predictions": GOOD, "labels": {"id": "first", "y": 1}, "losses": losses}
    with in_process(path) as running:
        running.post(
            "predictions", [{"id": i, "predictions": {"a": 1}} for i in ("first", "second")]
        )
        before = running.get("ledger"), running.get("snapshot")
        for route, row, field, message in MISTAKES:
            for monitor in ("default", "other"):
                body = json.dumps([good[route], row, row])
                reply = running.http.post(f"/api/{route}?monitor={monitor}", content=body)
                assert reply.status_code == 422, (row, reply.text)
                refusal = reply.json()
                assert (refusal["row"], refusal["field"], refusal["bad_rows"][0]) == (1, field, 1)
                assert refusal["error"].startswith("row 1")
                assert message in refusal["error"]
        assert (running.get("ledger"), running.get("snapshot")) == before
        assert list(running.http.get("/api/ledger").json()) == ["default"]


def test_limits_of_a_request(path):
    def endless():
        yield from [b" " * 2**16] * 65

    bodies = [
        (b"[" * 10**6, 400, "nested"),
        (b"[{'id': 1}]", 400, "not JSON"),
        (b"\xff\xfe\xfd", 400, "not JSON"),
        (b'{"id": 1, "y": 1}', 400, "list of rows"),
        (b"[" + b"{}," * 10_000 + b"{}]", 413, "10,000"),
        (b" " * (4 * 2**20 + 1), 413, "4 MiB"),
        (endless(), 413, "4 MiB"),
    ]
    with in_process(path) as running:
        for body, status, message in bodies:
            reply = running.http.post("/api/labels", content=body)
            assert (reply.status_code, message in reply.json()["error"]) == (status, True)
        labels = [{"id": i, "y": 1} for i in range(10_000)]
        assert running.post("labels", labels)["taken"] == 10_000
        for number in range(99):
            running.post("labels", labels[:1], monitor=number)
        assert "100 monitors" in running.post("labels", labels[:1], 422, monitor="more")["error"]
        assert "name" in running.post("labels", labels[:1], 422, monitor="")["error"]


def test_an_early_label_that_does_not_fit_leaves_its_prediction_waiting(path, caplog):
    with in_process(path, loss="log") as running:
        running.post("labels", [{"id": 1, "y": 3}, {"id": 2, "y": 1}])
        running.post("predictions", [{"id": i, "predictions": {"a": 0.5}} for i in (1, 2)])
        assert running.get("ledger").items() >= {"refused": 1, "scored": 1, "pending": 1}.items()
        assert "the label of '1' does not fit" in caplog.text
        running.post("labels", [{"id": 1, "y": 0}])
        assert running.get("ledger")["scored"] == 2


@pytest.mark.parametrize("scoring", [{"loss": "zero-one"}, {"metric": ["accuracy"]}])
def test_classes_outlive_a_restart(path, scoring):
    with in_process(path, classes=["3", "1", "2"], rule="fixed:9", **scoring) as running:
        rows = [{"id": i, "predictions": {"a": [0.7, 0.2, 0.1]}} for i in range(2)]
        running.post("predictions", rows)
    with in_process(path) as running:
        error = running.post("labels", [{"id": 0, "y": 4}], 422)["error"]
        assert "not among --classes," in error
        running.post("labels", [{"id": 0, "y": 3}, {"id": 1, "y": 1}])
        assert running.get("snapshot")["models"]["a"]["value"] == 0.5


def test_a_refused_label_teaches_a_metric_nothing(path):
    with in_process(path, metric=["f1", "accuracy"], positive="yes") as running:
        running.post("predictions", [{"id": i, "predictions": {"a": 0.9}} for i in (1, 2)])
        running.post("labels", [{"id": 1, "y": "maybe"}, {"id": 2, "y": "no"}], 422)
        running.post("labels", [{"id": 1, "y": "yes"}, {"id": 2, "y": "no"}])
        assert "not losses" in running.post("losses", [{"losses": {"a": 1}}], 422)["error"]


def test_who_may_write(path):
    rows = [{"losses": {"a": 1}}]
    with in_process(path, token="secret") as running:
        for headers, status in [
            ({"Authorization": ""}, 401),
            ({"Authorization": "Bearer wrong"}, 401),
            ({"Origin": "https://example.org"}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
            ({"Origin": "http://["}, 403),
            ({"Content-Type": "text/plain"}, 415),
            ({"Host": "example.org"}, 400),
        ]:
            assert (
                running.http.post("/api/losses", json=rows, headers=headers).status_code == status
            )
        assert running.http.get("/api/ledger", headers={"Authorization": ""}).status_code == 401
        assert running.http.get("/api/ledger").json() == {}
        running.post("losses", rows)
        with sa.serve(running.service.monitors, port=0) as readers:
            assert running.http.post(f"{readers.url}/api/losses", json=rows).status_code == 404


def test_old_rows_expire_and_the_file_stops_growing(path, monkeypatch):
    monkeypatch.setattr(sqlite_store, "_FEWEST_REMEMBERED", 0)
    with in_process(path, max_pending=200, period=1000) as running:
        pages = []
        for turn in range(40):
            ids = [f"{turn:03}-{i}" for i in range(300)]
            running.post("predictions", [{"id": i, "predictions": {"a": 1.0}} for i in ids])
            running.post("labels", [{"id": i, "y": 1.0} for i in ids[:1] + ids[-150:]])
            running.post("labels", [{"id": f"stray {i}", "y": 1.0} for i in ids[:50]])
            running.post("losses", [{"id": i, "losses": {"a": 1.0}} for i in ids])
            running.service.submit(running.service._keep_checkpoint, _kept(running)).result()
            pages += running.service.store.database.execute("PRAGMA page_count").fetchone()
        counts = running.get("ledger")
    assert (counts["pending"], counts["early"], counts["scored"]) == (50, 200, 40 * 450)
    assert (counts["expired"], counts["unknown"]) == (40 * 150 - 50, 40 + 40 * 50 - 200)
    assert pages[-1] < 1.2 * pages[15]


def _kept(running):
    return running.service._ledgers["default"].stored


def test_ages_count_from_the_newest_time_even_if_the_limit_comes_later(path):
    def dated(hours):
        return [{"id": h, "predictions": {"a": 1}, "t": START + 3600 * h} for h in hours]

    with in_process(path) as running:
        running.post("predictions", dated([5, 0, 4, 1]))
    with in_process(path, max_age=3 * 3600.0) as running:
        running.post("predictions", dated([6]))
        running.post("labels", [{"id": i, "y": 1} for i in (0, 4, "stray")])
        wanted = {"expired": 2, "unknown": 1, "scored": 1, "pending": 2, "early": 1}
        assert running.get("ledger").items() >= wanted.items()
        running.post("predictions", dated([10]))
        assert running.get("ledger").items() >= {"expired": 4, "early": 0, "pending": 1}.items()


def test_a_period_closes_once_it_is_over_and_quiet(path, monkeypatch):
    hour = time.time() // 3600 * 3600 - 7200

    def periods_at(seconds, row=None):
        monkeypatch.setattr(time, "time", lambda: hour + seconds)
        if row is not None:
            running.post("losses", [{"losses": {"a": 1}, "t": hour + row}])
        running.do_chores()
        snapshot = running.get("snapshot")
        return snapshot["periods"], snapshot["samples"]

    with in_process(path, period="1h", crash=True) as running:  # so the grace is 5 minutes
        assert periods_at(10, row=10) == periods_at(3899) == (0, 0)
        assert periods_at(3890, row=20) == periods_at(4189) == (0, 0)
        assert periods_at(4191) == (1, 2)
        assert periods_at(4200, row=30) == periods_at(4400, row=40) == (1, 2)
        assert periods_at(4501) == periods_at(99_999) == (1, 4)
    with in_process(path) as running:
        assert running.get("snapshot")["samples"] == 4


@pytest.mark.parametrize(
    ("rows", "days", "shown"), [(11, 365, (3, 5, 11)), (1, 0.5, (3, 6, 0)), (1, 365, (3, 5, 1))]
)
def test_times_far_ahead_do_not_stop_the_clock(path, monkeypatch, rows, days, shown):
    hour = time.time() // 3600 * 3600

    def wait_until(seconds):
        monkeypatch.setattr(time, "time", lambda: hour + seconds)
        running.do_chores()
        return running.get("snapshot")

    with in_process(path, period="1h") as running:
        monkeypatch.setattr(time, "time", lambda: hour)
        running.post("losses", [{"losses": {"a": 1}, "t": hour + days * 86_400}] * rows)
        samples = []
        for start in range(0, 6 * 3600, 3600):
            wait_until(start)
            running.post("losses", [{"losses": {"a": 1}, "t": hour + start}])
            samples.append((snapshot := wait_until(start + 3599))["samples"])
    assert (samples[2], samples[5], snapshot["misdated"]) == shown


@pytest.mark.parametrize("crash", [False, True])
@pytest.mark.parametrize(("place", "wrong"), [(0, [0]), (300, [START + 300 + 7200] * 30)])
def test_the_stream_goes_on_after_wrong_times_and_a_restart(path, place, wrong, crash):
    def rows(times, loss):
        return [{"losses": {"a": loss, "b": 1}, "t": t} for t in times]

    with in_process(path, period="1min", crash=crash) as running:
        running.post("losses", rows([*(START + np.arange(place)), *wrong], 0))
    with in_process(path) as running:
        running.post("losses", rows(START + np.arange(300, 1500), 2))
        snapshot = running.get("snapshot")
    assert (snapshot["best"], snapshot["models"]["a"]["value"]) == ("b", pytest.approx(2, abs=0.1))
    assert list(snapshot["warnings"]) == ["set_aside"] * bool(place)


def test_the_journal_stays_short(path, monkeypatch):
    monkeypatch.setattr("stream_assess._service.service._MOST_DEBT", 0.0)
    with in_process(path, crash=True) as running:
        running.post("losses", [{"losses": {"a": 1}}] * 50)
        database = running.service.store.database
        assert database.execute("SELECT count(*) FROM journal").fetchone() == (1,)
        running.do_chores()
        assert database.execute("SELECT count(*) FROM journal").fetchone() == (0,)
    with in_process(path) as running:
        assert running.get("snapshot")["samples"] == 50


def test_a_monitor_at_its_budget_takes_nothing_and_loses_nothing(path):
    with in_process(path, rule="paper", period=2, memory_budget=2**19) as running:
        running.post("losses", [{"losses": {"a": 1, "b": 2}}] * 10)
        rows = [{"id": i, "losses": {"a": 1, "c": 0}} for i in range(10_000)]
        assert "--memory-budget" in running.post("losses", rows, 422)["error"]
        snapshot = running.get("snapshot")
        assert (snapshot["samples"], list(snapshot["models"])) == (10, ["a", "b"])
        assert running.post("losses", rows[:5])["taken"] == 5


def test_a_removed_model_leaves_the_others_their_pending_predictions(path):
    with in_process(path, crash=True) as running:
        running.post("predictions", [{"id": 1, "predictions": {"typo": 1, "a": 2, "b": 3}}])
        running.delete("model", model="typo")
    with in_process(path) as running:
        running.post("predictions", [{"id": 2, "predictions": {"typo": 9}}])
        running.post("labels", [{"id": 1, "y": 0}])
        values = {name: each["value"] for name, each in running.get("snapshot")["models"].items()}
        assert values == {"a": 4, "b": 9, "typo": None}
