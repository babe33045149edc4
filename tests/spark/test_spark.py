"""In CI all of this runs on a real cluster: a master, two workers and two executor processes.

Elsewhere one process does their work, since each further JVM takes as long to warm up as the first.
"""

import datetime as dt
import decimal
import importlib.util
import math
import os
import pickle
import re
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stream_assess as sa
from stream_assess._monitors.base import core_of
from stream_assess.spark import MonitorSink, summarize

pytestmark = pytest.mark.xdist_group("spark")

EXECUTORS = 2 if os.environ.get("CI") else 0
MODELS = ["a", "b", "c"]
UTC_MICROS = pa.timestamp("us", "UTC")
# The quick compiler alone: these queries end before the thorough one would pay off.
QUICK_JAVA = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xms512m -Xverify:none"
PLAIN_CHECKPOINTS = (
    "org.apache.spark.sql.execution.streaming.checkpointing.FileSystemBasedCheckpointFileManager"
)
# Tuning a query takes longer than most of these run.
UNTUNED = {
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.constraintPropagation.enabled": "false",
}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    java = Path(os.environ["JAVA_HOME"], "bin", "java") if os.environ.get("JAVA_HOME") else "java"
    for need, found in (
        ("Java", shutil.which(java)),
        ("pyspark", importlib.util.find_spec("pyspark")),
    ):
        if not found:
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up(f"the Spark tests need {need}, which is not installed")
    import pyspark
    from pyspark.sql import SparkSession

    # Workers write under Spark's home, so it gets one outside the installed package.
    folder = tmp_path_factory.mktemp("spark")
    for part in ("bin", "jars", "python"):
        (folder / part).symlink_to(Path(pyspark.__file__).with_name(part))
    settings = {
        "spark.master": f"local-cluster[{EXECUTORS},1,1024]" if EXECUTORS else "local[2]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.local.dir": str(folder),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "America/Los_Angeles",  # which must make no difference
        "spark.task.maxFailures": "1",
        "spark.locality.wait": "0",
        "spark.driver.extraJavaOptions": QUICK_JAVA,
        "spark.executor.extraJavaOptions": QUICK_JAVA,
        # Spark's usual way starts a program for each file of a checkpoint.
        "spark.sql.streaming.checkpointFileManagerClass": PLAIN_CHECKPOINTS,
        "spark.sql.streaming.checkpoint.fileChecksum.enabled": "false",
        **UNTUNED,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_HOME", str(folder))
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_LOCAL_HOSTNAME", "127.0.0.1")
        session = SparkSession.builder.config(map=settings).getOrCreate()
    try:
        session.sparkContext.setLogLevel("OFF")
        deadline = time.monotonic() + 300
        while executors(session) < EXECUTORS and time.monotonic() < deadline:
            time.sleep(0.2)
        yield session
    finally:
        session.stop()


@pytest.fixture(scope="module")
def tuned(spark):
    """A session with Spark's own settings."""
    session = spark.newSession()
    for setting in UNTUNED:
        session.conf.unset(setting)
    return session


def executors(session):
    return len(session.sparkContext._jsc.sc().statusTracker().getExecutorInfos()) - 1  # the driver


def spread(spark, columns, partitions=2):
    return spark.createDataFrame(pa.table(columns)).repartition(partitions)


def drifting_log(rows=3000, start="2024-03-20", days=20):
    """Sorted by time. The best model changes half way."""
    rng = np.random.default_rng(0)
    times = np.datetime64(start, "us") + np.sort(rng.integers(days * 86_400_000_000, size=rows))
    noise, late = rng.exponential(size=(3, rows)), np.arange(rows) > rows / 2
    return {
        "t": pa.array(times, UTC_MICROS),
        "a": noise[0] + late,
        "b": noise[1] + 0.5,
        "c": noise[2] + 0.8,
    }


def from_summaries(summaries, models=MODELS, **options):
    monitor = sa.Monitor(models, **options)
    for summary in summaries:
        monitor.update_summary(summary)
    monitor.close_period()
    return monitor


def from_rows(log, models=MODELS, *, w=None, **options):
    monitor = sa.Monitor(models, **options)
    monitor.update_many({name: log[name] for name in models}, t=log["t"], w=w)
    monitor.close_period()
    return monitor


def leaves(tree):
    if not isinstance(tree, dict | list):
        return [tree]
    branches = tree.values() if isinstance(tree, dict) else tree
    return [leaf for branch in branches for leaf in leaves(branch)]


def assert_same(actual, expected):
    def everything(monitor):
        gaps = [monitor.gap(a, b) for a in monitor.models for b in monitor.models[-2:] if a != b]
        return leaves([each.to_dict() for each in (monitor.snapshot(), *gaps, *monitor.events)])

    assert everything(actual) == [
        pytest.approx(leaf, rel=1e-9, abs=1e-12) if isinstance(leaf, float) else leaf
        for leaf in everything(expected)
    ]


@pytest.mark.parametrize("weighted", [False, True])
def test_a_messy_log_gives_the_single_machine_answer_however_it_is_partitioned(spark, weighted):
    log, rng = drifting_log(), np.random.default_rng(1)
    log["a"][[5, 900, 2990, 2991]] = np.inf, -np.inf, 1e200, np.nan
    log["a"][10] = 1e100  # the largest that counts
    log["b"] = pa.array(log["b"], mask=rng.random(3000) < 0.2)
    log["c"][300:700] = np.nan  # whole periods
    log["w"] = rng.lognormal(size=3000) * rng.choice([0, 1e-200, 1, 1, 1], size=3000)
    log["w"][1000:1400] = 0
    options = {"period": "1d", "timezone": "Europe/Paris"}
    frame = spark.createDataFrame(pa.table(log))
    for partitioned in frame.coalesce(1), frame.repartition(7):
        weight = "w" if weighted else None
        summaries = summarize(partitioned, MODELS, time="t", weight=weight, **options)
        for rule in sa.DefaultRule(), sa.PaperRule(), sa.FixedWindow(19):
            expected = from_rows(log, w=log.get(weight), rule=rule, **options)
            assert_same(from_summaries(summaries, rule=rule, **options), expected)
    assert expected.snapshot().failed == {"a": 3, "b": 0, "c": 0}
    assert len(summaries) == expected.snapshot().periods == 21


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_large_offset_costs_no_accuracy(tuned, weight):
    rows = 100_000
    ids = np.arange(rows)
    log = {"a": 1e8 + 0.1 + ids % 3, "b": 1e8 + 0.1 + ids % 3 + 1e-6 * (ids % 2), "w": 1 + ids % 5}
    log["c"] = np.full(rows, 0.1)
    (summary,) = summarize(spread(tuned, log), MODELS, weight=weight)
    monitor = from_summaries([summary], period=None, rule=sa.PaperRule())
    weights = log["w"] if weight else np.ones(rows)
    size = weights.sum() ** 2 / (weights**2).sum()
    for estimate, offset, values in [
        (monitor.estimate("a"), 1e8, log["a"] - 1e8),
        (monitor.gap("b", "a"), 0, log["b"] - log["a"]),
    ]:
        noise = math.sqrt(np.cov(values, aweights=weights) * 2 * math.log(20) / size)
        mean = offset + np.average(values, weights=weights)
        assert estimate.value == pytest.approx(mean, rel=1e-9 if not offset else 1e-15, abs=0)
        assert estimate.noise == pytest.approx(noise, rel=1e-6, abs=0)
    assert (monitor.estimate("c").value, monitor.estimate("c").noise) == (0.1, 0)
    assert (summary.samples, summary.time) == (rows, None)


@pytest.mark.parametrize(
    ("period", "timezone", "start", "days"),
    [
        ("1h", "Europe/Paris", "2024-10-26", 2),  # an hour repeats
        ("1h", "Australia/Lord_Howe", "2024-04-06", 2),  # by half an hour
        ("90min", "America/New_York", "2024-11-02", 2),  # back into a period that has ended
        ("1d", "Pacific/Apia", "2011-12-27", 6),  # a day is skipped
        ("1w", "America/Sao_Paulo", "1964-01-01", 2500),  # before 1970, through many changes
        ("3mo", "-09:30", "1968-06-01", 900),
        ("7min", "Asia/Kathmandu", "1969-12-31", 2),
    ],
)
def test_periods_follow_the_calendar(spark, period, timezone, start, days):
    log, options = drifting_log(start=start, days=days), {"period": period, "timezone": timezone}
    summaries = summarize(spread(spark, log), MODELS, time="t", **options)
    assert_same(from_summaries(summaries, **options), from_rows(log, **options))


# About the hour that is skipped in Paris, the one skipped in Los Angeles, and a repeated one.
WALL_TIMES = [
    dt.datetime(2024, 3, 10, 2, 30),
    dt.datetime(2024, 3, 31, 1, 59, 59, 999_999),
    dt.datetime(2024, 3, 31, 2, 30),
    dt.datetime(2024, 3, 31, 3, 45),
    dt.datetime(2024, 10, 27, 2, 59, 59, 500_000),
    dt.datetime(2024, 10, 27, 3),
]


@pytest.mark.parametrize(
    "times",
    [
        WALL_TIMES,
        [dt.date(1969, 12, 31), dt.date(2024, 3, 31), dt.date(2024, 4, 1)],
        [-0.25, 1711846799.999999, 1711846800.0],
        [
            "2024-03-10",
            "2024-03-10 02:30",
            "2024-03-31T02:30:00.25",
            "2024-04-01T00:00Z",
            "2024-04-02T00:00:01.5-09:30",
            "2024-04-04T00:00:00+0545",
            "2024-04-05T00:00:00+02",
        ],
    ],
    ids=["naive", "dates", "seconds", "text"],
)
def test_times_are_read_as_the_monitor_reads_them(spark, tmp_path, times):
    # Through a file, which keeps naive times naive.
    pq.write_table(pa.table({"t": times * 2, "a": [1] * 2 * len(times)}), tmp_path / "log.parquet")
    summaries = summarize(
        spark.read.parquet(str(tmp_path)), ["a"], time="t", timezone="Europe/Paris"
    )
    expected = [sa.Summary.of([1], t=t, timezone="Europe/Paris").time for t in times]
    assert [each.time.isoformat() for each in summaries] == [t.isoformat() for t in expected]
    assert {each.samples for each in summaries} == {2}


def test_segments_with_awkward_column_names(spark):
    log = drifting_log(days=5)
    models = ["a.b `c`", "A.B `C`", "'); DROP TABLE x; --\n${env:HOME}\\"]
    log = dict(zip(["t", *models], log.values(), strict=True))
    log["weight"] = np.random.default_rng(1).uniform(size=3000)
    log["*"] = np.array(["it's", None, ""])[np.arange(3000) % 3]
    segments = summarize(spread(spark, log), models, time="t", period="1d", weight="weight", by="*")
    assert set(segments) == {"it's", None, ""}
    for segment, summaries in segments.items():
        part = pa.table(log).filter(log["*"] == segment)
        expected = from_rows(part, models, w=part["weight"], period="1d")
        assert_same(from_summaries(summaries, models, period="1d"), expected)


def test_many_models_and_every_type_of_number(spark):
    rng = np.random.default_rng(0)
    log = {str(model): rng.normal(size=4) for model in range(40)} | {
        "0": [True, False, None, True],
        "1": [2**62, 2**62, 0, -1],
        "2": [decimal.Decimal("0.25")] * 4,
        "3": np.float32([0.1, 0.2, 0.3, 0.4]),
        "by": [math.nan] * 4,
    }
    segments = summarize(spread(spark, log), range(40), by="by")
    expected = sa.Summary.of({model: log[str(model)] for model in range(40)})
    assert_same(
        *(from_summaries(each, range(40), period=None) for each in (segments[math.nan], [expected]))
    )


def test_no_rows_give_no_summaries(spark):
    empty = spread(spark, drifting_log(rows=2)).where("a < 0")
    assert summarize(empty, MODELS, time="t", period="1d", timezone="Europe/Paris") == []


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (["los"], {}, "no column is named 'los'; expected one such as: loss"),
        (["twice"], {}, "2 columns are named 'twice'"),
        (["text"], {}, "'text' is of type string, not fit for losses"),
        ("loss", {}, "a list of names"),
        (["loss"], {"by": ["text"]}, "given by its name"),
        (["loss"], {"period": "1d"}, "need times"),
        (["loss"], {"period": 100}, "no order to count"),
        (["loss"], {"time": "text"}, "'text' has times that are .* such as '01/03/2024'"),
        (["loss"], {"time": "millis"}, "such as '1709251200000'; numbers are read as seconds"),
        (["loss"], {"time": "gaps", "period": "1mo"}, "'gaps' has times .* such as None"),
        (["loss"], {"weight": "gaps"}, "in the column 'gaps', a weight must .* not nan"),
        (["loss"], {"weight": "loss"}, "in the column 'loss', a weight must .* not -1"),
    ],
)
def test_bad_input_is_named(spark, models, options, message):
    frame = spark.sql(
        "VALUES (1, '2024-03-01', 0, 1, 0, 0), (-1, '01/03/2024', 1709251200000, null, 0, 0)"
    ).toDF("loss", "text", "millis", "gaps", "twice", "twice")
    with pytest.raises((ValueError, TypeError), match=message):
        summarize(frame, models, **options)


