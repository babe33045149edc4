"""Logs whose header changes part-way down."""

import numpy as np
import pandas as pd
import pytest

from stream_assess import logs
from stream_assess.logs._formats import text_files
from tests.logs.support import whole, write

LOSSES = {"a": 1.5, "b": 2.5, "c": 3.5}
CHANGES = {
    "swapped": ["t,a,b", "t,b,a"],
    "time moved": ["t,a,b", "b,a,t"],
    "added": ["t,a,b", "t,a,b,c"],
    "dropped": ["t,a,b,c", "t,a,c"],
    "exchanged": ["t,a,b", "t,a,c"],
    "index added": ["t,a,b", ",t,a,b"],
    "and back": ["t,a,b", "t,c,a,b", "t,a,b"],
}


def joined(headers, rows):
    """So many rows under each header, and the losses of a, b and c that they hold."""
    lines, losses = [], []
    for header in headers:
        names = header.split(",")
        lines.append(header)
        for _ in range(rows):
            lines.append(",".join(str(LOSSES.get(name, len(losses))) for name in names))
            losses.append([LOSSES[model] if model in names else np.nan for model in LOSSES])
    return lines, pd.DataFrame(losses, columns=[*LOSSES]).dropna(axis=1, how="all")


def assert_holds(log, expected):
    pd.testing.assert_frame_equal(pd.DataFrame(whole(log), columns=log.models), expected)
    assert set(log.skipped) == {"the header again"}
    assert any("a new header" in note for note in log.notes)


@pytest.mark.parametrize("block", [61, 512, 2**22])
@pytest.mark.parametrize("rows", [1, 40, 600])
@pytest.mark.parametrize("change", CHANGES)
def test_each_header_holds_for_its_own_rows(tmp_path, monkeypatch, change, rows, block):
    monkeypatch.setattr(text_files, "BLOCK_BYTES", block)
    lines, expected = joined(CHANGES[change], min(rows, block))
    assert_holds(logs.read(write(tmp_path, "\r\n".join(lines)), time="t"), expected)


@pytest.mark.parametrize("change", ["added", "dropped"])
def test_a_named_model_may_be_under_only_one_header(tmp_path, change):
    lines, expected = joined(CHANGES[change], 200)
    path = write(tmp_path, "\n".join(lines))
    assert_holds(logs.read(path, time="t", models=[*LOSSES]), expected)
    with pytest.raises(logs.LogError, match="no column 'd'"):
        logs.read(path, time="t", models=["a", "d"])


def test_in_a_workbook(tmp_path):
    lines, expected = joined(CHANGES["and back"], 5)
    cells = pd.DataFrame([dict(enumerate(line.split(","))) for line in lines])
    cells.to_excel(tmp_path / "log.xlsx", header=False, index=False)
    assert_holds(logs.read(tmp_path / "log.xlsx", time="t"), expected)


def test_classes_that_are_named_like_columns_are_no_header(tmp_path):
    path = write(tmp_path, "a,b,truth\na,b,c\nb,a,a\nc,b,c\n")
    log = logs.read(path, target="truth", loss="zero-one", models=["a", "b"])
    assert whole(log).tolist() == [[1, 1], [1, 0], [0, 1]]
