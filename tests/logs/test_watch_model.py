"""Random histories of a log and its watch, checked against the list of rows written.

Set WATCH_SEQUENCES to run more of them.
"""

import bz2
import csv
import datetime as dt
import gzip
import io
import lzma
import os
import random
import shutil

import pytest

import stream_assess as sa
from stream_assess._values.config import MonitorConfig
from stream_assess.logs._follow import feeds, watcher
from stream_assess.logs._follow.watcher import GrowingTrace
from stream_assess.logs._monitoring import Assessment
from stream_assess.logs._request import Request

SEQUENCES = int(os.environ.get("WATCH_SEQUENCES", "24"))
PACKERS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
NAMINGS = ["log.csv.{n}", "log.{n}.csv", "log.csv-{day:%Y%m%d}", "log.{day:%Y-%m-%d}.csv"]


class Log:
    """The writer and its rotator. Row i has the loss i, so the trace lists what was read."""

    def __init__(self, folder, rng):
        self.path, self.rng = folder / "log.csv", rng
        self.naming, self.packing = rng.choice(NAMINGS), rng.choice([None, None, *PACKERS])
        self.names, self.rows, self.written = ["step", "loss"], [], 0
        self.rotated, self.unfinished, self.seconds = [], b"", 1e9
        self.empty()

    def empty(self):
        self.path.write_bytes(b"")
        self.stamp(self.path)

    def text(self, rows, header):
        text = io.StringIO()
        writer = csv.DictWriter(text, self.names)
        if header:
            writer.writeheader()
        writer.writerows({"step": row, "loss": row} for row in rows)
        return text.getvalue().encode()

    def stamp(self, path):
        """Times go forward, and are long enough ago that no writer is waited for."""
        self.seconds += 1
        os.utime(path, (self.seconds, self.seconds))

    def write(self, content, whole=True):
        content = self.unfinished + content
        cut = len(content) if whole else self.rng.randrange(len(content) + 1)
        if cut:
            with self.path.open("ab") as file:
                file.write(content[:cut])
            self.stamp(self.path)
        self.unfinished = content[cut:]

    def append(self, whole=True):
        new = range(self.written + 1, self.written + 1 + self.rng.choice([1, 1, 2, 5, 40]))
        self.write(self.text(new, header=not self.rows), whole)
        self.rows, self.written = [*self.rows, *new], new[-1]

    def append_part(self):
        self.append(whole=False)

    def name(self, index):
        day = dt.date(2024, 1, 1) + dt.timedelta(index)
        return self.path.with_name(self.naming.format(n=len(self.rotated) - index, day=day))

    def rotate(self, move):
        self.write(b"")
        self.rotated.append(self.path)
        for index, old in enumerate(self.rotated[:-1]):
            suffix = old.suffix if old.suffix in PACKERS else ""
            self.rotated[index] = old.rename(f"{self.name(index)}{suffix}")
        self.rotated[-1] = self.name(len(self.rotated) - 1)
        move(self.path, self.rotated[-1])
        self.rows = []

    def rename(self):
        if self.path.exists():
            self.rotate(os.rename)
            if self.rng.random() < 0.7:
                self.empty()

    def copy_and_truncate(self):
        if self.path.exists():
            self.rotate(shutil.copy)
            self.stamp(self.rotated[-1])
            self.empty()

    def compress(self):
        for index, old in enumerate(self.rotated[: self.rng.choice([None, -1])]):
            if self.packing and old.suffix not in PACKERS:
                self.rotated[index] = old.with_name(old.name + self.packing)
                self.rotated[index].write_bytes(PACKERS[self.packing](old.read_bytes()))
                self.stamp(self.rotated[index])
                old.unlink()

    def rewrite(self):
        if not self.rows:
            return
        self.write(b"")
        self.names.insert(self.rng.randrange(len(self.names) + 1), f"extra{len(self.names)}")
        content = self.text(self.rows, header=True)
        if self.rng.random() < 0.5:
            self.empty()
            self.write(content, whole=self.rng.random() < 0.5)
        else:
            (draft := self.path.with_name("draft")).write_bytes(content)
            self.stamp(draft.replace(self.path))

    def truncate(self):
        self.empty()
        self.rows, self.unfinished = [], b""


class Watch:
    """The command, in steps. To be killed is to end without a save."""

    def __init__(self, log, rng):
        self.log, self.rng, self.notes, self.watcher = log, rng, [], None
        self.trace_path = log.path.with_name("trace.csv")
        self.start()
        self.trace.save()

    def start(self):
        if self.watcher is None:
            models = ("loss",) if self.log.packing else ()
            request = Request(time="step", models=models)
            assessment = Assessment(MonitorConfig(period=1, rule=sa.FixedWindow(1)), request)
            state = self.log.path.with_name("state")
            self.watcher = watcher.Watcher(self.log.path, request, assessment, state)
            self.trace = GrowingTrace(self.trace_path, self.watcher, by=())
            assessment.recorders.append(self.trace.recorder)

    def step(self):
        return self.watcher is not None and self.watcher.step()

    def catch_up(self):
        self.start()
        while self.step():
            pass

    def save(self):
        if self.watcher:
            self.trace.save()

    def kill(self):
        if self.watcher:
            if self.rng.random() < 0.5:  # between adding to the trace and saving the state
                self.watcher.save = lambda: None
                self.trace.save()
            self.end()

    def stop(self):
        if self.watcher:
            self.save()
            self.watcher.conclude()
            self.trace.close()
            self.end()

    def end(self):
        self.watcher.stop()
        self.notes += self.watcher.tally.asides
        assert not self.watcher.tally.skipped
        self.watcher = None

    def counted(self):
        with self.trace_path.open() as file:
            rows = [row for row in csv.DictReader(file) if row["model"] == "loss"]
        assert [int(row["period"]) for row in rows] == list(range(1, len(rows) + 1))
        return [float(row["value"]) for row in rows]


@pytest.mark.parametrize("seed", range(SEQUENCES))
def test_every_row_counts_once_or_a_note_says_that_it_is_lost(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(feeds, "_LETS_GO", seed % 4 == 0)
    monkeypatch.setattr(watcher, "BLOCK_BYTES", rng.choice([200, 2**22]))
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    log, lost = Log(tmp_path, rng), set()
    watch = Watch(log, rng)

    def destroy_unread_rows():
        """The one thing that cannot be mended: a truncation with no copy."""
        log.append()
        log.append()
        watch.catch_up()
        watch.save()
        known = log.written
        log.append()
        lost.update(range(known + 1, log.written + 1))
        log.truncate()

    weights = {
        **{log.append: 6, log.append_part: 3, log.rename: 3, log.copy_and_truncate: 2},
        **{log.compress: 2, log.rewrite: 2, destroy_unread_rows: 0.3},
        **{watch.step: 3, watch.catch_up: 4, watch.start: 1, watch.save: 2},
        **{watch.stop: 2, watch.kill: 2},
    }
    history = rng.choices(list(weights), list(weights.values()), k=40)
    print(log.naming, log.packing, *(action.__name__ for action in history))
    for action in [*history, log.append, log.append, watch.catch_up, watch.stop]:
        action()
    assert watch.counted() == [row for row in range(1, log.written + 1) if row not in lost]
    # An empty file that is compressed or replaced unseen gets the note too: it might have had rows.
    assert not lost or any("are lost" in note for note in watch.notes)