def test_a_stream_survives_a_crash_and_a_replay(spark, tmp_path, caplog):
    from pyspark.errors import StreamingQueryException

    log, state, source = pa.table(drifting_log()), tmp_path / "monitor.npz", tmp_path / "source"
    # The second batch brings late rows too.
    batches = [
        log.take([*range(200), *range(300, 1000)]),
        log.take([*range(200, 300), *range(1000, 3000)]),
    ]
    source.mkdir()
    stream = spark.readStream.schema("t timestamp, a double, b double, c double").parquet(
        str(source)
    )
    seen = []

    def run(monitor, checkpoint, *, crash=False):
        sink = MonitorSink(monitor, time="t", weight="c", save_to=state)

        def each(batch, batch_id):
            seen.append(batch_id)
            sink(batch, batch_id)
            if crash:
                raise RuntimeError("before Spark commits")

        writer = stream.dropDuplicates().writeStream.foreachBatch(each).trigger(availableNow=True)
        query = writer.option("checkpointLocation", str(tmp_path / checkpoint)).start()
        query.awaitTermination()
        return sum(progress.numInputRows for progress in query.recentProgress)

    pq.write_table(batches[0], source / "0.parquet")
    with pytest.raises(StreamingQueryException, match="before Spark commits"):
        run(sa.Monitor(MODELS, period="1d"), "first", crash=True)
    pq.write_table(batches[1], source / "1.parquet")
    restarted = sa.Monitor.load(state)
    run(restarted, "first")
    assert seen == [0, 0, 1]
    restarted.close_period()
    arrived = pa.concat_tables(batches)
    assert_same(restarted, from_rows(arrived, w=arrived["c"], period="1d"))

    # A new query numbers its batches from 0, and is no replay. Its source is read only once.
    assert run(restarted, "second") == 3000
    restarted.close_period()
    assert restarted.snapshot().samples == 6000
    assert "never saw" not in caplog.text
    with pytest.raises(ValueError, match="give a MonitorSink"):
        summarize(stream, MODELS)


