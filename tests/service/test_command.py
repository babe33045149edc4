"""The command in a process of its own, which is killed, starved of disk, and started twice.

For a long run: SERVICE_KILLS=200 pytest tests/service/test_command.py -k kills
"""

import contextlib
import multiprocessing
import os
import random
import re
import shutil
import sqlite3
import time

import pytest
from click.testing import CliRunner

from stream_assess._cli import main
from tests.dashboard.support import PATIENCE, eventually, free_port
from tests.service.load import WORKERS, work
from tests.service.support import as_process, in_process

KILLS = int(os.environ.get("SERVICE_KILLS", 3))


def test_kills_under_load_lose_no_row_and_double_none(tmp_path):
    path, port, rng = tmp_path / "models.db", free_port(), random.Random(0)
    flags = "--period", 100, "--rule", "fixed:1000000", "--loss", "absolute"
    processes = multiprocessing.get_context("spawn")
    stop, sent = processes.Value("q", 10**9), processes.Array("q", WORKERS, lock=False)
    url = f"http://127.0.0.1:{port}"
    workers = [
        processes.Process(target=work, args=(url, number, stop, sent), daemon=True)
        for number in range(WORKERS)
    ]
    for worker in workers:
        worker.start()
    scored = 0
    for _ in range(KILLS):
        with as_process(path, *flags, port=port) as running:

            def count(running=running):
                return (
                    running.http.get("/api/ledger").json().get("default", {"scored": 0})["scored"]
                )

            before = count()
            assert before >= scored
            eventually(lambda before=before: count() > before)
            time.sleep(rng.random() * 0.5)
            scored = count()
            time.sleep(rng.random() * 0.05)
    with as_process(path, port=port) as running:
        with stop.get_lock():
            each = stop.value = max(sent)
        for worker in workers:
            worker.join(20 * PATIENCE)
            assert worker.exitcode == 0
        counts, snapshot = running.get("ledger"), running.get("snapshot")
    print(f"{KILLS} kills:", counts)
    assert (counts["pending"], counts["early"]) == (0, 0)
    assert counts["corrected"] > 0
    assert counts["scored"] == snapshot["samples"] == 2 * WORKERS * each
    means = [sum(i % 13 for i in range(each)) / each, 1.5, sum(i % 7 for i in range(each)) / each]
    for model, mean in zip("abc", means, strict=True):
        assert snapshot["models"][model]["samples"] == WORKERS * each
        assert snapshot["models"][model]["value"] == pytest.approx(mean, rel=1e-8)


def test_a_full_disk_loses_nothing_that_was_acknowledged(tmp_path):
    resource = pytest.importorskip("resource")
    if not hasattr(resource, "prlimit"):
        pytest.skip("no way to limit another process's files")
    path, unlimited = tmp_path / "models.db", resource.RLIM_INFINITY

    def post(turn):
        rows = [{"id": f"{turn}-{i}", "losses": {"a": 1, f"m{turn}": 2}} for i in range(2000)]
        return running.http.post("/api/losses", json=rows)

    with as_process(path, "--period", 100) as running:
        resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (2 * 10**6, unlimited))
        taken = next(turn for turn in range(50) if post(turn).status_code != 200)
        assert taken > 0
        assert (reply := post(taken)).status_code in (503, 507)
        assert "no row was taken" in reply.json()["error"]
        snapshot = running.get("snapshot")
        assert (snapshot["samples"], len(snapshot["models"])) == (2000 * taken, 1 + taken)
        assert running.http.get("/healthz").status_code == 503
        assert 'writes_failing{monitor="default"} 1.0' in running.http.get("/metrics").text
        resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        assert post(taken).json() == {"taken": 2000, "ignored": 0}
        eventually(lambda: running.http.get("/healthz").text == "ok")
    with in_process(path) as running:
        assert running.get("snapshot")["samples"] == 2000 * (taken + 1)


def test_it_closes_periods_by_the_clock_refuses_a_twin_and_ends_as_one_file(tmp_path):
    path = tmp_path / "models.db"
    with as_process(path, "--period", "1s", "--grace", "0.2", "--max-age", "1h") as running:
        running.post("losses", [{"losses": {"a": 1}}])
        eventually(lambda: running.get("snapshot")["periods"] == 1)
        twin = CliRunner().invoke(main, ["serve", str(path), "--port", "0"])
        assert twin.exit_code == 1
        assert "another `stream-assess serve` is using" in twin.stderr
        running.process.terminate()
        assert running.process.wait(PATIENCE) == 0
    assert list(tmp_path.iterdir()) == [path]


@pytest.fixture(scope="module")
def odd_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    with in_process(folder / "begun.db", period="1h", loss="log") as running:
        running.post("losses", [{"losses": {"a": 1}}])
    (folder / "notes.txt").write_text("some notes\n" * 100)
    (folder / "cut.db").write_bytes((folder / "begun.db").read_bytes()[:9000])
    shutil.copy(folder / "begun.db", folder / "newer.db")
    for name, query in [("other.db", "CREATE TABLE t (a)"), ("newer.db", "PRAGMA user_version=9")]:
        with contextlib.closing(sqlite3.connect(folder / name)) as database:
            database.execute(query)
    return folder


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("begun.db --period 60min --loss absolute", "begun with --loss log, so it cannot"),
        ("begun.db --period 1d", "begun with --period 1h"),
        ("begun.db --timezone utc --rule Fixed:07", "--rule default, so .* with --rule fixed:7"),
        ("begun.db --classes a,b", "begun without --classes"),
        ("begun.db --tolerance 1", "begun without --tolerance"),
        ("begun.db --remove a", "the only model"),
        ("notes.txt", "cannot open notes.txt as a store: file is not a database"),
        ("other.db", "some other program"),
        ("newer.db", "from a newer release"),
        ("cut.db", "malformed"),
        ("missing/new.db", "its folder does not exist"),
        ("new.db --metric f2", "f2"),
        ("new.db --metric f1 --loss log", "--metric cannot go with --loss"),
        ("new.db --positive yes", "go with --metric"),
        ("new.db --loss cubed", "unknown loss"),
        ("new.db --rule best", "--rule must be"),
        ("new.db --margin -1", "--margin must be at least 0"),
        ("new.db --max-age 1mo", "--max-age must be a positive duration"),
        ("new.db --webhook hooks.example.org/secret", "must be an address"),
        ("new.db --host 0.0.0.0", "set --token"),
    ],
)
def test_mistakes(odd_files, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(shutil.copytree(odd_files, tmp_path, dirs_exist_ok=True))
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    result = CliRunner().invoke(main, ["serve", *flags.split()], catch_exceptions=False)
    assert result.exit_code != 0
    assert re.search(message, " ".join(result.output.split()))
    assert "secret" not in result.output
    assert before == {file: file.read_bytes() for file in before}
