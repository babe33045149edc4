"""However a log is saved, it reads as the same samples."""

import bz2
import codecs
import csv
import gzip
import io
import json
import lzma
import random
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import stream_assess as sa
from stream_assess import logs
from stream_assess.logs._formats import text_files
from tests.logs.support import (
    NAMES,
    ROWS,
    as_csv,
    as_json_lines,
    assert_reads_as_rows,
    whole,
    write,
)

CLEAN = as_csv()
LINES = CLEAN.splitlines(keepends=True)
RECORDS = [json.loads(line) for line in as_json_lines().splitlines()]
FRAME = pd.DataFrame(ROWS, columns=NAMES)


def european(value, thousands=""):
    return f"{value:,}".replace(",", "_").replace(".", ",").replace("_", thousands)


def inserted(index, text):
    return "".join([*LINES[:index], text, *LINES[index:]])


def zipped(**members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        for name, text in members.items():
            file.writestr(name, text)
    return archive.getvalue()


SAME = {
    "clean": CLEAN,
    "semicolons": as_csv(delimiter=";"),
    "tabs": as_csv(delimiter="\t"),
    "pipes": as_csv(delimiter="|"),
    "spaces": as_csv(delimiter=" ", quoting=csv.QUOTE_NONNUMERIC),
    "all quoted": as_csv(quoting=csv.QUOTE_ALL),
    "spaces around cells": CLEAN.replace(",", " ,  "),
    "decimal commas": as_csv(delimiter=";", number=european),
    "quoted decimal commas": as_csv(number=european),
    "thousands commas": as_csv(number="{:,}".format),
    "thousands points": as_csv(delimiter=";", number=lambda value: european(value, ".")),
    "thousands spaces": as_csv(delimiter=";", number=lambda value: european(value, "\u202f")),
    "exponents": as_csv(number="{:.10E}".format),
    "UTF-8 mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": as_csv(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "UTF-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "UTF-16 unmarked": CLEAN.encode("utf-16-le"),
    "UTF-16 big-endian, unmarked": CLEAN.encode("utf-16-be"),
    "UTF-32 unmarked": CLEAN.encode("utf-32-le"),
    "UTF-32 big-endian": codecs.BOM_UTF32_BE + CLEAN.encode("utf-32-be"),
    "UTF-32 big-endian, unmarked": CLEAN.encode("utf-32-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "CRLF": as_csv(lineterminator="\r\n"),
    "CR": as_csv(lineterminator="\r"),
    "CR CR LF": as_csv(lineterminator="\r\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 9),
    "no last line end": CLEAN.rstrip(),
    "title": "Forecasts, 2024 (final)\n\n" + CLEAN,
    "padded title": "Forecasts,,,,\nExported,2024-02-01,,,\n,,,,\n" + CLEAN,
    "comments": "# made by a script; do not edit\n" * 80 + CLEAN,
    "group names": ",,truth,models,\n" + CLEAN,
    "separator hint": "sep=;\n" + as_csv(delimiter=";"),
    "empty rows": inserted(9, "\n,,,,\n  \n , , , ,\n") + ",,,,,,,\n\n",
    "short row": CLEAN.replace(",\n", "\n"),
    "long rows": CLEAN.replace("\n", ",,\n", 20),
    "header's case and spaces": as_csv(names=[f" {name.upper()} " for name in NAMES]),
    "frame's index": FRAME.to_csv(),
    "unused column with gaps": as_csv(
        [[*r, "x" * (i % 2)] for i, r in enumerate(ROWS)], names=[*NAMES, "c"]
    ),
    "line breaks in cells": as_csv([[*row, 'a\n"b",\nc'] for row in ROWS], names=[*NAMES, "c"]),
    "shuffled": as_csv(random.Random(0).sample(ROWS, len(ROWS))),
    "newest first": as_csv(ROWS[::-1]),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped(one=as_csv(ROWS[:9]), two=as_json_lines(ROWS[9:]), **{"__MACOSX/x": "\0"}),
    "JSON Lines": as_json_lines(),
    "JSON Lines with gaps": "// log\n" + as_json_lines().replace("\n", "\r\n\n"),
    "JSON Lines with NaN": as_json_lines().replace("null", "NaN"),
    "JSON Lines without a key": as_json_lines().replace(', "b": null', ""),
    "JSON Lines in UTF-16, gzipped": gzip.compress(as_json_lines().encode("utf-16")),
    "JSON array": json.dumps(RECORDS),
    "indented JSON array": codecs.BOM_UTF8 + json.dumps(RECORDS, indent=2).encode(),
    "Parquet": FRAME.to_parquet(),
    "Parquet with an index": FRAME.set_axis(range(100, 20, -2)).to_parquet(index=True),
    "Parquet, gzipped": gzip.compress(FRAME.to_parquet()),
    **{f"missing as {na}": as_csv(missing=na) for na in ("NA", "n/a", "NULL", "#N/A", "-", "\\N")},
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_reads_the_same(tmp_path, form):
    log = assert_reads_as_rows(write(tmp_path, SAME[form], "log"))
    assert not log.skipped


@pytest.mark.parametrize("form", ["title", "padded title", "comments", "group names", "tabs"])
def test_the_header_is_found_without_any_name_to_look_for(tmp_path, form):
    log = logs.read(write(tmp_path, SAME[form]))
    assert log.models == ("actual", "a", "b")
    np.testing.assert_array_equal(whole(log), np.array([row[2:] for row in ROWS], float))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (CLEAN + "Total,,1,2,3\n", "a row of totals"),
        (CLEAN + "Source: our own records,,,,\n", "a line of text, not a row of the table"),
        (inserted(20, LINES[0]), "the header again"),
        (inserted(20, ",North,1,2,3\n"), "no time"),
        (inserted(20, "2024-01-09,North,NA,2,3\n"), "no target"),
        (inserted(20, "9999-01-01,North,1,2,3\n"), "a time over ten years ahead"),
    ],
)
def test_rows_that_are_no_samples_are_counted(tmp_path, text, reason):
    assert dict(assert_reads_as_rows(write(tmp_path, text)).skipped) == {reason: 1}


def test_surplus_cells_are_noted(tmp_path):
    text = CLEAN.replace(LINES[5], LINES[5].replace("\n", ",checked\n"))
    [note] = assert_reads_as_rows(write(tmp_path, text)).notes
    assert "1 row with more cells" in note
    assert note.endswith("row 6")


@pytest.mark.parametrize(
    ("text", "models", "losses"),
    [
        ("loss\n1,5\n2,25\n", ["loss"], [[1.5], [2.25]]),
        ("a;b\n1,5;2,5\n3,5;4,5\n", ["a", "b"], [[1.5, 2.5], [3.5, 4.5]]),
        ("0.5,1.5\n2.5,3.5\n", ["column1", "column2"], [[0.5, 1.5], [2.5, 3.5]]),
        ("x,0.5\ny,2.5\n", ["column2"], [[0.5], [2.5]]),
        (",0,1\n0,0.5,1.5\n1,2.5,3.5\n", ["0", "1"], [[0.5, 1.5], [2.5, 3.5]]),
        ("a  b\n0.5  1.5\n2.5 3.5\n", ["a", "b"], [[0.5, 1.5], [2.5, 3.5]]),
        ("# a,b\n0.5,1.5\n", ["a", "b"], [[0.5, 1.5]]),
        ("id,a\nx,1\ny,\nz,3\n", ["a"], [[1], [np.nan], [3]]),
        ("a,A\n1,2\n", ["a", "A"], [[1, 2]]),
        ('{"p": {"a": 1, "b/c": 2}, "ok": true}\n', ["p.a", "p.b/c"], [[1, 2]]),
        ('{"a": 1.234, "b": "1.234"}\n{"a": "2,5", "b": 2}', ["a", "b"], [[1.234, 1234], [2.5, 2]]),
    ],
)
def test_small_and_bare_tables(tmp_path, text, models, losses):
    log = logs.read(write(tmp_path, text))
    assert list(log.models) == models
    np.testing.assert_array_equal(whole(log), losses)


def test_another_encoding_can_be_named(tmp_path):
    path = write(tmp_path, "модель\n1\n".encode("cp1251"))
    assert logs.read(path, encoding="cp1251").models == ("модель",)
    assert "encoding=" in logs.read(path).notes[0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_the_encoding_of_a_tiny_file(tmp_path, encoding):
    log = logs.read(write(tmp_path, "é\n1\n".encode(encoding)))
    assert (log.models, log.notes) == (("é",), ())


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("form", ["CSV", "JSON Lines", "JSON array"])
def test_the_first_accent_may_come_late(tmp_path, form, encoding):
    rows = [{"city": "Bern", "a": 1, "note": "x" * 1000}] * 5000  # more than a block
    rows += [{"city": "Zürich", "a": 2, "note": ""}]
    lines = [json.dumps(row, ensure_ascii=False) for row in rows]
    forms = {
        "CSV": as_csv([row.values() for row in rows], names=list(rows[0])),
        "JSON Lines": "\n".join(lines),
        "JSON array": f"[{','.join(lines)}]",
    }
    log = logs.read(write(tmp_path, forms[form].encode(encoding)), by="city")
    assert (log.segments, len(log)) == (("Bern", "Zürich"), 5001)


def test_a_late_stray_byte_leaves_the_rest_utf_8(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 512)
    text = ("city,modèle\n" + "Zürich,1\n" * 1000).encode() + "Zürich,2\n".encode("cp1252")
    log = logs.read(write(tmp_path, text), by="city")
    assert (log.models, log.segments) == (("modèle",), ("Zürich", "Z\ufffdrich"))
    assert "bytes that are not utf-8" in log.notes[0]


def test_a_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx", {"default_date_format": "d/m/yy h:mm"}) as book:
        book.add_worksheet("About").write_column(0, 0, ["Read me", "first", "please"])
        sheet = book.add_worksheet("Log")
        sheet.write(1, 1, "Forecasts")
        for number, row in enumerate([NAMES, *ROWS, ["Total", None, 1, 2, 3]]):
            sheet.write_row(3 + number, 1, row)
        mixed = book.add_worksheet("Mixed")
        mixed.write_column(0, 0, ["x", 1.23456789e-12, 1.234, "1.234", "2,5", "n/a"])
        mixed.write_column(0, 1, ["y", 1, 2, 3, "oops", 5])
    path = tmp_path / "log.xlsx"
    assert dict(assert_reads_as_rows(path).skipped) == {"a row of totals": 1}
    values = whole(logs.read(path, sheet="mixed", models="x"))[:, 0]
    np.testing.assert_array_equal(values, [1.23456789e-12, 1.234, 1234, 2.5, np.nan])
    with pytest.raises(logs.LogError, match="row 5, column 'y'"):
        logs.read(path, sheet="Mixed")
    with pytest.raises(logs.LogError, match="did you mean 'Log'"):
        logs.read(path, sheet="Logs")


def test_parquet_types(tmp_path):
    table = pa.table(
        {
            "when": pa.array([86_400 * 10**9], pa.timestamp("ns", "Asia/Tokyo")),
            "tags": [["x"]],
            "p": [{"a": 1, "b": 0.5}],
            "c": pa.array([3], pa.decimal128(9, 2)),
            "kind": pa.array(["k"]).dictionary_encode(),
        }
    )
    pq.write_table(table, tmp_path / "log[1].parquet")
    log = logs.read(tmp_path / "log[1].parquet", time="when", by="kind", timezone="Europe/Paris")
    assert (log.models, log.segments) == (("p.a", "p.b", "c"), ("k",))
    assert (whole(log).tolist(), whole(log, "time").tolist()) == ([[1, 0.5, 3]], [86_400])


def test_a_partitioned_folder(tmp_path):
    FRAME.to_parquet(tmp_path / "log", partition_cols=["region"])
    write(tmp_path / "log", "", "_SUCCESS")
    assert_reads_as_rows(tmp_path / "log")


def test_files_may_differ_in_format_order_and_spelling(tmp_path):
    backwards = as_csv([row[::-1] for row in ROWS[:10]], names=[n.title() for n in NAMES[::-1]])
    paths = [
        write(tmp_path, as_csv(ROWS[10:20], delimiter=";", number=european), "1.csv"),
        write(tmp_path, backwards, "2.csv"),
        write(tmp_path, as_json_lines(ROWS[20:]), "3.jsonl"),
        write(tmp_path, "", "4.csv"),
    ]
    log = assert_reads_as_rows([paths[0], tmp_path / "*.*"])  # the first is not read twice
    assert "4.csv" in log.notes[0]


def test_files_without_times_are_in_natural_order(tmp_path):
    for part in (10, 2, 1):
        write(tmp_path, f"a\n{part}\n", f"part-{part}.csv")
    assert whole(logs.read(tmp_path / "part-*.csv")).ravel().tolist() == [1, 2, 10]


@pytest.mark.parametrize("models", [(), ("a", "b")])
def test_a_model_may_be_missing_from_some_files(tmp_path, models):
    paths = write(tmp_path, "a\n1\n", "1.csv"), write(tmp_path, "b,a\n3,2\n", "2.csv")
    np.testing.assert_array_equal(whole(logs.read(paths, models=models)), [[1, np.nan], [2, 3]])


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_names_are_never_sql(tmp_path, suffix):
    names = ['a"; DROP TABLE t; --', "b') OR 1=1", "*", "$.x", "#1"]
    frame = pd.DataFrame([[1.0, 2.0, 3.0, 4.0, 6.0]], columns=names)
    forms = {
        "csv": frame.to_csv(index=False),
        "jsonl": frame.to_json(orient="records", lines=True),
        "parquet": frame.to_parquet(),
    }
    write(tmp_path, "x\n1\n", f"it's x; --.{suffix}")
    log = logs.read(write(tmp_path, forms[suffix], f"it's *; --.{suffix}"), target="#1")
    assert (list(log.models), whole(log).tolist()) == (names[:4], [[25, 16, 9, 4]])


@pytest.mark.parametrize(("encoding", "nuls"), [("utf-8", 16), ("utf-16-le", 64)])
def test_a_run_of_nuls_says_nothing_of_the_encoding(tmp_path, encoding, nuls):
    head, rest = ("größe,b\n0.1,0.2\n".encode(encoding), ("\n" + "0.1,0.2\n" * 50).encode(encoding))
    (tmp_path / "log.csv").write_bytes(head + bytes(nuls) + rest)
    log = logs.read(tmp_path / "log.csv", skip_bad_rows=True)
    assert log.models == ("größe", "b")
    assert len(log) >= 51


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16-le", "utf-32-be"])
@pytest.mark.parametrize("zeros", [4, 64, 4100])
def test_the_zeros_that_a_crash_leaves_do_not_change_the_encoding(tmp_path, encoding, zeros):
    text = "a,b,city\n" + "1,2,Paris\n" * 50 + "1,2,Zürich\n"
    (path := tmp_path / "log.csv").write_bytes(text.encode(encoding) + bytes(zeros))
    found = sa.report(path, models=["a", "b"], by="city", skip_bad_rows=True)
    assert (found.snapshot.samples, set(found.segments)) == (51, {"Paris", "Zürich"})