def start_query(spark, folder, checkpoint, each):
    stream = spark.readStream.schema("a double").parquet(str(folder / "source"))
    writer = stream.writeStream.foreachBatch(each).trigger(availableNow=True)
    return writer.option("checkpointLocation", str(folder / checkpoint)).start()


def add_file(folder, number):
    (folder / "source").mkdir(exist_ok=True)
    pq.write_table(pa.table({"a": [1.0]}), folder / "source" / f"{number}.parquet")


def test_worker_threads_count_every_batch_once(spark, tmp_path, caplog):
    monitor = sa.Monitor(["a"], period=None)
    sink = MonitorSink(monitor)

    def samples_after(checkpoint, *, crash=False, remake=lambda batch: batch):
        def each(batch, batch_id):
            pool.submit(sink, remake(batch), batch_id).result()
            if crash:
                raise RuntimeError("before Spark commits")

        start_query(spark, tmp_path, checkpoint, each).awaitTermination()
        return monitor.snapshot().samples

    with ThreadPoolExecutor(1) as pool:
        add_file(tmp_path, 0)
        assert samples_after("first") == 1
        assert samples_after("second") == 2
        assert samples_after("third", remake=lambda batch: spark.range(1).join(batch)) == 3
        # A thread may have been told of a query that has ended.
        pool.submit(spark.sparkContext.setLocalProperty, "sql.streaming.queryId", "old").result()
        add_file(tmp_path, 1)
        with pytest.raises(Exception, match="before Spark commits"):
            samples_after("first", crash=True)
        assert samples_after("first") == 4

        # Older saves name no query, and this one has counted the batch that comes next.
        core_of(monitor).bookmarks = {"spark//": 1}
        assert samples_after("second") == 4
    assert "never saw" not in caplog.text


