"""What an operator sees of a service, and repairs while it runs."""

import sqlite3
import subprocess

import numpy as np
import pytest
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from stream_assess._cli import main
from stream_assess.client import Client
from tests.dashboard.support import program
from tests.service.support import in_parts, in_process


@pytest.fixture
def path(tmp_path):
    return tmp_path / "models.db"


def scrape(running, monitor="default"):
    """A monitor's series that have no other label."""
    families = text_string_to_metric_families(running.http.get("/metrics").text)
    return {
        sample.name.removeprefix("stream_assess_"): sample.value
        for family in families
        for sample in family.samples
        if sample.labels == {"monitor": monitor}
    }


def models_of(running):
    snapshots = running.http.get("/api/snapshot").json()
    return {name: list(snapshot["models"]) for name, snapshot in snapshots.items()}


def test_ids_that_never_match_show_in_the_metrics_and_the_log(path, caplog):
    labels = [{"id": f"order-{i}", "y": 1} for i in range(30)]
    with in_process(path, max_pending=20, crash=True) as running:
        running.post("predictions", [{"id": i, "predictions": {"a": 1}} for i in range(25)])
        running.post("labels", labels)
        running.post("labels", labels[:7], monitor="only labels")
        running.post("labels", [{"id": 1}, {"id": 2}], 422, monitor="only labels")
        assert scrape(running, "only labels")["ledger_rejected_total"] == 2
    with in_process(path) as running:
        counts = {"pending": 20, "early": 20, "expired_total": 5, "unmatched_total": 10}
        assert {name: scrape(running)[f"ledger_{name}"] for name in counts} == counts
        assert scrape(running, "only labels")["ledger_early"] == 7
    assert "monitor 'default': a prediction expired" in caplog.text
    assert "monitor 'only labels': rows were rejected, as for row 0, y" in caplog.text


def test_after_a_kill_counters_begin_at_zero_or_go_on_from_where_they_were(path):
    """Prometheus takes any fall for a reset, and so whatever is left after it for new."""
    rows = [{"losses": {"a": 1, "b": None}, "segment": "eu"}] * 50
    for turn, crash in enumerate([False, True, True]):
        with in_process(path, crash=crash) as running:
            running.post("losses", rows)
            totals = [
                float(line.split()[-1])
                for line in running.http.get("/metrics").text.splitlines()
                if "_total{" in line and "ledger" not in line
            ]
            assert (set(totals), totals.count(50)) == ({0, 50}, 6)
            assert scrape(running)["ledger_scored_total"] == 50 * (turn + 1)


def test_promtool_accepts_the_metrics(path):
    with in_process(path) as running:
        running.post("losses", [{"losses": {"a": 1}}])
        metrics = running.http.get("/metrics").content
    subprocess.run([program("promtool"), "check", "metrics"], input=metrics, check=True)


def test_a_model_is_removed_from_one_monitor_or_from_all_or_from_none(path):
    with in_process(path, crash=True) as running:
        for monitor, models in {"x": ["v1", "v2"], "y": ["v1", "v2"], "z": ["v2"]}.items():
            running.post("losses", [{"losses": dict.fromkeys(models, 1)}], monitor=monitor)
    result = CliRunner().invoke(main, ["serve", str(path), "--port", "0", "--remove", "v2"])
    assert "the only model of 'z', so it was removed from none" in result.stderr
    with in_process(path, crash=True) as running:
        assert running.delete("model", monitor="y", model="v2")["best"] == "v1"
        assert "only model" in running.delete("model", 409, monitor="z", model="v2")["error"]
        assert "such as: v1" in running.delete("model", 404, monitor="y", model="v2")["error"]
        assert "no monitor" in running.delete("model", 404, model="v2")["error"]
        assert "?model=" in running.delete("model", 400, monitor="x")["error"]
    with in_process(path) as running:
        assert models_of(running) == {"x": ["v1", "v2"], "y": ["v1"], "z": ["v2"]}


def losses_of(live, samples=300):
    return [{"losses": {live: i % 3, "worse": 1 + i % 4}} for i in range(samples)]


def test_a_misspelt_model_is_warned_of_and_put_right_with_no_restart(path, caplog):
    with in_process(path, period=10, champion="live", crash=True) as running:
        for name in ("live", "lvie"):
            running.post("losses", losses_of(name))
        assert "monitor 'default': rows name a new model, 'lvie'" in caplog.text
        assert (
            "lvie may be a misspelling of live" in running.get("snapshot")["warnings"]["misspelt"]
        )
        running.post("losses", losses_of("live", 20))
        running.delete("model", model="lvie")
        running.post("champion", {"model": "live"})
        running.post("losses", losses_of("live"))
        mended = running.get("snapshot")
    assert (mended["best"], mended["champion"], mended["warnings"]) == ("live", "live", {})
    with in_process(path) as running:
        assert running.get("snapshot") == mended


