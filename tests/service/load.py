"""A process that keeps a service busy. It imports only the client, so that it starts at once."""

import time

from stream_assess.client import Client

WORKERS = 4


def work(url, number, stop, sent):
    """Each labels what the next records, so many labels come first."""
    with Client(url) as client:
        for i in range(10**9):
            if i % 100 == 0:
                with stop.get_lock():
                    if i >= stop.value:
                        break
                    sent[number] = i + 100
                while client.queued > 3000:
                    time.sleep(0.05)
            client.record(f"{number}-{i}", {"a": float(i % 13), "b": float(number)})
            client.label(f"{(number + 1) % WORKERS}-{i}", 0)
            client.update({"c": float(i % 7)}, segment=number)
        assert client.flush(600)
    assert client.dropped == 0
