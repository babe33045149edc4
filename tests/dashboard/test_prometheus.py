import json
import math
import subprocess
from pathlib import Path

import httpx
import pytest
from prometheus_client import CollectorRegistry, Counter, generate_latest
from prometheus_client.openmetrics import parser as openmetrics
from prometheus_client.parser import text_string_to_metric_families

import stream_assess as sa
from stream_assess.prometheus import MonitorCollector
from tests.dashboard.support import (
    ODD_NAMES,
    client_of,
    eventually,
    feed,
    free_port,
    monitor_of,
    port_of,
    program,
)
from tests.service.support import in_process

DOCS = Path(__file__).parents[2] / "docs"


def registry_of(*collectors):
    registry = CollectorRegistry()
    for collector in collectors:
        registry.register(collector)
    return registry


def scrape(registry):
    """Each series by its short name, monitor and model or kind, after a trip through text."""
    families = text_string_to_metric_families(generate_latest(registry).decode())
    return {
        (
            name.removeprefix("stream_assess_"),
            labels.get("monitor"),
            labels.get("model", labels.get("kind")),
        ): value
        for family in families
        for name, labels, value, *_ in family.samples
    }


def promtool(*arguments, **options):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def test_series_are_the_snapshot_at_scrape_time_unrounded():
    monitor = sa.Monitor(["a", "b", "c"], period=10, tolerance=2)
    registry = registry_of(MonitorCollector(monitor))
    feed(monitor, [4 / 3, 3, 0.5], periods=60)
    feed(monitor, [4 / 3, 3, math.inf], periods=25)
    monitor.update_many([[1, None, None]] * 10, t=1700000000.25)
    series, estimate, gap = scrape(registry), monitor.estimate("b"), monitor.gap("b", "a")

    def of(model):
        return {name: value for (name, _, each), value in series.items() if each == model}

    assert of(None) == {
        "periods_total": 86,
        "samples_total": 860,
        "misdated_samples": 0,
        "last_sample_timestamp_seconds": 1700000000.25,
        "higher_is_better": 0,
    }
    assert of("b") == {
        "estimate": estimate.value,
        "estimate_low": estimate.low,
        "estimate_high": estimate.high,
        "estimate_bias": estimate.bias,
        "estimate_noise": estimate.noise,
        "window_periods": estimate.window,
        "window_samples": estimate.samples,
        "gap": gap.value,
        "gap_low": gap.low,
        "gap_high": gap.high,
        "best": 0,
        "champion": 0,
        "tied": 0,
        "coverage": monitor.snapshot().coverage["b"],
        "silent": 0,
        "failing": 0,
        "exceeding": 1,
        "barred": 0,
        "unscored_samples_total": 10,
        "failed_samples_total": 0,
    }
    assert (of("a")["best"], of("a")["champion"], of("a")["gap"]) == (1, 1, 0)
    assert (of("c")["failing"], of("c")["failed_samples_total"]) == (1, 250)
    assert of("failing") == {"warning": 1}


def test_no_data_is_no_series_and_never_a_perfect_score():
    series = scrape(registry_of(MonitorCollector(sa.Monitor(["a"]))))
    assert series["window_samples", "default", "a"] == 0
    assert not [name for name, *_ in series if name.startswith(("estimate", "gap", "last"))]


def test_two_monitors_in_one_process_do_not_collide(start):
    one, two = sa.Monitor(["a"]), sa.Monitor(["a"])
    one.update(1)
    two.update(2)
    registry = registry_of(
        MonitorCollector({"one": one, "two": two}), MonitorCollector(two, namespace="other")
    )
    Counter("requests", "The program's own.", registry=registry).inc()
    series = scrape(registry)
    assert (series["estimate", "one", "a"], series["estimate", "two", "a"]) == (1, 2)
    assert (series["other_estimate", "default", "a"], series["requests_total", None, None]) == (
        2,
        1,
    )
    with pytest.raises(ValueError, match="Duplicated"):  # rather than a scrape that is invalid
        registry.register(MonitorCollector(one))
    for value, (_, client) in enumerate([start(one), start(two)], 1):
        assert f'_estimate{{model="a",monitor="default"}} {value}.0' in client.get("/metrics").text


