"""Ordinary files that could be misread, each with its right answer or its refusal."""

import json
import math
import pickle

import deltalake
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import stream_assess as sa
from stream_assess import logs
from stream_assess._cli import main

SPAM = {"target": "y", "metric": "f1", "positive": "spam"}
LONG = {"time": "day", "target": "y", "model_column": "model"}


def values(log, **options):
    snapshot = sa.report(log, rule="fixed:999", **options).snapshot
    return {name: pytest.approx(each.value) for name, each in snapshot.models.items()}


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs one on a log's text. A watch stops once it has read all that there is."""

    def follow(watcher, *_):
        while watcher.step():
            pass

    def run(name, *flags, text):
        (path := tmp_path / "log").write_text(text)
        return CliRunner().invoke(main, [name, str(path), *flags, "--rule=fixed:999"])

    monkeypatch.setattr("stream_assess._cli.watch._follow", follow)
    return run


def as_lines(log):
    return pd.DataFrame(log).to_json(orient="records", lines=True)


def test_a_label_hides_no_prediction_of_its_name():
    log = {"day": [1, 1], "model": ["a", "b"], "y": [45, 41]}
    options = {"labels": {"date": [1], "y": [40]}, "on": "day=date", "loss": "absolute"}
    assert values(log, **LONG, value_column="y", **options) == {"a": 5, "b": 1}
    assert values({"day": [1], "y": [45]}, target="y", models="y", **options) == {"y": 5}
    with pytest.raises(logs.LogError, match="both target= and a prediction"):
        values(log, **LONG, value_column="y")


def test_keys_may_be_named_apart():
    log, labels = {"due": [1, 2], "a": [3, 5]}, {"date": [2, 1], "y": [4, 2]}
    assert values(log, target="y", labels=labels, on={"due": "date"}) == {"a": 1}
    with pytest.raises(logs.LogError, match="A=B"):
        values(log, target="y", labels=labels, on="due")


@pytest.mark.parametrize("loss", ["absolute", "zero-one"])
def test_a_sample_has_one_target(loss):
    log = {"day": [1, 1], "model": ["a", "b"], "p": [1, 1], "y": [1, 0]}
    with pytest.raises(logs.LogError, match="another target") as refusal:
        values(log, **LONG, loss=loss)
    assert "skip_bad_rows" not in str(refusal.value)


