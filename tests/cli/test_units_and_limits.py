"""Units, limits and fixed test sets, from logs."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import stream_assess as sa
from stream_assess._cli import main

LONG = {"time": "when", "model_column": "model", "value_column": "loss", "period": 100}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in LONG.items()]


def visits(rows=3000, users=200):
    rng = np.random.default_rng(0)
    user = rng.integers(users, size=rows)
    arm = rng.integers(2, size=users)[user]
    arm[0] = 0
    return pd.DataFrame(
        {
            "when": pd.date_range("2025-01-01", periods=rows, freq="min"),
            "request": np.arange(rows),
            "clinic": user + 100,
            "model": np.array(["a", "b"])[arm],
            "group": np.array(["control", "treated"])[arm],
            "loss": rng.normal(size=users)[user] + rng.normal(size=rows) - 2 * arm,
            "cost": (0.001 + 0.003 * arm) * rng.integers(50, 150, size=rows) / 100,
            "slow": rng.random(rows) < 0.05,
        }
    )


def wide(log, name="loss"):
    return log.pivot(columns="model", values=name).astype(float)


def run(command, path, *flags):
    return CliRunner().invoke(main, [command, str(path), *map(str, flags)], catch_exceptions=False)


def watch(log, *flags):
    return run("watch", log, *FLAGS, *flags)


@pytest.fixture
def finite(monkeypatch):
    """A watch stops once it has read all that there is."""

    def follow(watcher, *_):
        while watcher.step():
            pass

    monkeypatch.setattr("stream_assess._cli.watch._follow", follow)


def test_a_long_log_gives_what_a_monitor_would():
    log, limits = visits(), {"slow": 0.2, "cost": 0.002}
    monitor = sa.Monitor(["a", "b"], period=100, incumbent=False, limits=limits)
    measures = {name: wide(log, name) for name in limits}
    monitor.update_many(wide(log), t=log.when, unit=log.clinic, measures=measures)
    report = sa.report(log, **LONG, limits=limits)
    assert report.snapshot.to_dict() == monitor.snapshot().to_dict()
    assert dict(report.snapshot.barred) == {"b": ("cost",)}
    assert "cost (limit 0.002)" in str(report)
    assert report.to_frame().cost_limit.tolist() == [0.002] * 2


def unit_of(report):
    return next(iter(re.findall(r"took '(\w+)' for the unit", " ".join(report.notes))), None)


def test_the_unit_is_found_in_any_layout_and_is_no_model():
    log = visits()
    named = sa.report(log, **LONG, unit="clinic")
    assert unit_of(named) is unit_of(ignored := sa.report(log, **LONG, unit="none")) is None
    assert named.snapshot.models["a"].high > ignored.snapshot.models["a"].high
    holes = pd.concat([log[["when", "clinic", "group"]], wide(log)], axis=1)
    sessions = log.assign(basket=log.clinic * 2 + log.request % 2)
    for report in (
        sa.report(holes, time="when", period=100),
        sa.report(sessions.sort_values("model", kind="stable"), **LONG),
    ):
        assert (unit_of(report), report.snapshot) == ("clinic", named.snapshot)


def test_no_unit_is_found_in_arms_requests_times_or_shared_samples():
    log = visits()
    by_hour = log.assign(model=np.array(["a", "b"])[log.request // 60 % 2])
    by_hour["slot"] = log.when.dt.strftime("%d/%m/%Y %H:00")
    by_hour["began"] = 1735689600 + log.request // 60 * 3600
    by_hour["request"] //= 2
    paired = pd.concat([log.assign(model="a"), log.assign(model="b", clinic=log.clinic + 1000)])
    for each in (log.drop(columns="clinic"), by_hour, paired):
        assert unit_of(sa.report(each, **LONG)) is None


def test_a_further_metric_may_have_a_limit():
    y = np.arange(1000) % 2
    log = pd.DataFrame({"y": y, "eager": 1.0, "careful": y * (np.arange(1000) % 10 > 1) * 1.0})
    found = sa.report(log, target="y", metric="recall", limits={"precision": 0.9}, period=100)
    assert (found.snapshot.best, list(found.snapshot.barred)) == ("careful", ["eager"])


def test_limits_that_cannot_be_read_are_refused(tmp_path):
    visits(50).to_csv(path := tmp_path / "log.csv", index=False)
    assert "needs a long log" in run("report", path, "--limit", "cost=1").stderr
    assert "no column 'cots'" in run("report", path, *FLAGS, "--limit", "cots=1").stderr
    assert "NAME=VALUE" in run("report", path, *FLAGS, "--limit", "cost").stderr


def test_a_barred_champion_is_told_of_as_such():
    log = visits()
    replaced = str(sa.report(log, **LONG, champion="b", limits={"cost": 0.002}))
    assert "a replaced b, which broke the limit on cost" in replaced
    kept = str(sa.report(log, **LONG, champion="b", limits={"cost": 0.0001}))
    assert "b broke the limit on cost, and no other model can replace it" in kept
    assert "tolerance" not in kept


@pytest.mark.usefixtures("finite")
@pytest.mark.parametrize("early", [20, 2000])
def test_a_watch_finds_its_unit_and_keeps_it_and_its_limits(tmp_path, early):
    log, path = visits(), tmp_path / "log.csv"
    flags = ["--state", tmp_path / "state", "--json", "--limit", "cost=0.002"]
    log[:early].to_csv(path, index=False)
    assert watch(path, *flags).exit_code == 0
    log[early:].to_csv(path, index=False, header=False, mode="a")
    result = watch(path, *flags)
    assert "took 'clinic' for the unit" in result.stderr
    found, whole = json.loads(result.stdout.splitlines()[-1]), sa.report(log, **LONG).snapshot
    assert found["barred"] == {"b": ["cost"]}
    assert found["models"]["a"]["high"] == pytest.approx(whole.models["a"].high, abs=0.02)
    assert "another --limit" in watch(path, *flags[:-1], "cost=1").stderr
    assert "another --unit" in watch(path, *flags, "--unit", "none").stderr


@pytest.mark.parametrize("kind", ["paired", "split", "metric"])
def test_a_test_set_is_answered_alike_in_any_order(kind):
    rng, options = np.random.default_rng(0), {}
    log = pd.DataFrame(rng.random((900, 3)) < [0.3, 0.33, 0.4], columns=list("abc"), dtype=float)
    log["twin"], log["topic"] = log.b, rng.choice(["x", "y"], 900)
    if kind == "split":
        log = pd.concat([wide(split := visits()), split.clinic], axis=1).assign(topic="x")
    if kind == "metric":
        log["when"] = np.arange(900) // 10 + 1735689600
        log["y"], options = log.a.where(rng.random(900) < 0.7, 1), {"target": "y", "metric": "f1"}
        timed = sa.report(log, rule="all", time="when", **options).snapshot
        assert (timed.last_time.timestamp(), timed.samples) == (log.when.max(), 900)
        assert not timed.warnings
        del log["when"]
    orders = [log.sample(frac=1, random_state=n).sample(frac=1, axis=1) for n in range(3)]
    reports = [
        sa.report(each, rule="all", by="topic", **options)
        for each in (*orders, log.sort_values("a"))
    ]
    said = [str(report).partition("Note:")[0] for report in reports]
    assert said[1:] == said[:-1]
    assert "order of the rows" not in str(reports[0])
    assert "order of the rows counts as time" in " ".join(sa.report(log, **options).notes)
