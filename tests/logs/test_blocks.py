"""Logs of many blocks: nothing depends on where one ends and the next begins."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stream_assess import logs
from stream_assess.logs import _blocks
from stream_assess.logs._formats import text_files
from tests.logs.support import (
    LONG_NAMES,
    as_csv,
    as_json_lines,
    as_long,
    assert_reads_as_rows,
    make_rows,
    whole,
    write,
)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 512)
    monkeypatch.setattr(_blocks, "BLOCK_ROWS", 7)


def test_a_fraction_a_million_rows_down(tmp_path):
    log = logs.read(write(tmp_path, "a,b\n" + "100,2\n" * 1_000_000 + "0.4,2\n"))
    assert (len(log), whole(log)[-1, 0]) == (1_000_001, 0.4)


def test_rows_a_microsecond_apart_are_sorted_in_a_log_of_centuries(tmp_path):
    rng = np.random.default_rng(0)
    years = np.array(["1700", "1969", "2020"], "M8[us]")
    times = rng.choice(years, 5000) + rng.integers(40, size=5000).astype("m8[us]")
    path = write(tmp_path, "t,a\n" + "".join(f"{t},{row}\n" for row, t in enumerate(times)))
    expected = sorted(range(5000), key=times.__getitem__)
    assert whole(logs.read(path, time="t")).ravel().tolist() == expected


@pytest.mark.usefixtures("small_blocks")
class TestSmallBlocks:
    @pytest.mark.parametrize("form", [as_csv, as_json_lines])
    def test_shuffled_rows(self, tmp_path, form):
        rows = make_rows(120)
        shuffled = [rows[index] for index in np.random.default_rng(0).permutation(120)]
        assert_reads_as_rows(write(tmp_path, form(shuffled)), rows)

    def test_long_rows(self, tmp_path):
        path = write(tmp_path, as_csv(as_long(), names=LONG_NAMES))
        assert_reads_as_rows(path, model_column="model")

    @pytest.mark.parametrize("order", ["time", "one late row", "model", "none"])
    @pytest.mark.parametrize(("times", "ids"), [(40, 1), (8, 4), (2, 30), (1, 1)])
    @pytest.mark.parametrize("role", ["id_columns", "by", None])
    def test_long_rows_in_any_order(self, tmp_path, order, times, ids, role):
        rng = np.random.default_rng(0)
        rows = rng.integers([times, ids, 3, 10**6], size=(100, 4)).tolist()
        if order != "none":
            rows.sort(key=lambda row: (row[2] * (order == "model"), row[0]))
        if order == "one late row":
            rows.append(rows.pop(0))
        rows.insert(1, ["", 0, 0, 0])
        samples, repeats = {}, []
        for line, (time, name, model, value) in enumerate(rows, 2):
            if time != "":
                losses = samples.setdefault((time, role and name), [np.nan] * 3)
                if np.isnan(losses[model]):
                    losses[model] = value
                else:
                    repeats.append(line)

        path = write(tmp_path, as_csv(rows, names=["t", "name", "m", "v"]))
        options = {"time": "t", "model_column": "m", "value_column": "v", "models": list("012")}
        options |= {role: "name"} if role else {}
        log = logs.read(path, skip_bad_rows=True, **options)
        expected = [samples[key] for key in sorted(samples, key=lambda key: key[0])]
        np.testing.assert_array_equal(whole(log), expected)
        skipped = {"no time": 1, "a second value for one model and sample": len(repeats)}
        assert dict(log.skipped) == skipped
        with pytest.raises(logs.LogError, match=f"row {repeats[0]}: the model"):
            logs.read(path, **options)

    @pytest.mark.parametrize("different", [1, 3, 1000])
    def test_rows_of_one_time_keep_their_order(self, tmp_path, different):
        steps = np.random.default_rng(0).integers(different, size=1000)
        path = write(tmp_path, "t,a\n" + "".join(f"{t},{row}\n" for row, t in enumerate(steps)))
        expected = sorted(range(1000), key=steps.__getitem__)
        assert whole(logs.read(path, time="t")).ravel().tolist() == expected

    def test_a_later_date_settles_the_earlier(self, tmp_path):
        path = write(tmp_path, "t,a\n" + "01/02/1970,1\n" * 200 + "01/13/1970,1\n")
        assert set(whole(logs.read(path, time="t"), "time") / 86_400) == {1, 12}

    @pytest.mark.parametrize(("last", "first"), [("2,5", 1234), ("2.5", 1.234)])
    def test_a_later_number_settles_the_earlier(self, tmp_path, last, first):
        path = write(tmp_path, "a;b\n" + "7;1\n" * 200 + "1.234;1\n" * 200 + f"{last};1\n")
        assert whole(logs.read(path))[200:, 0].tolist() == [first] * 200 + [2.5]

    @pytest.mark.parametrize(
        "text", ["a,b\n" + "1,\n" * 400 + "1,2\n", '{"a": 1}\n' * 400 + '{"a": 1, "b": 2}\n']
    )
    def test_a_model_that_joins_late(self, tmp_path, text):
        expected = [[1, np.nan]] * 400 + [[1, 2]]
        np.testing.assert_array_equal(whole(logs.read(write(tmp_path, text))), expected)

    def test_a_stray_quote_costs_one_row(self, tmp_path):
        text = "a,b\n" + "1,x\n" * 200 + '2,"x\n' + "3,x\n" * 400
        log = logs.read(write(tmp_path, text), skip_bad_rows=True)
        assert (len(log), dict(log.skipped)) == (600, {"a quote that is never closed": 1})

    @settings(max_examples=40, deadline=None, suppress_health_check=list(HealthCheck))
    @given(
        notes=st.lists(st.text('ab ,;"\n#é\u0a0a\u0100', max_size=90), min_size=2, max_size=30),
        delimiter=st.sampled_from(",;\t"),
        end=st.sampled_from(["\n", "\r\n"]),
        encoding=st.sampled_from(["utf-8", "utf-16", "utf-16-be"]),
    )
    def test_any_text_beside_the_numbers(self, tmp_path, notes, delimiter, end, encoding):
        rows = [[note, number + 0.5] for number, note in enumerate(["", *notes])]
        text = as_csv(rows, names=["remark", "loss"], delimiter=delimiter, lineterminator=end)
        path = write(tmp_path, text.encode(encoding))
        options = {"models": "loss", "encoding": encoding}
        assert whole(logs.read(path, **options)).ravel().tolist() == [row[1] for row in rows]

        write(tmp_path, f"{text}x{delimiter}oops{end}".encode(encoding))
        with pytest.raises(logs.LogError, match=f"row {text.count(chr(10)) + 1}, column 'loss'"):
            logs.read(path, **options)
