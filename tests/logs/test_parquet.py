"""Parquet as Spark and its relatives write it."""

import datetime as dt
import json
import shutil
import sys
from decimal import Decimal

import deltalake
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_assess import logs
from stream_assess.logs._formats import columnar
from tests.logs.support import whole, write

BY_NAME = pa.map_(pa.string(), pa.float64())


def saved(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


@pytest.mark.parametrize("time", ["t", "meta.t"])
@pytest.mark.parametrize(("int96", "hour"), [(True, 12), (False, 3)])
def test_int96_times_are_in_utc(tmp_path, time, int96, hour):
    noon = dt.datetime(2025, 3, 1, 12)
    columns = {"t": [noon], "meta": [{"t": noon}], "a": [1.0]}
    path = saved(tmp_path / "log", columns, use_deprecated_int96_timestamps=int96)
    log = logs.read(path, time=time, timezone="Asia/Tokyo")
    assert whole(log, "time") == [noon.replace(hour=hour, tzinfo=dt.UTC).timestamp()]


def test_names_that_differ_only_in_case(tmp_path):
    columns = {"Y": [1.0], "y": [3.0], "y_1": [6.0], "p": [{"A": 4.0, "a": 5.0}]}
    log = logs.read(saved(tmp_path / "log", columns), target="y")
    found = dict(zip(log.models, whole(log)[0], strict=True))
    assert found == {"Y": 4, "y_1": 9, "p.A": 1, "p.a": 4}


@pytest.mark.parametrize("models", [(), ("p.a", "p.b")])
def test_a_map_has_a_column_for_each_key(tmp_path, monkeypatch, models):
    monkeypatch.setattr(columnar, "_ROWS_OF_MAPS", 2)
    cells = pa.array([{"a": 2}, None, {"b": 4, "a": 3}, {}, {"b": 1}], BY_NAME)
    log = logs.read(saved(tmp_path / "log", {"p": cells, "y": [1] * 5}), target="y", models=models)
    assert log.models == ("p.a", "p.b")
    nan = np.nan
    np.testing.assert_equal(whole(log), [[1, nan], [nan, nan], [4, 9], [nan, nan], [nan, 0]])


def test_maps_and_structs_within_each_other(tmp_path):
    kind = pa.struct({"by": pa.map_(pa.string(), pa.struct({"mean": pa.float64()}))})
    tags = pa.array([{"zone": "north"}], pa.map_(pa.string(), pa.string()))
    columns = {"p": pa.array([{"by": {"a": {"mean": 2}}}], kind), "tags": tags}
    log = logs.read(saved(tmp_path / "log", columns), by="tags.zone")
    assert (log.models, log.segments, whole(log).tolist()) == (("p.by.a.mean",), ("north",), [[2]])


@pytest.mark.parametrize("models", [(), ("a",)])
@pytest.mark.parametrize(
    "cells",
    [
        pa.array([{"0": 0.25, "1": 0.75}]),
        pa.array([{0: 0.25, 1: 0.75}], pa.map_(pa.int32(), pa.float32())),
        pa.array([[0.25, 0.75]]),
        pa.StructArray.from_arrays(  # in Spark's order, which older pyarrow loses from a dict
            [[1], [2], [[0]], [[0.25, 0.75]]], ["type", "size", "indices", "values"]
        ),
    ],
)
def test_probabilities_of_classes(tmp_path, cells, models):
    path = saved(tmp_path / "log", {"y": [0], "a": cells})
    log = logs.read(path, target="y", loss="log", models=models)
    assert (log.models, whole(log).item()) == (("a",), pytest.approx(np.log(4)))


def test_a_map_of_too_many_keys_matters_only_if_it_may_hold_models(tmp_path):
    features = pa.array([dict.fromkeys(map(str, range(10_001)), 1.0)], BY_NAME)
    path = saved(tmp_path / "log", {"features": features, "a": [1.0]})
    with pytest.raises(logs.LogError, match=r"10,000 different keys.*models="):
        logs.read(path)
    assert logs.read(path, models="a").models == ("a",)


@pytest.mark.parametrize("given", ["", "data", "data/1.parquet", "**/*.parquet", "../table.zip"])
@pytest.mark.parametrize(
    ("kind", "mark"),
    [
        ("Iceberg", "metadata/00001-7a1e.metadata.json"),
        ("Iceberg", "metadata/v2.gz.metadata.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
    ],
)
def test_tables_that_keep_old_rows_are_refused(tmp_path, kind, mark, given):
    table = tmp_path / "table"
    saved(table / "data/1.parquet", {"a": [1.0]})
    write(table, "{}", mark)
    shutil.make_archive(table, "zip", table)
    with pytest.raises(logs.LogError, match=f"table of {kind}.*Export its live rows"):
        logs.read(table / given)
    assert len(logs.read(saved(tmp_path / "live.parquet", {"a": [1.0]}))) == 1


@pytest.fixture
def table(tmp_path):
    """A Delta table with the live rows 1 and 3, and a file that still holds the deleted 2."""
    folder = tmp_path / "table"
    for number in (1.0, 2.0, 3.0):
        rows = pa.table({"g": ["x y"], "t": [number], "a": [number]})
        deltalake.write_deltalake(folder, rows, partition_by="g", mode="append")
    deltalake.DeltaTable(folder).delete("a = 2")
    return folder


@pytest.mark.parametrize("given", ["", "*/*", "../table.zip"])
def test_only_the_live_files_of_a_delta_table(table, given):
    shutil.make_archive(table, "zip", table)
    log = logs.read(table / given, time="t", by="g")
    assert (whole(log).ravel().tolist(), log.segments) == ([1, 3], ("x y",))
    assert "left out 1 file" in log.notes[0]


def test_a_delta_table_whose_early_commits_are_gone(table):
    deltalake.DeltaTable(table).create_checkpoint()
    for version in range(3):
        (table / f"_delta_log/{version:020}.json").unlink()
    assert whole(logs.read(table, time="t")).ravel().tolist() == [1, 3]
    [dead] = (file for file in table.glob("g=*/*") if pq.read_table(file)["a"].to_pylist() == [2])
    with pytest.raises(logs.LogError, match="no live part"):
        logs.read(dead)


def test_a_delta_table_that_lacks_a_commit(table):
    (table / f"_delta_log/{1:020}.json").unlink()
    with pytest.raises(logs.LogError, match=r"cannot read .*_delta_log"):
        logs.read(table)


@pytest.mark.parametrize("feature", ["deletion vector", "column mapping", "shallow clone"])
def test_delta_tables_that_their_files_do_not_show(table, feature):
    lines = (table / f"_delta_log/{0:020}.json").read_text().splitlines()
    first = {kind: action for line in lines for kind, action in json.loads(line).items()}
    inline = {"storageType": "i", "sizeInBytes": 44, "cardinality": 6}
    inline["pathOrInlineDv"] = "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"
    versions = {"minReaderVersion": 3, "minWriterVersion": 7}
    features = dict.fromkeys(["readerFeatures", "writerFeatures"], ("deletionVectors",))
    mapping = {"configuration": {"delta.columnMapping.mode": "name"}}
    actions = {
        "deletion vector": {
            "protocol": versions | features,
            "remove": {"path": first["add"]["path"], "dataChange": True},
            "add": first["add"]
            | {"deletionVector": inline, "stats": json.dumps({"numRecords": 30})},
        },
        "column mapping": {"metaData": first["metaData"] | mapping},
        "shallow clone": {"add": first["add"] | {"path": (table.parent / "4.parquet").as_uri()}},
    }[feature]
    commit = "\n".join(json.dumps({kind: action}) for kind, action in actions.items())
    write(table, commit, f"_delta_log/{4:020}.json")
    with pytest.raises(logs.LogError, match="table of Delta"):
        logs.read(table)


def test_delta_without_its_extra(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(ImportError, match="'delta' extra"):
        logs.read(table)


def test_only_the_committed_files_of_a_streaming_sink(tmp_path):
    for number, batch in ((1, "9.compact"), (2, ".10.tmp"), (3, "10")):
        write(tmp_path, f'{{"a": {number}}}\n', f"part-{number}.json")
        entry = json.dumps({"path": f"file:///elsewhere/part-{number}.json", "action": "add"})
        write(tmp_path, f"v1\n{entry}", f"_spark_metadata/{batch}")
    log = logs.read(tmp_path)
    assert whole(log).ravel().tolist() == [1, 3]
    assert "left out 1 file" in log.notes[0]


def test_partitions_may_begin_with_an_underscore(tmp_path):
    for path, loss in [("_day=2025-03-02", 2.0), ("_day=2025-03-01", 1.0), ("_temporary", 9.0)]:
        saved(tmp_path / path / "part-0.parquet", {"a": [loss]})
    write(tmp_path, "", "_SUCCESS")
    log = logs.read(tmp_path, time="_day")
    assert (whole(log).tolist(), log.notes) == ([[1], [2]], ())


@pytest.mark.parametrize("kind", [pa.decimal128(5, 2), pa.decimal128(38, 18)])
def test_decimal_labels(tmp_path, kind):
    columns = {"y": pa.array([Decimal(0), Decimal(1)], kind), "a": [0, 0], "b": [0, 1]}
    log = logs.read(saved(tmp_path / "log", columns), target="y", loss="zero-one")
    assert whole(log).tolist() == [[0, 0], [1, 0]]
