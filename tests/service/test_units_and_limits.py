"""Units and limits in the service, against a monitor that is given them directly."""

import json

import pytest

from stream_assess.client import Client
from tests.monitors.test_ledger_experiments import given_directly, trial
from tests.released.recorded import assert_says
from tests.service.support import START, as_process, in_process

CONFIG = {"period": 50, "horizon": 1, "rule": "fixed:100", "champion": "a", "limits": {"cost": 2}}


def by_model(values):
    return dict(zip("ab", map(float, values), strict=True))


def assert_same(running, expected):
    found, expected = running.get("snapshot"), expected.to_dict()
    for field in ("models", "also", "limits", "best", "champion"):
        assert_says(found[field], expected[field])


@pytest.mark.parametrize("metric", [None, "rmse"])
def test_they_wait_on_disk_and_are_replayed(tmp_path, metric):
    users, y, p, costs = data = trial()
    requests = [
        (
            "predictions",
            [
                {"id": i, "predictions": {model: p[i, at]}, "unit": int(users[i])}
                | {"measures": {"cost": {model: costs[i, at]}}}
                for i in range(len(y))
            ],
        )
        for at, model in enumerate("ab")
    ]
    requests.append(("labels", [{"id": i, "y": y[i]} for i in range(len(y))]))
    config = CONFIG | {"metric": [metric] if metric else []}
    for request in requests:
        with in_process(tmp_path / "db", crash=True, **config) as running:
            assert running.post(*request)["taken"] == len(y)
    with in_process(tmp_path / "db", crash=True) as running:
        assert_same(running, given_directly(metric, *data))
        running.post("labels", [{"id": 0, "y": y[0], "w": 600}])
    with in_process(tmp_path / "db") as running:
        cost = running.service.monitors["default"].snapshot().also["cost"]["b"].value
        assert cost == pytest.approx((costs[:, 1].sum() + 599 * costs[0, 1]) / 1199)


def test_the_command_the_client_a_kill_and_prometheus(tmp_path):
    users, y, p, costs = data = trial()
    flags = "--period 50 --horizon 1 --rule fixed:100 --champion a --limit cost=2"
    with as_process(tmp_path / "db", *flags.split()) as running, Client(running.url) as client:
        for i in range(len(y)):
            options = {"t": START, "unit": users[i], "measures": {"cost": by_model(costs[i])}}
            if i < 300:
                client.record(i, by_model(p[i]), **options)
                client.label(i, y[i])
            else:
                assert i > 300 or client.flush()
                client.update(by_model((p[i] - y[i]) ** 2), **options)
        assert client.flush()
        assert (client.dropped, client.champion) == (0, "b")
    with in_process(tmp_path / "db") as running:
        assert_same(running, given_directly(None, *data))
        lines = running.http.get("/metrics").text.splitlines()
    found = dict(line.removeprefix("stream_assess_").rsplit(" ", 1) for line in lines)
    assert found['barred{model="a",monitor="default"}'] == "1.0"
    assert found['barred{model="b",monitor="default"}'] == "0.0"
    assert found['limit{metric="cost",monitor="default"}'] == "2.0"
    cost = found['metric{metric="cost",model="a",monitor="default"}']
    assert float(cost) == pytest.approx(costs[:, 0].mean())


def test_events_name_the_limit(tmp_path):
    rows = [{"losses": {"a": 0, "b": 1}, "measures": {"cost": {"a": 5, "b": 5}}}] * 600
    with in_process(tmp_path / "db", posting=True, **CONFIG) as running:
        running.post("losses", rows)
        _, body = running.service.submit(running.service.store.oldest_unsent).result()
    event = json.loads(body)
    assert (event["kind"], event["model"], event["limits"]) == ("barred", "a", ["cost"])
    assert event["text"].startswith("a broke the limit on cost")


def test_more_numbers_than_a_stored_head_can_count(tmp_path):
    values = {f"m{i}": float(i) for i in range(20)}
    limits = {f"c{i}": 99 for i in range(14)}
    with in_process(tmp_path / "db", rule="fixed:2", limits=limits) as running:
        row = {"id": 1, "predictions": values, "measures": dict.fromkeys(limits, values)}
        running.post("predictions", [row])
        running.post("labels", [{"id": 1, "y": 0}])
        assert running.service.monitors["default"].snapshot().also["c9"]["m19"].value == 19


def test_a_limit_on_a_metric_and_the_order_of_limits(tmp_path):
    with in_process(tmp_path / "db", metric=["recall"], limits={"precision": 0.9, "cost": 1}) as r:
        r.post("predictions", [{"id": 1, "predictions": {"a": 0.9}}])
        r.post("labels", [{"id": 1, "y": 1}])
    with in_process(tmp_path / "db", limits={"cost": 1, "precision": 0.9}) as running:
        assert running.service.monitors["default"].snapshot().also["precision"]["a"].value == 1
    refusal = "begun with --limit cost=1.0 --limit precision=0.9, so"
    with pytest.raises(ValueError, match=refusal), in_process(tmp_path / "db", limits={"cost": 2}):
        pass


@pytest.mark.parametrize("route", ["predictions", "losses"])
def test_bad_rows_are_named_and_change_nothing(tmp_path, route):
    faults = [{"unit": {"id": 1}}, {"measures": [1]}, {"measures": {"cost": [1, 2]}}]
    faults += [{"measures": each} for each in ({"costs": {"a": 1}}, {"cost": {"z": 1}})]
    faults += [{"measures": {"cost": {"a": value}}} for value in ("dear", [1, 2])]
    with in_process(tmp_path / "db", **CONFIG) as running:
        running.post(route, [{"id": 0, route: {"a": 1}}])
        for fault in faults:
            rows = [{"id": 1, route: {"a": 1, "b": 2}}, {"id": 2, route: {"a": 1}} | fault]
            refusal = running.post(route, rows, 422)
            assert (refusal["bad_rows"], refusal["field"]) == ([1], *fault)
        assert running.service.monitors["default"].models == ("a",)
        assert running.post(route, rows[:1])["taken"] == 1


def test_thresholds_by_model_and_labelled_scores_outlast_a_restart(tmp_path):
    config = {"period": 2, "metric": ["f1"], "positive": "spam", "threshold": {"b": 0.0}}
    samples = [("spam", 0.2), ("ham", -1.5)]
    rows = [
        {"id": y, "predictions": {"a": [{"label": y, "score": 0.75}], "b": logit}}
        for y, logit in samples
    ]
    with in_process(tmp_path / "db", crash=True, **config) as running:
        running.post("predictions", rows)
    with in_process(tmp_path / "db", **config) as running:
        running.post("labels", [{"id": y, "y": y} for y, _ in samples])
        assert [each["value"] for each in running.get("snapshot")["models"].values()] == [1, 1]


def test_a_threshold_for_an_absent_model_is_told_of(tmp_path, caplog):
    with in_process(tmp_path / "db", metric=["f1"], threshold={"lvie": 0.3, "a": 0.2}) as running:
        running.post("predictions", [{"id": 1, "predictions": {"live": 0.4, "a": 0.4}}])
    assert "--threshold names 'lvie'" in caplog.text
    assert "names 'a'" not in caplog.text