@pytest.mark.parametrize(
    ("old", "new", "warned"),
    [
        ("my_gbm", "My-GBM ", True),
        ("ranker", "rankr", True),
        ("net-v1", "net-v12", False),
        ("model_a", "model_b", False),
    ],
)
def test_a_successor_is_no_misspelling(path, old, new, warned):
    with in_process(path, period=10) as running:
        running.post("losses", losses_of(old) + losses_of(new))
        assert ("misspelt" in running.get("snapshot")["warnings"]) == warned


def test_the_champion_is_deployed_only_in_monitors_whose_rows_name_it(path, caplog):
    def standing(monitor):
        snapshot = running.get("snapshot", monitor)
        return list(snapshot["models"]), snapshot["champion"], snapshot["incumbent"]

    with in_process(path, champion="live", crash=True) as running:
        running.post("losses", [{"losses": {"new": 1, "live": 2}}], monitor="first")
        running.post("losses", [{"losses": {"x": 2, "y": 1}}], monitor="second")
        for model, loss in {"new": 1, "live": 2}.items():
            running.post("losses", [{"losses": {model: loss}}], monitor="apart")
    with in_process(path) as running:
        assert standing("first") == standing("apart") == (["new", "live"], "live", True)
        assert standing("second") == (["x", "y"], "y", False)
        assert "'second': it has no incumbent, as no row has named 'live'" in caplog.text
        assert "'first': it has no incumbent" not in caplog.text
        running.post("champion", {"model": "x"}, 404, monitor="first")
        for body in ["x", {"model": ["x"]}, {"model": "x", "monitor": "second"}]:
            running.post("champion", body, 400, monitor="second")
        assert running.post("champion", {"model": "x"}, monitor="second")["champion"] == "x"
        running.post("losses", [{"losses": {"live": 1}}], monitor="second")
        assert standing("second") == (["x", "y", "live"], "x", True)


def test_a_metrics_baseline_stays(path):
    with in_process(path, metric=["rmae:naive"]) as running:
        running.post("predictions", [{"id": 1, "predictions": {"a": 1, "naive": 2}}])
        assert "baseline" in running.delete("model", 409, model="naive")["error"]


def test_a_deleted_monitor_leaves_nothing_and_takes_nothing_of_anothers(path):
    def fill(monitor, loss):
        rows = [{"id": i, "predictions": {"a": loss}} for i in range(3)]
        assert running.post("predictions", rows, monitor=monitor)["taken"] == 3
        running.post("labels", [{"id": i, "y": 0} for i in (0, 9)], monitor=monitor)
        running.post("losses", [{"id": 0, "losses": {"a": loss}}], monitor=monitor)

    with in_process(path, loss="absolute", crash=True) as running:
        fill("first", 1)
        fill("second", 2)
        assert "?monitor=" in running.delete("monitor", 400)["error"]
        assert running.delete("monitor", monitor="first") == {"deleted": "first"}
        running.delete("monitor", 404, monitor="first")
        assert (scrape(running, "first"), list(models_of(running))) == ({}, ["second"])
        fill("first", 3)
    with in_process(path, crash=True) as running:
        for monitor, loss in {"first": 3, "second": 2}.items():
            assert running.get("snapshot", monitor)["models"]["a"]["value"] == loss
            counts = running.get("ledger", monitor)
            assert (counts["scored"], counts["pending"], counts["early"]) == (2, 2, 1)
            running.delete("monitor", monitor=monitor)
        database = running.service.store.database
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            rows = database.execute(f"SELECT * FROM {table}").fetchall()
            assert len(rows) == (table == "options")
    with in_process(path) as running:  # which keeps its options, but is no longer bound by them
        assert running.service.config.loss == "absolute"
    with in_process(path, metric=["f1"]) as running:
        assert running.service.config.metric == ["f1"]


REPAIRS = [
    ("POST", "/api/champion", {"model": "b"}),
    ("DELETE", "/api/model?model=b", None),
    ("DELETE", "/api/monitor?monitor=default", None),
]