def test_worker_threads_tell_apart_queries_at_the_same_batch(spark, tmp_path):
    monitor, both = sa.Monitor(["a"], period=None), threading.Barrier(2, timeout=120)
    sink = MonitorSink(monitor)

    def each(batch, batch_id):
        with ThreadPoolExecutor(1) as pool:
            both.wait()
            with pytest.raises(RuntimeError, match="2 queries are at batch 0"):
                pool.submit(sink, spark.range(1).join(batch), batch_id).result()
            both.wait()
            pool.submit(sink, batch.join(spark.range(1)), batch_id).result()
        MonitorSink(monitor, name="own thread")(spark.range(1).join(batch), batch_id)

    add_file(tmp_path, 0)
    for query in [start_query(spark, tmp_path, name, each) for name in ("one", "two")]:
        query.awaitTermination()
    assert monitor.snapshot().samples == 4


def test_a_batch_counts_wholly_or_not_at_all(spark):
    log, copies = drifting_log(), []
    options = {"period": "1d", "tolerance": 1.2}
    monitor = sa.Monitor(MODELS, on_event=lambda _: copies.append(pickle.dumps(monitor)), **options)
    sink, good = MonitorSink(monitor, time="t"), spread(spark, log)
    with pytest.raises(Exception, match="lost a disk"):
        sink(good.selectExpr("t", "a", "b", "if(c > 6, raise_error('lost a disk'), c) c"), 0)
    sink(good, 0)
    # Even a callback, which may well save, sees the batch whole and knows it again.
    copy = pickle.loads(copies[0])
    MonitorSink(copy, time="t")(good, 0)
    for each in monitor, copy:
        each.close_period()
        assert_same(each, from_rows(log, **options))

    cramped = sa.Monitor(MODELS, period="1min", rule=sa.PaperRule(), memory_budget=100_000)
    with pytest.raises(ValueError, match="memory budget"):
        MonitorSink(cramped, time="t")(good, 0)
    cramped.close_period()
    assert cramped.snapshot().samples == 0