def test_segments_have_series_of_their_own_and_leave_the_wholes_alone():
    plain, split = sa.Monitor(["a", "b"]), sa.Monitor(["a", "b"])
    for segment, losses in [("eu", [1, 2]), (("us", 7), [4, 3]), ("", [5, 6]), (None, [0, 9])]:
        plain.update(losses)
        split.update(losses, segment=segment)
    text = generate_latest(registry_of(MonitorCollector(split)))
    whole = [line for line in text.splitlines() if b"segment=" not in line]
    assert whole == generate_latest(registry_of(MonitorCollector(plain))).splitlines()
    [estimates] = [f for f in MonitorCollector(split).collect() if f.name.endswith("_estimate")]
    found = {
        s.labels.get("segment"): s.value for s in estimates.samples if s.labels["model"] == "a"
    }
    assert found == {None: plain.estimate("a").value, "eu": 1, "us, 7": 4, "''": 5}
    promtool("check", "metrics", input=text)


def test_what_is_removed_is_gone_from_the_next_scrape():
    monitors = {"kept": monitor_of({"a": 1, "b": 2}), "dropped": monitor_of({"c": 1})}
    registry = registry_of(MonitorCollector(monitors))
    assert {model for *_, model in scrape(registry)} == {None, "a", "b", "c"}
    monitors["kept"].remove("a")
    del monitors["dropped"]
    assert {tuple(labels) for _, *labels in scrape(registry)} == {("kept", None), ("kept", "b")}


def test_names_stay_text_in_both_formats(start):
    monitor = monitor_of(dict.fromkeys([*ODD_NAMES, 7, "é\udc80"], 1))
    expected = {None, *ODD_NAMES, "7", "é\\udc80"}
    assert {model for *_, model in scrape(registry_of(MonitorCollector(monitor)))} == expected
    accept = {"Accept": "application/openmetrics-text; version=1.0.0"}
    text = start(monitor)[1].get("/metrics", headers=accept).text
    families = openmetrics.text_string_to_metric_families(text)
    assert {s.labels.get("model") for family in families for s in family.samples} == expected


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match=r"namespace must be .* not 'my-app'"):
        MonitorCollector(sa.Monitor(["a"]), namespace="my-app")
    with pytest.raises(ValueError, match="two monitors are named '1'"):
        MonitorCollector({1: sa.Monitor(["a"]), "1": sa.Monitor(["a"])})


def test_every_metric_is_documented():
    manual = (DOCS / "dashboard.md").read_text("utf-8")
    monitor = feed(sa.Monitor(["a"]), [1], t=0)
    names = {name for name, *_ in scrape(registry_of(MonitorCollector(monitor)))}
    assert not {name for name in names if f"`{name}`" not in manual}


def test_promtool_accepts_the_metrics(start):
    monitors = {"odd": monitor_of(dict.fromkeys(ODD_NAMES, 1)), "empty": sa.Monitor(["a"])}
    feed(monitors["odd"], [1] * 5, t=0)
    promtool("check", "metrics", input=start(monitors)[1].get("/metrics").content)


def check_queries(folder, scrapes, queries):
    """Have promtool run the example rules and these queries over one scrape a minute."""

    def selector(name, monitor, model):
        label = f',{"kind" if name == "warning" else "model"}="{model}"' if model else ""
        return f'stream_assess_{name}{{monitor="{monitor}"{label}}}'

    series = [
        {
            "series": selector(*key),
            "values": " ".join(f"{each[key]:f}" if key in each else "stale" for each in scrapes),
        }
        for key in set().union(*scrapes)
        if not key[0].startswith(("estimate", "gap", "metric", "limit"))
    ]
    case = {"interval": "1m", "input_series": series, "promql_expr_test": queries}
    path = folder / "test.yml"
    path.write_text(json.dumps({"rule_files": [str(DOCS / "alerts.yml")], "tests": [case]}))
    promtool("test", "rules", path)


