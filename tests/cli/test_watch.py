"""`stream-assess watch` as a real process."""

import contextlib
import errno
import json
import os
import pty
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from pathlib import Path
from unittest.mock import Mock, patch

import httpx
import pandas as pd
import pytest
from click.testing import CliRunner

import stream_assess as sa
from stream_assess._cli import main
from stream_assess._monitors.saving.files import claimed
from stream_assess.logs._monitoring import Assessment
from tests.logs.support import ROWS, as_csv, make_rows, write

FLAGS = ["--time", "when", "--target", "actual", "--by", "region"]
pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@contextlib.contextmanager
def watching(*arguments, common=FLAGS, **streams):
    command = [sys.executable, "-m", "stream_assess", "watch", *common, *map(str, arguments)]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, encoding="utf-8", **pipes | streams) as process:
        guard = threading.Timer(240, process.kill)  # so that no read can hang
        guard.start()
        try:
            yield process
        finally:
            guard.cancel()
            process.kill()


def wait_for(process, samples):
    for line in process.stdout:
        if json.loads(line)["samples"] >= samples:
            return
    pytest.fail(process.stderr.read())


def stop(process, number):
    process.send_signal(number)
    output, errors = process.stdout.read(), process.stderr.read()
    assert (process.wait(), "Traceback" in errors) == (0, False), errors
    return json.loads(output.splitlines()[-1])