def test_without_a_duration_each_batch_is_a_period(spark, caplog):
    monitor = sa.Monitor(["b", "new", "a"], period=None, rule=sa.FixedWindow(1))
    batch = spread(spark, {"t": [10, 20], "a": [0, 10], "b": [3, 3], "w": [9, 1]})
    sink = MonitorSink(monitor, time="t", weight="w")
    sink(batch, 0)
    sink(batch.where("false"), 1)
    assert "never saw" not in caplog.text
    MonitorSink(monitor, weight="w", name="another")(batch, 1)
    assert "never saw batches 0 to 0" in caplog.text
    snapshot = monitor.snapshot()
    assert (snapshot.periods, snapshot.samples, snapshot.last_time.timestamp()) == (2, 4, 20)
    assert (snapshot.best, snapshot.models["a"].value, snapshot.unscored["new"]) == ("a", 1, 4)


def test_a_sink_fills_segments_as_the_rows_would(spark):
    log, options = drifting_log(), {"period": "1d", "tolerance": 1.2}
    regions = np.random.default_rng(1).choice(np.array(["eu", "us", None]), len(log["a"]))
    log["a"] += regions == "eu"
    monitor, expected = sa.Monitor(MODELS, **options), sa.Monitor(MODELS, **options)
    sink, table = MonitorSink(monitor, time="t", by="region"), pa.table(log | {"region": regions})
    for batch_id, start in [(0, 0), (1, 1000), (1, 1000), (2, 2000)]:
        sink(spread(spark, table.slice(start, 1000)), batch_id)
    expected.update_many({name: log[name] for name in MODELS}, t=log["t"], segment=regions)
    for each in monitor, expected:
        each.close_period()
    assert set(monitor.segments) == {"eu", "us"}
    assert monitor.snapshot().samples == len(regions)
    for name, segment in monitor.segments.items():
        assert_same(segment, expected.segments[name])