def test_each_example_alert_fires_on_its_own_trouble_only(tmp_path):
    """promtool runs the rules over what the collector says of real monitors, minute by minute."""
    healthy = [1, 2, 2.5]
    troubles = {
        "healthy": healthy,
        "ChampionBeyondTolerance": [11, 12, 13],
        "ChampionBarred": healthy,
        "ChampionChanged": [3, 2, 2.5],
        "ModelSilent": [1, 2, math.nan],
        "AnswerHasWarning": [1, 2, math.nan],
        "LossesFailing": healthy,
        "MonitorStalled": None,
    }
    monitors = {name: sa.Monitor(["a", "b", "c"], period=10, tolerance=5) for name in troubles}
    monitors["ChampionBarred"] = costly = sa.Monitor(["a", "b", "c"], period=10, limits={"cost": 1})
    registry, scrapes = registry_of(MonitorCollector(monitors)), []
    for minute in range(100):
        for name, means in troubles.items():
            if means or minute < 10:
                begun = minute >= (60 if name == "ModelSilent" else 88)
                feed(monitors[name], means if begun else healthy, periods=10)
        monitors["LossesFailing"].update_many([[1, math.inf, 2.5]] * 2 + [healthy] * 8)
        costly.update_many([healthy] * 100, measures={"cost": [[2, 3, 4]] * 100})
        scrapes.append(scrape(registry))
    firing = {
        "expr": 'count by (alertname, monitor) (ALERTS{alertstate="firing"})',
        "eval_time": "99m",
        "exp_samples": [
            {"labels": f'{{alertname="{name}",monitor="{name}"}}', "value": 1}
            for name in list(troubles)[1:]
        ],
    }
    promtool("check", "rules", DOCS / "alerts.yml")
    check_queries(tmp_path, scrapes, [firing])


def test_each_alert_of_the_service_fires_on_its_own_trouble_only(tmp_path):
    """The names are those of a real scrape, and each count grows at its own pace."""
    with in_process(tmp_path / "db") as running:
        running.post("labels", [{"id": 1, "y": 1}])
        names = {
            name for name, *_ in scrape(registry_of(MonitorCollector(running.service.monitors)))
        }
    healthy = {"scored_total": 100, "pending": 2, "early": 1, "expired_total": 1}
    paces = {
        "healthy": healthy,
        "LabelsStopped": {"pending": 100},
        "LabelsWaiting": healthy | {"early": 20},
        "LabelsUnmatched": healthy | {"unmatched_total": 20},
        "PredictionsExpiring": healthy | {"expired_total": 20},
        "LabelsCorrected": healthy | {"corrected_total": 20},
        "RowsRejected": healthy | {"rejected_total": 1},
        "WritesFailing": {},
    }
    scrapes = [
        {
            (name, monitor, None): minute * pace.get(name.removeprefix("ledger_"), 0)
            for name in names
            for monitor, pace in paces.items()
        }
        | {("ledger_writes_failing", "WritesFailing", None): 1}
        for minute in range(40)
    ]
    firing = {
        "expr": 'count by (alertname, monitor) (ALERTS{alertstate="firing"})',
        "eval_time": "39m",
        "exp_samples": [
            {"labels": f'{{alertname="{name}",monitor="{name}"}}', "value": 1}
            for name in list(paces)[1:]
        ],
    }
    check_queries(tmp_path, scrapes, [firing])
    manual = (DOCS / "service.md").read_text("utf-8")
    assert not {name for name in names if f"`{name.removeprefix('ledger_')}`" not in manual}


