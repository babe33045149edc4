"""Stores as a kill leaves them. To add a format: python -m tests.released.stores tests/data/storeN

Each has a checkpoint, a journal after it, pending predictions, early labels and unsent events.
From format 2, the journal holds corrections too.
"""

import json
import sys
from pathlib import Path

from tests.service.support import in_parts, in_process, stream

TERMS = {
    "timed.db": {"period": "1min", "timezone": "Asia/Tokyo", "loss": "brier", "max_age": 1e6},
    "metric.db": {"period": 5, "metric": ["f1", "roc_auc"], "champion": "a"},
}
PREDICTIONS, LABELS = stream(900)
LOSSES = [{"id": i, "losses": {"x": i % 3, "y": i % 5}, "t": 1.7e9 + i} for i in range(300)]


def say(running):
    said = {}
    for name, counts in running.http.get("/api/ledger").json().items():
        said[name] = {"ledger": counts, "snapshot": running.get("snapshot", name)}
        said[name]["events"] = running.get("history", name)["events"]
    said["eu"] = running.get("snapshot", segment="eu")
    return said


def feed(running, start, stop):
    for part in in_parts(range(start, stop), 50):
        running.post("predictions", [PREDICTIONS[i] for i in part])
        running.post("labels", [LABELS[i] for i in part if i % 10])


def go_on(running):
    """Settles what waits, and sends again what was taken."""
    feed(running, 650, 900)
    running.post("labels", LABELS[::10])
    if not running.service.config.metric:
        running.post("losses", LOSSES, monitor="other")


def write_all(folder):
    folder.mkdir()  # what a release saved is never written again
    said = {}
    for name, terms in TERMS.items():
        with in_process(folder / name, posting=True, **terms) as running:
            feed(running, 0, 400)
        with in_process(folder / name, posting=True, crash=True) as running:
            feed(running, 400, 700)
            running.post("labels", LABELS[800:820])
            running.post("labels", [row | {"y": 1 - row["y"]} for row in LABELS[501:510]])
            if "metric" not in terms:
                running.post("losses", LOSSES[:200], monitor="other")
            store = running.service.store
            running.service.submit(store.database.execute, f"VACUUM INTO '{folder}/kept'").result()
            unsent = json.loads(running.service.submit(store.oldest_unsent).result()[1])
            said[name] = {"unsent": unsent, "first": say(running)}
            go_on(running)
            said[name]["last"] = say(running)
        (folder / "kept").replace(folder / name)
    (folder / "said.json").write_text(json.dumps(said, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    write_all(Path(sys.argv[1]))