SHAPES = {
    "alone": lambda name, other, p: {"label": name, "score": p},
    "first": lambda name, other, p: [{"label": name, "score": p}],
    "all": lambda name, other, p: [{"label": name, "score": p}, {"label": other, "score": 1 - p}],
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_a_class_with_its_score(tmp_path, shape):
    flags, passes = shape("spam", "ham", 0.75), shape("ham", "spam", 0.75)
    log = {"y": ["spam", "spam", "ham", "ham"], "a": [flags, passes, flags, passes]}
    (path := tmp_path / "log.jsonl").write_text(as_lines(log))
    assert values(path, **SPAM) == values(pa.table(log), **SPAM) == {"a": 0.5}
    assert values(path, target="y", loss="brier") == {"a": (0.25**2 + 0.75**2) / 2}
    monitor = sa.MetricMonitor(["a"], "f1", positive="spam", rule=sa.FixedWindow(9))
    for y, prediction in zip(*log.values(), strict=True):
        monitor.update(y, {"a": prediction})
    assert monitor.estimate("a").value == 0.5


@pytest.mark.parametrize("stray", ["about 0.61", "timeout", '{"LABEL_1": 0.9}'])
def test_text_among_scores_is_a_bad_row(stray):
    log = {"y": ["spam", "spam", "ham"], "a": [stray, "0.9", "0.2"]}
    with pytest.raises(logs.LogError, match=r"row 0.*no class of the labels"):
        values(log, **SPAM)
    assert values(log, **SPAM, skip_bad_rows=True) == {"a": 1}


@pytest.mark.parametrize("tags", [["a", "b"], [1, 0, 1], "['a' 'b']"])
@pytest.mark.parametrize("skip", [False, True])
def test_several_labels_are_refused(tags, skip):
    log = {"y": [tags] * 20, "a": [tags] * 20}
    with pytest.raises(logs.LogError, match="multi-label") as refusal:
        values(log, target="y", metric="macro_f1", skip_bad_rows=skip)
    assert "skip_bad_rows" not in str(refusal.value)
    with pytest.raises(ValueError, match="multi-label"):
        sa.MetricMonitor(["a"], "macro_f1").update(["a", "b"], {"a": "a"})


def test_where_allows_for_rounding():
    log = {"level": [0.1 + 0.2, float(np.float32(0.3)), 0.3001], "a": [1, 3, 50]}
    assert values(log, where={"level": 0.3}) == {"a": 2}


def test_the_order_that_is_advised_works(command):
    text = as_lines({"y": [3, 1, 2], "a": [[0.1, 0.1, 0.8], [0.8, 0.1, 0.1], [0.1, 0.8, 0.1]]})
    words = "report", "--target=y", "--metric=accuracy", "--json"
    assert "--classes 1,2,3" in command(*words, text=text).stderr
    answer = json.loads(command(*words, "--classes", "1,2,3", text=text).stdout)
    assert answer["models"]["a"]["value"] == 1


def test_only_strays_are_worth_skipping():
    for cells, advised in ((["1"] * 9 + ["x"], True), (["1", "<5"] * 5, False)):
        with pytest.raises(logs.LogError, match="not a number") as refusal:
            values({"y": cells, "a": [1] * 10}, target="y")
        assert ("skip_bad_rows" in str(refusal.value)) == advised


@pytest.mark.parametrize("stem", ["a_proba_", "a_", "a."])
@pytest.mark.parametrize("models", [(), "a"])
def test_a_column_for_each_class(tmp_path, stem, models):
    shares = {"bus": 0.5, "car": 0.25, "van": 0.25}  # of which no label is a van
    log = pd.DataFrame({"y": ["bus", "car"] * 3} | {stem + c: p for c, p in shares.items()})
    log.to_csv(path := tmp_path / "log.csv", sep=";", decimal=",", index=False)
    for given in log, path:
        assert values(given, target="y", loss="log", models=models) == {"a": math.log(8) / 2}


def test_a_column_for_each_class_in_a_long_log_and_a_watch(command):
    text = "day,model,y,proba_0,proba_1\n1,a,1,0.5,0.5\n1,b,1,0.75,0.25\n"
    for name in "report", "watch":
        flags = "--time=day", "--target=y", "--model-column=model", "--loss=log", "--json"
        answer = json.loads(command(name, *flags, text=text).stdout)["models"]
        assert [answer[m]["value"] for m in "ab"] == pytest.approx(np.log([2, 4]))


def test_a_label_without_a_column_gets_a_note():
    log = {"y": ["bus", "car", "bus."], "a_proba_bus": [0.5] * 3, "a_proba_car": [0.5] * 3}
    notes = logs.read(log, target="y", loss="log").notes
    assert "'a' has no column for the label 'bus.'" in " ".join(notes)


def test_numbered_models_are_no_classes():
    log = {"y": [0, 1] * 5, "model_0": [0.2, 0.9] * 5, "model_1": [0.4, 0.6] * 5}
    assert list(values(log, target="y", loss="log")) == ["model_0", "model_1"]


SCORES = {"y": [1, 1, 0, 0] * 5, "old": [0.8, 0.3, 0.2, 0.1] * 5, "new": [0.3, 1.5, -0.4, -2] * 5}


def test_each_model_has_its_threshold(tmp_path):
    options = {"target": "y", "metric": "f1"}
    assert values(SCORES, **options, threshold={"new": 0}) == {"old": 2 / 3, "new": 1}
    with pytest.raises(ValueError, match="'nwe', which is not a model"):
        values(SCORES, **options, threshold={"nwe": 0})
    monitor = sa.MetricMonitor(["x", "old", "new"], "f1", threshold={"new": 0}, period=20)
    monitor.remove("x")
    monitor = pickle.loads(pickle.dumps(monitor))
    monitor.update_many(SCORES["y"], {name: SCORES[name] for name in monitor.models})
    assert [monitor.estimate(name).value for name in monitor.models] == pytest.approx([2 / 3, 1])


@pytest.mark.parametrize("name", ["report", "watch"])
def test_the_threshold_that_is_advised_works(command, name):
    words, text = (name, "--target=y", "--metric=f1"), as_lines(SCORES)
    assert "pass --threshold new=0" in command(*words, text=text).stdout
    flags = "--threshold", "new=0", "--threshold", "0.25", "--json"
    answer = json.loads(command(*words, *flags, text=text).stdout)
    assert ([each["value"] for each in answer["models"].values()], answer["warnings"]) == (
        [1, 1],
        {},
    )


@pytest.mark.parametrize("metric", ["roc_auc", "average_precision", "f1"])
def test_scores_of_the_other_class_get_a_warning_that_is_saved(metric):
    for positive in 0, 1:
        monitor = sa.MetricMonitor(["a"], metric, positive=positive, period=10)
        monitor.update_many([0, 0, 1, 1] * 5, {"a": [0.1, 0.3, 0.7, 0.8] * 5})
        warnings = pickle.loads(pickle.dumps(monitor)).snapshot().warnings
        assert list(warnings) == ["reversed"] * (positive == 0)


def test_segments_of_intervals_and_durations(tmp_path):
    log = pd.DataFrame({"a": [1.0, 2.0], "lead": pd.to_timedelta(["1D", "90min"])})
    log["band"] = pd.cut([10, 40], [0, 30, 60])
    log.astype({"band": "interval"}).to_parquet(path := tmp_path / "log.parquet")
    for given in log, path:
        found = logs.read(given, by=["band", "lead"]).segments
        assert found == (("(0, 30]", "1 day"), ("(30, 60]", "1:30:00"))


def test_a_spreadsheets_days_get_a_note():
    log = {"day": [45782, 45783], "a": [1, 2]}
    assert 'time_format="excel"' in " ".join(logs.read(log, time="day").notes)
    report = sa.report(log, time="day", time_format="excel")
    assert str(report.snapshot.last_time.date()) == "2025-05-06"


def test_a_delta_table_whose_partitions_share_a_file_name(tmp_path):
    for part, loss in (("x", 1.0), ("y", 9.0)):
        (tmp_path / f"g={part}").mkdir()
        columns = {"a": [loss], "_row-id-col-7": [5], "_row-commit-version-col-7": [1]}
        pq.write_table(pa.table(columns), tmp_path / f"g={part}/0.parquet")
    parts = deltalake.Schema([deltalake.Field("g", "string")])
    deltalake.convert_to_deltalake(tmp_path, partition_by=parts, partition_strategy="hive")
    deltalake.DeltaTable(tmp_path).delete("g = 'y'")
    assert values(tmp_path) == {"a": 1}


def test_a_model_may_be_named_like_a_user():
    y, ids = np.arange(100, 140), np.random.default_rng(0).permutation(40) + 100
    assert list(values({"y": y, "customer": y + 2, "user": ids}, target="y")) == ["customer"]
    assert list(values({"user": y % 2, "item": y % 3, "session": ids})) == ["user", "item"]


@pytest.mark.parametrize("scoring", [{"metric": "f1"}, {"loss": "brier"}])
def test_a_score_beside_a_label_may_be_the_positive_class_s(scoring, tmp_path):
    records = [{"label": 1, "probability": 0.9}, {"label": 0, "probability": 0.1}]
    (log := tmp_path / "log").write_text(as_lines({"y": [1, 0], "a": records}))
    right = 1 if "metric" in scoring else 0.01
    with pytest.raises(logs.LogError, match="less than half"):
        values(log, target="y", **scoring)
    assert values(log, target="y", models="a.probability", **scoring) == {"a.probability": right}
    as_its_own = 2 / 3 if "metric" in scoring else 0.41
    assert values(log, target="y", models="a", classes=[0, 1], **scoring) == {"a": as_its_own}


def test_a_model_that_never_flags_is_not_scored_upside_down(tmp_path):
    records = [{"label": 0, "score": 0.4}, {"label": 0, "score": 0.1}] * 10
    (log := tmp_path / "log").write_text(as_lines({"y": [1, 0] * 10, "a": records}))
    for named in ({}, {"models": "a"}):
        with pytest.raises(logs.LogError, match=r"name 'a\.label' or 'a\.score' with models="):
            values(log, target="y", metric="roc_auc", **named)
    assert values(log, target="y", metric="roc_auc", models="a.score") == {"a.score": 1}
    assert values(log, target="y", metric="accuracy", models="a.label") == {"a.label": 0.5}


def test_confidence_in_a_class_of_another_name_is_no_model(tmp_path):
    records = [{"label": "LABEL_1", "score": 0.9}, {"label": "LABEL_0", "score": 0.9}]
    (log := tmp_path / "log").write_text(as_lines({"y": [1, 0], "a": records}))
    with pytest.raises(logs.LogError, match="no class of the labels"):
        values(log, target="y", metric="f1")
    with pytest.raises(logs.LogError, match="neither of the labels' classes"):
        values(log, target="y", loss="log")


def test_a_target_rounded_to_six_digits_is_the_same_target():
    log = {"day": [1, 1], "model": ["a", "b"], "y": [1 / 3, 0.333333], "p": [1, 2]}
    assert values(log, **LONG, loss="absolute") == {"a": 2 / 3, "b": 2 - 0.333333}


def test_a_column_that_the_labels_hide_is_told_of():
    log = {"id": [1], "y": [45], "other": [41]}
    options = {"labels": {"id": [1], "y": [40]}, "on": "id", "target": "y", "loss": "absolute"}
    assert any("hides the log's own" in note for note in sa.report(log, **options).notes)
    assert values(log, models=["y", "other"], **options) == {"y": 5, "other": 1}


def test_percentages_are_advised_a_threshold_that_suits_them():
    log = {"y": [1, 0], "a": [90, 10]}
    assert "50, for percent" in sa.report(log, target="y", metric="f1").snapshot.warnings["scale"]
    assert values(log, target="y", metric="f1", threshold=50) == {"a": 1}


@pytest.mark.parametrize("scoring", [{"metric": "accuracy"}, {"loss": "zero-one"}])
def test_classes_with_neighbouring_numbers_are_two_targets(scoring):
    log = {"day": [1, 1], "model": ["a", "b"], "y": [500_001, 500_002], "p": [500_001, 500_001]}
    with pytest.raises(logs.LogError, match="another target"):
        values(log, **LONG, **scoring)


def test_ids_that_are_kept_apart_for_their_zeros_are_told_of():
    log = {"day": [1, 1, 1], "id": ["07", "7", "7"], "model": ["a", "a", "b"], "loss": [1, 2, 3]}
    notes = sa.report(log, time="day", model_column="model", id_columns="id").notes
    assert "the ids '07', '7' look alike, but were kept apart" in notes


def test_the_advice_for_a_low_top_score_also_suits_three_classes(tmp_path):
    records = [{"label": label, "score": 0.4} for label in "cdc"]
    (log := tmp_path / "log").write_text(as_lines({"y": list("cde"), "a": records}))
    with pytest.raises(logs.LogError, match=r"list (them all|all classes) with"):
        values(log, target="y", loss="zero-one")
    assert values(log, target="y", loss="zero-one", classes=list("cde")) == {"a": 1 / 3}
