"""Saving, loading, pickling and copying."""

import copy
import io
import json
import os
import pickle
import subprocess
import sys
import time
import zipfile

import numpy as np
import pytest

import stream_assess as sa
from stream_assess._monitors.saving.files import replacing
from stream_assess._monitors.saving.migrations import FORMAT

RNG = np.random.default_rng(0)
LOSSES = RNG.normal(np.where(np.arange(4000)[:, None] < 1500, [0, 1, 2], [2, 0, 1]))
LOSSES[RNG.random(LOSSES.shape) < 0.05] = np.inf
TIMES = 1.7e9 + np.arange(4000) * 9.0 - RNG.exponential(600, 4000) * (RNG.random(4000) < 0.3)


def feed(monitor, start, stop):
    for row in range(start, stop):
        monitor.update(LOSSES[row], t=TIMES[row], w=1 + row % 3)
    return monitor


def new(**options):
    return sa.Monitor(["a", 'b "\n\udc80', 3], timezone="Asia/Kolkata", tolerance=1.5, **options)


def through_file(monitor, folder):
    monitor.save(folder / "state")
    return sa.Monitor.load(folder / "state")


@pytest.fixture
def saved(tmp_path):
    feed(new(period=7), 0, 30).save(tmp_path / "state")
    return tmp_path / "state"


@pytest.mark.parametrize("rule", [None, sa.PaperRule(bound=0.1), sa.FixedWindow(5)])
@pytest.mark.parametrize("period", [7, "5min"])
@pytest.mark.parametrize(
    "revive",
    [through_file, lambda m, _: pickle.loads(pickle.dumps(m)), lambda m, _: copy.deepcopy(m)],
    ids=["file", "pickle", "deepcopy"],
)
def test_going_on_equals_never_having_stopped(rule, period, revive, tmp_path):
    steady, monitor = new(period=period, rule=rule), new(period=period, rule=rule)
    for start, stop in [(0, 0), (0, 3), (3, 1503), (1503, 2999), (2999, 4000)]:
        feed(steady, start, stop)
        original = feed(monitor, start, stop)
        monitor = revive(original, tmp_path)
        feed(original, 0, 50)  # must not reach the copy
        assert (monitor.snapshot(), monitor.best) == (steady.snapshot(), steady.best)
        assert monitor.events == steady.events
    assert {event.kind for event in steady.events} == {"promotion", "exceeded", "recovered"}


def test_a_callback_is_passed_again_on_loading(saved):
    heard = []
    sa.Monitor.load(saved, on_event=heard.append).remove("a")
    assert [event.kind for event in heard] == ["replacement"]


@pytest.mark.skipif(os.name == "nt", reason="folders cannot be synced")
def test_a_file_is_synced_before_it_is_renamed_and_its_folder_after(tmp_path, monkeypatch):
    path, synced = tmp_path / "state", []
    path.write_bytes(b"old")

    def fsync(descriptor):
        status = os.fstat(descriptor)
        synced.append((status.st_ino, status.st_size, path.read_bytes()))

    monkeypatch.setattr(os, "fsync", fsync)
    with replacing(path) as file:
        file.write(b"newer")
    folder = tmp_path.stat()
    assert synced == [(path.stat().st_ino, 5, b"old"), (folder.st_ino, folder.st_size, b"newer")]


def test_the_file_is_an_npz_without_pickles(saved):
    with np.load(saved, allow_pickle=False) as archive:
        assert archive["summaries"].shape == (len(archive["blocks"]), 6)
        assert json.loads(archive["stream_assess.json"])["format"] == FORMAT


def test_no_flipped_bit_or_cut_changes_what_is_loaded(saved):
    original, expected, refused = saved.read_bytes(), sa.Monitor.load(saved), 0
    flips = [(i, original[i] ^ 1 << i % 8) for i in range(0, len(original), 17)]
    damaged = [original[:i] + bytes([byte]) + original[i + 1 :] for i, byte in flips]
    for data in damaged + [original[:i] for i in range(0, len(original), 499)]:
        saved.write_bytes(data)
        try:
            loaded = sa.Monitor.load(saved)
        except ValueError:
            refused += 1
        else:  # the bit was in something unused, such as a member's date
            assert pickle.dumps(loaded) == pickle.dumps(expected)
    assert refused > 0.9 * len(damaged)


def rewrite(path, member, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[member] = change(members[member])
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def newer(path):
    rewrite(
        path,
        "stream_assess.json",
        lambda text: text.replace(b'"format": %d' % FORMAT, b'"format": 99'),
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(newer, "format 99, from a newer release"), (lambda p: p.write_text("notes"), "damaged")],
)
def test_a_file_that_cannot_be_loaded_is_not_overwritten(saved, spoil, cause):
    spoil(saved)
    spoiled = saved.read_bytes()
    with pytest.raises(ValueError, match=cause):
        sa.Monitor.load(saved)
    with pytest.raises(ValueError, match=cause):
        new().save(saved)
    assert saved.read_bytes() == spoiled
    new().save(saved, overwrite=True)
    assert sa.Monitor.load(saved).snapshot().samples == 0


def test_an_oversized_file_is_refused_unread(saved):
    rewrite(saved, "stage.npy", lambda _: bytes(2_000_000))
    with pytest.raises(ValueError, match="over the memory budget"):
        sa.Monitor.load(saved, memory_budget=1_000_000)


@pytest.mark.parametrize(
    ("member", "field"),
    [("header", "matches"), ("header", "champion"), ("blocks", "periods"), ("series", "scales")],
)
def test_indices_in_a_file_are_not_trusted(saved, member, field):
    def out_of_range(data):
        array, changed = np.load(io.BytesIO(data)), io.BytesIO()
        array[field] = 10**6
        np.save(changed, array)
        return changed.getvalue()

    rewrite(saved, f"{member}.npy", out_of_range)
    with pytest.raises(ValueError, match="contradict"):
        sa.Monitor.load(saved)


WRITER = """
import sys
import stream_assess as sa
monitor = sa.Monitor(range(40), period=10)
while True:
    monitor.update_many([range(40)] * 10)
    monitor.save(sys.argv[1])
    print(monitor.snapshot().periods, flush=True)
"""


@pytest.mark.parametrize("delay", [0.0, 0.003, 0.011, 0.05])
def test_a_killed_writer_leaves_the_old_state_or_the_new(tmp_path, delay):
    command = [sys.executable, "-c", WRITER, tmp_path / "state"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        first = writer.stdout.readline()
        time.sleep(delay)
        writer.kill()
        confirmed = int((first + writer.stdout.read()).split()[-1])
    snapshot = sa.Monitor.load(tmp_path / "state").snapshot()
    assert snapshot.periods in (confirmed, confirmed + 1)
    assert snapshot.models[39].samples == snapshot.samples