def test_without_times_a_batch_falls_in_the_present(spark):
    monitor, before = sa.Monitor(["id"], period="1h"), dt.datetime.now(dt.UTC)
    MonitorSink(monitor)(spark.range(3), 0)
    monitor.close_period()
    assert before <= monitor.snapshot().last_time <= dt.datetime.now(dt.UTC)
    with pytest.raises(ValueError, match="no column is named 'id'"):
        MonitorSink(monitor)(spark.range(3).toDF("other"), 1)


def test_a_model_may_be_removed_while_the_cluster_works(spark):
    monitor = sa.Monitor(["a", "b"], period=None)

    class Interrupted(MonitorSink):
        def _summarize(self, batch, models):
            if "a" in monitor.models:
                monitor.remove("a")
            return super()._summarize(batch, models)

    Interrupted(monitor)(spark.sql("SELECT 1 a, 2 b"), 0)
    assert (monitor.snapshot().samples, monitor.estimate("b").value) == (1, 2)


def test_what_cannot_work_is_refused_at_once():
    with pytest.raises(ValueError, match="no order to count periods of 1"):
        MonitorSink(sa.Monitor(MODELS))
    with pytest.raises(TypeError, match="a copy of its monitor"):
        pickle.dumps(MonitorSink(sa.Monitor(MODELS, period=None)))
    with pytest.raises(TypeError, match="expected a Spark DataFrame"):
        summarize(pa.table({"a": [1]}), ["a"])


def test_the_manual_runs(tuned, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "spark.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {"spark": tuned}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, names)
    names["live"].close_period()
    assert_same(names["live"], names["overall"])


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="needs Linux's /proc")
def test_the_cluster_has_its_executors_and_listens_on_loopback_alone(spark):
    def family(pid):
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [child for each in lists for child in each.read_text().split()]
        return [pid, *(member for child in children for member in family(child))]

    processes = family(spark.sparkContext._gateway.proc.pid)
    files = {file.resolve().name for pid in processes for file in Path(f"/proc/{pid}/fd").iterdir()}
    sockets = [
        line.split()
        for table in Path("/proc/net").glob("tcp*")
        for line in table.read_text().splitlines()[1:]
    ]
    listening = [row[1] for row in sockets if row[3] == "0A" and f"socket:[{row[9]}]" in files]
    # 127.0.0.1 as the kernel writes it, for IPv4 and mapped into IPv6.
    loopback = {"0100007F", "0000000000000000FFFF00000100007F"}
    assert {address.split(":")[0] for address in listening} <= loopback
    assert executors(spark) == EXECUTORS
    assert len(listening) > len(processes) > EXECUTORS
