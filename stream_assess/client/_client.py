"""A ledger's verbs, for a service in another process."""

import time
import weakref
from typing import Any, Self

from .._values.checks import check_token, real_number, web_address, whole_number
from ._courier import TIME_TO_FINISH, Courier, Row
from ._wire import plain, plain_by_model, plain_id, unwrapped

_UNIT_WEIGHT = 1.0


class Client:
    """Sends rows to `stream-assess serve` in batches, from a background thread.

    A call only queues its row, so it neither waits nor raises when the service is down. Rows are
    sent again until the service has taken them, and each counts once. Any thread may use a client,
    and so may the children of a fork.

    Args:
        url: The service's address, such as "http://127.0.0.1:8765".
        token: The service's token, if it has one.
        monitor: The name of the monitor to feed and to read; None means "default".
        max_queued: The most rows that may wait. Further ones are dropped, counted and logged.
    """

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        monitor: str | None = None,
        max_queued: int = 100_000,
    ) -> None:
        check_token(token)
        if {"?", "#"}.intersection(web_address("url", url)):
            raise ValueError("url must have no query; pass token= and monitor= beside it")
        if not isinstance(monitor, str | None):
            raise TypeError(f"monitor must be a name, as text, not {monitor!r}")
        name = "default" if monitor is None else monitor
        self._courier = Courier(url, token, name, whole_number("max_queued", max_queued))
        weakref.finalize(self, self._courier.stop, TIME_TO_FINISH)

    def record(
        self,
        sample_id: Any,
        predictions: Any,
        *,
        t: Any = None,
        w: float = _UNIT_WEIGHT,
        segment: Any = None,
    ) -> None:
        """As `Ledger.record`, with a mapping from models to predictions. `t` defaults to now."""
        row = {
            "id": sample_id if type(sample_id) is str else plain_id(sample_id),
            "predictions": plain_by_model(predictions, "predictions"),
        }
        self._courier.put(self._courier.predictions, _with_options(row, t, w, segment))

    def label(self, sample_id: Any, y: Any, *, t: Any = None, w: float | None = None) -> None:
        """As `Ledger.label`, but a label that comes before its predictions waits for them."""
        row = {"id": plain_id(sample_id), "y": unwrapped(plain(y, "a label"))}
        if t is not None or w is not None:
            row["t"], row["w"] = plain(t, "t"), plain(w, "w")
        self._courier.put(self._courier.labels, row)

    def update(
        self, losses: Any, *, t: Any = None, w: float = _UNIT_WEIGHT, segment: Any = None
    ) -> None:
        """As `Monitor.update`, with a mapping from models to losses. `t` defaults to now."""
        row = {"id": next(self._courier.ids), "losses": plain_by_model(losses, "losses")}
        self._courier.put(self._courier.losses, _with_options(row, t, w, segment))

    def flush(self, timeout: float = 30.0) -> bool:
        """Wait until all rows so far are taken or refused, and `best` and `champion` are fresh.

        Returns False if that took over `timeout` seconds. The rows are then still queued.
        """
        return self._courier.flush(real_number("timeout", timeout, least=0))

    def close(self, timeout: float = TIME_TO_FINISH) -> None:
        """Send what is queued, and stop. What is left after `timeout` seconds is dropped."""
        self._courier.close(real_number("timeout", timeout, least=0))

    @property
    def best(self) -> str | None:
        """As the service last said, which it is asked each second. None until it has answered."""
        return self._cached("best")

    @property
    def champion(self) -> str | None:
        """Likewise, the model to deploy."""
        return self._cached("champion")

    def _cached(self, name: str) -> str | None:
        self._courier.start()
        return self._courier.standing.get(name)

    @property
    def queued(self) -> int:
        """How many rows the service has yet to take."""
        return self._courier.queued

    @property
    def dropped(self) -> int:
        """How many rows were refused, found the queue full, or were left at the close."""
        return self._courier.notices["dropped"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client(queued={self.queued}, dropped={self.dropped})"


def _with_options(row: Row, t: Any, w: float, segment: Any) -> Row:
    """A row is dated now, since it may reach the service much later."""
    row["t"] = time.time() if t is None else plain(t, "t")
    if w is not _UNIT_WEIGHT:
        row["w"] = plain(w, "w")
    if segment is not None:
        row["segment"] = plain(segment, "segment")
    return row