def test_rates_and_alerts_hold_across_a_restart_from_an_older_save(tmp_path):
    """Read as new, the saved totals would swell the rates, and hide both failures and a stall."""
    good, bad = [[1, 2]] * 10, [[1, 2]] * 9 + [[1, math.inf]]
    minutes = {
        "recovered": [bad] * 30 + [good] * 70,
        "LossesFailing": [good] * 79 + [bad] * 21,
        "MonitorStalled": [good] * 10 + [None] * 90,
    }
    monitors = {name: sa.Monitor(["a", "b"], period=10) for name in minutes}
    for monitor in monitors.values():
        monitor.update_many(good * 1000)
    monitors["recovered"].update_many(bad * 1000)
    scrapes = []
    for minute in range(100):
        for name, rows in minutes.items():
            if minute == (8 if name == "MonitorStalled" else 77):
                monitors[name].save(tmp_path / name)
            if minute == 80:
                monitors[name] = sa.Monitor.load(tmp_path / name)
            if rows[minute]:
                monitors[name].update_many(rows[minute])
        scrapes.append(scrape(registry_of(MonitorCollector(monitors))))

    def query(expr, samples):
        expected = [{"labels": labels, "value": value} for labels, value in samples.items()]
        return {"expr": expr, "eval_time": "90m", "exp_samples": expected}

    def increase(metric, value):
        expr = f'round(sum(increase(stream_assess_{metric}_total{{monitor="recovered"}}[15m])))'
        return query(expr, {"{}": value})

    firing = query(
        'count by (alertname, monitor) (ALERTS{alertstate="firing"})',
        {f'{{alertname="{name}",monitor="{name}"}}': 1 for name in list(minutes)[1:]},
    )
    counts = {"periods": 15, "samples": 150, "failed_samples": 0, "unscored_samples": 0}
    check_queries(tmp_path, scrapes, [firing, *(increase(*each) for each in counts.items())])


def test_a_model_added_after_a_load_counts_from_zero_under_an_old_name(tmp_path):
    saved = sa.Monitor(["a", "b", "c"])
    saved.update_many([[1, math.inf, None]] * 5)
    saved.save(tmp_path / "state")
    monitor = sa.Monitor.load(tmp_path / "state")
    monitor.remove("b")
    monitor.add("b")
    monitor.update_many([{"a": 1, "b": math.inf}] * 2)
    series = scrape(registry_of(MonitorCollector(monitor)))
    assert [series["unscored_samples_total", "default", model] for model in "abc"] == [0, 2, 2]
    assert (series["samples_total", "default", None], monitor.snapshot().samples) == (2, 7)


def test_no_counter_falls_when_a_missing_prediction_comes_after_all():
    ledger = sa.Ledger(sa.Monitor(["a", "b"]))
    registry, seen = registry_of(MonitorCollector(ledger.monitor)), []
    for ids, model in [(range(10), "a"), (range(8), "b"), (range(10, 13), "a")]:
        for i in ids:
            ledger.record(i, {model: 1.0})
            ledger.label(i, 0.0)
        seen.append(scrape(registry)["unscored_samples_total", "default", "b"])
    assert (seen, ledger.monitor.snapshot().unscored["b"]) == ([10, 10, 13], 5)


def test_a_real_prometheus_scrapes_it(start, tmp_path):
    monitor = monitor_of({name: index / 3 for index, name in enumerate(ODD_NAMES)})
    server, _ = start(monitor, token="secret")
    job = {
        "job_name": "models",
        "scrape_interval": "1s",
        "authorization": {"credentials": "secret"},
        "static_configs": [{"targets": [f"127.0.0.1:{port_of(server)}"]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    command = [
        program("prometheus"),
        f"--config.file={tmp_path / 'prometheus.yml'}",
        f"--storage.tsdb.path={tmp_path / 'data'}",
        f"--web.listen-address={address}",
    ]

    def estimates():
        assert prometheus.poll() is None
        try:
            response = client.get("/api/v1/query", params={"query": "stream_assess_estimate"})
        except httpx.TransportError:  # not listening yet
            return None
        return response.is_success and response.json()["data"]["result"]

    with subprocess.Popen(command) as prometheus, client_of(f"http://{address}") as client:
        try:
            found = {
                row["metric"]["model"]: float(row["value"][1]) for row in eventually(estimates)
            }
        finally:
            prometheus.kill()
    assert found == {name: monitor.estimate(name).value for name in ODD_NAMES}
