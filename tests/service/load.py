"""A process that keeps a service busy. It imports only the client, so that it starts at once."""

import time

from stream_assess.client import Client

WORKERS = 4


def work(url, number, stop, sent):
    """An id's two predictions come from two workers, and its label from a third, in any order.

    A fourth sends some of the ids a wrong label of a lower version.
    """
    with Client(url) as client:
        for i in range(10**9):
            if i % 100 == 0:
                with stop.get_lock():
                    if i >= stop.value:
                        break
                    sent[number] = i + 100
                while client.queued > 3000:
                    time.sleep(0.05)
            ids = [f"{(number + step) % WORKERS}-{i}" for step in range(WORKERS)]
            client.record(ids[0], {"a": float(i % 13)})
            client.record(ids[1], {"b": float(number)})
            client.label(ids[2], 0, version=2)
            if i % 5 == 0:
                client.label(ids[3], 1e6, version=1)
            client.update({"c": float(i % 7)}, segment=number)
        assert client.flush(600)
    assert client.dropped == 0
