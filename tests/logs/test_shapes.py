"""Files that are not one table under one header: a file a model, R's tables, nested JSON."""

import gzip
import json
import shutil

import pandas as pd
import pytest

from stream_assess import logs
from stream_assess.logs._formats import text_files
from tests.logs.support import whole, write

FRAME = pd.DataFrame({"day": ["2025-03-01", "2025-03-02"], "a": [1.5, 3.0], "b": [2.0, 6.0]})
RECORDS = FRAME.to_dict("records")


def losses(log):
    return dict(zip(log.models, whole(log).T.tolist(), strict=True))


def assert_reads_as_frame(path, **options):
    log = logs.read(path, **{"time": "day", **options})
    assert losses(log) == FRAME[["a", "b"]].to_dict("list")
    return log


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    ("column", "path"),
    [("filename", "{}.csv"), ("filename", "{}.csv.gz"), ("folder", "{}/log.csv")],
)
def test_a_file_for_each_model(tmp_path, column, path, zipped):
    runs = tmp_path / "runs"
    for model in "ab":
        text = FRAME[["day", model]].to_csv(index=False, header=["day", "loss"]).encode()
        write(runs, gzip.compress(text) if "gz" in path else text, path.format(model))
    runs = shutil.make_archive(runs, "zip", runs) if zipped else runs
    [note] = logs.read(runs, time="day").notes
    assert f'model_column="{column}"' in note
    assert assert_reads_as_frame(runs, model_column=column, value_column="loss").notes == ()
    assert logs.read(runs, time="day", by=column).notes == ()
    assert losses(logs.read(runs, time="day", where={column: "b"})) == {"loss": [2, 6]}


def test_files_that_follow_each_other_get_no_note(tmp_path):
    write(tmp_path, "t,a\n1,1\n2,1\n", "monday.csv")
    write(tmp_path, "t,a\n2,1\n3,1\n", "tuesday.csv")
    assert logs.read(tmp_path, time="t").notes == ()


def test_a_logs_own_column_comes_first_and_only_a_suffix_is_cut(tmp_path):
    write(tmp_path, "Filename,a\ncat.png,1\n", "1.csv")
    write(tmp_path, "a\n1\n", "lr0.1")
    write(tmp_path, "a\n1\n", "v1.2.csv")
    assert logs.read(tmp_path, by="filename").segments == ("cat.png", "lr0.1", "v1.2")


def test_a_new_header_need_not_have_the_columns_of_the_path(tmp_path):
    path = write(tmp_path, "t,a,b\n1,1,2\nt,b,a\n2,2,1\n")
    assert losses(logs.read(path, time="t", by="filename")) == {"a": [1, 1], "b": [2, 2]}


@pytest.mark.parametrize("separator", " \t,;")
@pytest.mark.parametrize(
    "text",
    [
        '"day" "a" "b"\n"1" "2025-03-01" 1.5 2\n"2" "2025-03-02" 3 6\n',
        '"a" "b" "day"\n"x" 1.5 2 2025-03-01\n"y" 3 6 2025-03-02\n',
        "day a b\n1 2025-03-01 1.5 2\n2 2025-03-02 3 6\n",
        "day a b\nfirst 1 1.5 2\nsecond 2 3 6\n",
        '"day" "a" "b"\n"7" 1 1.5 2\n"day" "a" "b"\n"7" 2 3 6\n',
    ],
)
def test_rows_that_begin_with_their_names(tmp_path, text, separator):
    assert_reads_as_frame(write(tmp_path, text.replace(" ", separator)))


def test_row_names_go_on_under_a_new_header(tmp_path):
    rows = '"1" 1 1.5 2\n' * 12
    path = write(tmp_path, f'"day" "a" "b"\n{rows}"day" "b" "a"\n{rows}')
    assert losses(logs.read(path, time="day"))["a"] == [1.5] * 12 + [2] * 12


@pytest.mark.parametrize("row", ["1,1,2,3", "2025-03-01,1,2,3", '"2025-03-01",1,2,3', "1 1 2 3"])
def test_an_odd_cell_that_may_be_the_last_is_refused(tmp_path, row):
    header = "day a b" if " " in row else "day,a,b"
    with pytest.raises(logs.LogError, match="give that column a name"):
        logs.read(write(tmp_path, f"{header}\n{row}\n"), time="day", models="a")


@pytest.mark.parametrize("block", [64, 2**22])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_names_of_several_lines(tmp_path, monkeypatch, end, block):
    monkeypatch.setattr(text_files, "BLOCK_BYTES", block)
    text = 'Title\nt,"a\n(MAE)","b\n\n(MAE)"\n1,1,2\n2,3,6\n'.replace("\n", end)
    log = logs.read(write(tmp_path, text), time="t")
    assert losses(log) == {"a (MAE)": [1, 3], "b (MAE)": [2, 6]}
    with pytest.raises(logs.LogError, match="row 8, column 'a"):
        logs.read(write(tmp_path, text + "3,oops,1"), time="t", models="a (MAE)")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "document",
    [
        {"version": 3, "run": {"tags": ["x"], "results": RECORDS}},
        {"notes": "x" * 20_000, "sizes": [0] * 50_000, "results": RECORDS},
        {"results": RECORDS, "links": [{"to": "next"}]},
        {"history": FRAME.to_dict("list"), "epochs": 2},
        *(json.loads(FRAME.to_json(orient=orient)) for orient in ("columns", "split")),
        json.loads(FRAME.to_json(orient="table", index=False)),
    ],
)
def test_a_table_within_json(tmp_path, document, indent, encoding):
    assert_reads_as_frame(write(tmp_path, json.dumps(document, indent=indent).encode(encoding)))


def test_comments_around_a_document(tmp_path):
    text = json.dumps({"results": RECORDS}, indent=1)
    assert_reads_as_frame(write(tmp_path, f"```json\n// exported\n{text}\n```\n"))


def test_records_get_the_named_values_around_them(tmp_path):
    for model in "ab":
        rows = [{"day": record["day"], "loss": record[model]} for record in RECORDS]
        write(tmp_path, json.dumps({"model": model, "seed": 1, "rows": rows}), model)
    assert_reads_as_frame(tmp_path, model_column="model")


def test_one_record_may_hold_a_list(tmp_path):
    path = write(tmp_path, json.dumps({**RECORDS[0], "tags": [{"size": 1}]}))
    assert losses(logs.read(path, time="day")) == {"a": [1.5], "b": [2]}


def test_several_lists_that_fit_are_named(tmp_path):
    path = write(tmp_path, json.dumps({"train": RECORDS, "test": RECORDS}))
    with pytest.raises(logs.LogError, match=r"several lists of records: '\.train', '\.test'"):
        logs.read(path, time="day")


def test_too_many_models_are_refused(tmp_path):
    names = ",".join(f"m{number}" for number in range(5001))
    path = write(tmp_path, f"t,{names}\n" + f"1{',0.5' * 5001}\n" * 6)
    with pytest.raises(logs.LogError, match=r"more than 5000 models.*models="):
        logs.read(path, time="t")
    assert losses(logs.read(path, time="t", models="m4999")) == {"m4999": [0.5] * 6}