def caught_up(*arguments, common=FLAGS, meanwhile=lambda: None):
    """The last answer of a watch in this process, which gets SIGTERM once it has read the log."""

    def sleep(seconds):
        meanwhile()
        signal.raise_signal(signal.SIGTERM)

    clock = Mock(monotonic=time.monotonic, sleep=sleep)
    with patch("stream_assess._cli.watch.time", clock):
        command = ["watch", "--json", *common, *map(str, arguments)]
        result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def served(route, *arguments, **options):
    """What the dashboard answers once the log has been read, and the last answer."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, replies = free.getsockname()[1], []

    def ask():
        with httpx.stream("GET", f"http://127.0.0.1:{port}{route}", trust_env=False) as reply:
            if "stream" in route:  # which has no end
                replies.append(next(line for line in reply.iter_lines() if "data:" in line))
            else:
                replies.append(reply.read() and reply)

    answer = caught_up(*arguments, "--serve", "--port", port, meanwhile=ask, **options)
    return replies[0], answer


def reported(path, *flags):
    result = CliRunner().invoke(main, ["report", str(path), *FLAGS, "--json", *map(str, flags)])
    fields = json.loads(result.stdout)
    del fields["following"]
    return fields


def test_a_released_state_of_a_windows_1252_log_goes_on(tmp_path):
    """The release of format 5 saved this state after the first 20 rows."""
    state = shutil.copy(Path(__file__).parents[1] / "data/format5_watch_cp1252.npz", tmp_path)
    log = write(tmp_path, as_csv().encode("cp1252"))
    found = caught_up(log, "--period", "2d", "--state", state)
    samples = {name: segment["samples"] for name, segment in found["segments"].items()}
    assert (samples, found["skipped"]) == ({"NA": 13, "North": 14, "Süd": 13}, {})


def test_the_dashboard_of_a_log_of_steps_waits_for_no_date(tmp_path):
    log = write(tmp_path, "step,a,b\n" + "".join(f"{n},{n % 3},{n % 5}\n" for n in range(40)))
    reply, answer = served("/api/stream", log, common=["--time", "step"])
    assert "Best now" in reply
    assert answer["samples"] == 40


def test_a_restart_deploys_a_champion_that_is_newly_named(tmp_path):
    rows = [[*row[:3], row[2] + 1, row[2] + 9 + n % 3] for n, row in enumerate(make_rows(400))]
    log, flags = write(tmp_path, as_csv(rows[:3])), ("--period", "1", "--state", tmp_path / "state")
    assert not caught_up(log, *flags)["incumbent"]
    assert caught_up(log, *flags, "--champion", "b")["champion"] == "b"
    with log.open("ab") as file:
        file.write(as_csv(rows).encode()[log.stat().st_size :])
    for _ in range(2):  # the same name undoes no promotion
        assert caught_up(log, *flags, "--champion", "b")["champion"] == "a"


def test_every_row_counts_once_however_often_it_is_killed(tmp_path):
    rows = make_rows(1502)
    content, log = as_csv(rows).encode(), write(tmp_path, "")
    flags = log, "--period", "5", "--json", "--state", tmp_path / "state"
    flags += "--trace", tmp_path / "trace.csv"
    pieces = iter([content[start : start + 211] for start in range(0, len(content), 211)])

    with log.open("ab", buffering=0) as file:
        for extra in (0, 23):  # so it dies just after a save, and between two
            with watching(*flags) as process:
                file.writelines(next(pieces) for _ in range(20))
                wait_for(process, log.read_bytes().count(b"\n") - 6)
                for _ in range(extra):
                    file.write(next(pieces))
                    time.sleep(0.03)
                process.kill()
            assert sa.Monitor.load(tmp_path / "state").snapshot().samples > 0
        file.writelines(pieces)

    found = caught_up(*flags)
    assert found == reported(log, "--period", "5", "--trace", tmp_path / "expected.csv")
    traces = (pd.read_csv(tmp_path / name, dtype=str) for name in ("trace.csv", "expected.csv"))
    pd.testing.assert_frame_equal(*(t.sort_values([*t], ignore_index=True) for t in traces))


def test_ctrl_c_saves_the_open_period_of_standard_input(tmp_path):
    flags = "--period", "7", "--json", "--state", tmp_path / "state"
    with watching(*flags, "--html", tmp_path / "page.html") as process:
        process.stdin.write(as_csv(ROWS[:17]))
        process.stdin.flush()
        wait_for(process, 14)
        assert stop(process, signal.SIGINT)["samples"] == 17
    output = piped(ROWS[17:], "--by", "region", *flags).stdout
    assert json.loads(output.splitlines()[-1]) == reported(write(tmp_path, as_csv()), "--period", 7)
    assert "standard input" in (tmp_path / "page.html").read_text(encoding="utf-8")


def piped(rows, *flags):
    """Run to the end of a pipe that holds these rows."""
    reader, writer = os.pipe()
    os.write(writer, as_csv(rows).rstrip().encode())
    os.close(writer)
    try:
        arguments = ["watch", f"/dev/fd/{reader}", *FLAGS[:4], "--period", 2, *flags]
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    finally:
        os.close(reader)


def periods(trace):
    return pd.read_csv(trace).query("model == 'a'")["period"].tolist()


def test_a_second_watch_on_one_state_is_refused(tmp_path):
    with claimed(tmp_path / "state", "--state"):
        assert "another `stream-assess watch`" in piped(ROWS, "--state", tmp_path / "state").stderr
    assert piped(ROWS, "--state", tmp_path / "state").exit_code == 0
    assert [path.name for path in tmp_path.iterdir()] == ["state"]


def test_a_trace_loses_no_period_to_a_full_disk_or_a_new_name(tmp_path, monkeypatch):
    trace, flags = tmp_path / "trace.csv", ("--state", tmp_path / "state", "--trace")
    piped(ROWS[:11], *flags, trace)

    def fsync(descriptor):
        if os.path.samestat(os.fstat(descriptor), trace.stat()):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr(os, "fsync", fsync)
        assert "No space left" in piped(ROWS[11:21], *flags, trace).stderr
    piped(ROWS[21:], *flags, renamed := trace.rename(tmp_path / "renamed.csv"))
    assert periods(renamed) == list(range(1, 21))


def test_a_report_that_fails_leaves_the_earlier_trace(tmp_path, monkeypatch):
    log, trace = write(tmp_path, as_csv()), write(tmp_path, "earlier", "trace.csv")
    monkeypatch.setattr(Assessment, "close", Mock(side_effect=OSError("full")))
    assert CliRunner().invoke(main, ["report", str(log), *FLAGS, "--trace", str(trace)]).exit_code
    assert trace.read_text() == "earlier"


def test_the_log_is_closed_after_an_error(tmp_path, monkeypatch):
    log, opened, real_open = write(tmp_path, as_csv()), [], Path.open

    def noting_open(path, *arguments, **options):
        opened.append(real_open(path, *arguments, **options))
        return opened[-1]

    monkeypatch.setattr(Path, "open", noting_open)
    monkeypatch.setattr(Assessment, "feed", Mock(side_effect=OSError("out of order")))
    assert "out of order" in CliRunner().invoke(main, ["watch", str(log), *FLAGS]).stderr
    assert {file.closed for file in opened if file.name == str(log)} == {True}


def test_the_live_table_and_the_dashboard(tmp_path):
    log, (screen, terminal) = write(tmp_path, as_csv()), pty.openpty()
    environment = {"TERM": "xterm", "COLUMNS": "120", "LINES": "50"}
    flags = log, "--period", "1", "--serve", "--port", "0"
    with watching(*flags, stdout=terminal, env=os.environ | environment) as process:
        os.close(terminal)
        url, shown = re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0], b""
        while b"40 samples" not in shown:
            shown += os.read(screen, 65536)
        with log.open("a") as file:
            file.write("2024-02-01,West,1,2,3\n")
        while b"41 samples" not in shown:
            shown += os.read(screen, 65536)
        assert b"\x1b[2K" in shown  # the old table was erased
        local = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with local.open(f"{url}/api/snapshot") as response:
            assert json.load(response)["overall"]["samples"] == 41
        with local.open(f"{url}/metrics") as response:
            assert 'monitor="region=West"' in response.read().decode()
        process.terminate()
        with contextlib.suppress(OSError):
            while os.read(screen, 65536):
                pass
        assert process.wait() == 0
    os.close(screen)


def test_without_segments_the_one_monitor_is_served(tmp_path):
    reply, _ = served("/api/snapshot", write(tmp_path, as_csv()), common=FLAGS[:4])
    assert reply.json()["samples"] == 39  # the last time's period is still open


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("missing.csv", "there is no file missing.csv"),
        ("log.csv --state log.csv", "not overwriting"),
        ("log.csv --state other.csv", "is not a saved monitor"),
        ("log.csv --state state --trace trace.parquet", "must be CSV"),
        ("log.csv --target truth", "no column 'truth'"),
    ],
)
def test_mistakes(tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    files = [write(tmp_path, as_csv(), name) for name in ("log.csv", "other.csv")]
    result = CliRunner().invoke(main, ["watch", *flags.split()], catch_exceptions=False)
    assert result.exit_code != 0
    assert message in result.stderr
    assert all(file.read_text(encoding="utf-8") == as_csv() for file in files)