@pytest.mark.parametrize(("method", "url", "body"), REPAIRS)
def test_a_repair_that_is_not_allowed_or_cannot_be_stored_changes_nothing(path, method, url, body):
    def refuse_commits(action, word, *_):
        denied = (action, word) == (sqlite3.SQLITE_TRANSACTION, "COMMIT")
        return sqlite3.SQLITE_DENY if denied else sqlite3.SQLITE_OK

    def status(headers=None):
        return running.http.request(method, url, json=body, headers=headers).status_code

    with in_process(path, token="secret") as running:
        running.post("losses", [{"losses": {"a": 1, "b": 2}}])
        before = running.get("snapshot")
        assert status({"Authorization": ""}) == 401
        assert status({"Origin": "http://127.0.0.1:1"}) == 403
        assert status({"Content-Type": "text/plain"}) == 415
        assert running.http.get(url).status_code == 405
        running.service.store.database.set_authorizer(refuse_commits)
        assert (status(), running.http.get("/healthz").status_code) == (503, 503)
        assert running.get("snapshot") == before
        running.service.store.database.set_authorizer(None)
        assert (status(), running.http.get("/healthz").text) == (200, "ok")


def test_a_model_that_does_not_fit_the_budget_costs_only_its_own_rows(path, caplog):
    with in_process(path, memory_budget=2**20, period=100) as running:
        running.post("losses", [{"losses": {"a": 1, "b": 2}, "segment": i} for i in range(200)])
        monitor = running.service.monitors["default"]
        with Client(running.url) as client:
            client.update({"a": 1, "c": 0})
            for _ in range(100):
                client.update({"a": 1, "b": 2}, segment=0)
        assert (client.dropped, running.get("snapshot")["samples"]) == (1, 300)
        assert running.service.monitors["default"] is monitor  # a reload would double the memory
        assert running.http.get("/healthz").text == "ok"
        many = [{"losses": {"a": 1}}, {"losses": dict.fromkeys(map(str, range(90)), 1)}]
        assert running.post("losses", many, 422, monitor="new")["bad_rows"] == [1]
    assert "no room for the model 'c'" in caplog.text


def test_a_full_monitor_refuses_new_samples_for_good_and_takes_all_else(path, caplog):
    with in_process(path, rule="paper", period=2, memory_budget=2**18, crash=True) as running:
        running.post("predictions", [{"id": i, "predictions": {"a": 1}} for i in range(10_000)])
        monitor = running.service.monitors["default"]
        running.post("labels", [{"id": 0, "y": 5}])
        with Client(running.url) as client:
            for i in range(1, 10_000):
                client.label(i, 1)
            client.label(0, 1)
            client.record("next", {"a": 1})
        counts = running.get("ledger")
        assert (counts["corrected"], counts["pending"]) == (1, client.dropped + 1)
        assert counts["scored"] == 10_000 - client.dropped < 10_000
        assert running.service.monitors["default"] is monitor
        assert running.http.get("/healthz").text == "ok"
        assert scrape(running)["ledger_rejected_total"] == client.dropped
    assert "the monitor is full" in caplog.text
    with in_process(path, memory_budget=2**24) as running:
        running.post("labels", [{"id": i, "y": 1} for i in range(10_000)])
        found = running.get("snapshot")
        assert (found["samples"], found["models"]["a"]["value"]) == (10_000, 0)


def test_segments_that_outgrow_the_budget_cost_only_their_own_rows(path):
    rows = [{"losses": {"a": 1}, "segment": i % 5 or None} for i in range(100)]
    with in_process(path, rule="paper", period=2, memory_budget=2**19) as running:
        replies = (running.http.post("/api/losses", json=rows) for _ in range(100))
        refusal = next(reply for reply in replies if reply.status_code != 200)
        assert refusal.json()["bad_rows"] == [i for i in range(100) if i % 5]
        assert running.post("losses", rows[::5])["taken"] == 20


@pytest.mark.parametrize("metric", [["f1"], ["f1", "accuracy"]])
def test_labels_that_begin_as_minus_one_and_go_on_as_zero(path, metric):
    rng = np.random.default_rng(0)
    truth = rng.random(200) < 0.4
    scores = 0.3 * truth + 0.7 * rng.random(200)
    labels = [{"id": i, "y": int(y) or -(i < 10)} for i, y in enumerate(truth)]
    with in_process(path, metric=metric, rule="fixed:1000", period=10) as running:
        running.post(
            "predictions", [{"id": i, "predictions": {"a": scores[i]}} for i in range(200)]
        )
        for part in in_parts(labels, 10):
            running.post("labels", part)
        found = running.get("snapshot")["models"]["a"]["value"]
    flagged = scores >= 0.5
    assert found == pytest.approx(2 * sum(flagged & truth) / (sum(flagged) + sum(truth)))
