"""Feeding `stream-assess serve` from any process. This loads neither numba nor DuckDB."""

import datetime as dt
import decimal
import enum
import json
import numbers
import time
import uuid
import weakref
from typing import Any, Self

from .._values.checks import check_token, real_number, web_address, whole_number
from ._sender import TIME_TO_FINISH, BatchSender, Row

__all__ = ["Client"]

_ATOMS = frozenset({float, int, str, bool, type(None)})


class Client:
    """Sends rows to `stream-assess serve` in batches, from a background thread.

    A call only queues its row, so it neither waits nor raises when the service is down. Rows are
    sent again until the service has taken them, and each counts once. Any thread may use a client,
    and so may the children of a fork.

    Args:
        url: The service's address, such as "http://127.0.0.1:8765". Any user and password in it
            are sent as basic authentication.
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
        self._inherited = BatchSender(url, token, name, whole_number("max_queued", max_queued))
        self._version = 0  # the last that it gave a label
        weakref.finalize(self, self._inherited.stop, TIME_TO_FINISH)

    @property
    def _sender(self) -> BatchSender:
        return self._inherited.in_this_process()

    def record(
        self,
        sample_id: Any,
        predictions: Any,
        *,
        t: Any = None,
        w: float = 1.0,
        segment: Any = None,
        unit: Any = None,
        measures: Any = None,
    ) -> None:
        """As `Ledger.record`, with a mapping from models to predictions. `t` defaults to now."""
        row = {
            "id": _plain_id(sample_id),
            "predictions": _plain_by_model(predictions, "predictions"),
        }
        sender = self._sender
        sender.put(sender.predictions, _with_options(row, t, w, segment, unit, measures))

    def label(
        self,
        sample_id: Any,
        y: Any,
        *,
        t: Any = None,
        w: float | None = None,
        version: int | None = None,
    ) -> None:
        """As `Ledger.label`. `version` defaults to now, in microseconds since 1970, so that a
        label that is sent again undoes no later correction."""
        if version is None:
            version = self._version = max(time.time_ns() // 1000, self._version + 1)
        row = {
            "id": _plain_id(sample_id),
            "y": _unwrapped(_plain(y, "a label")),
            "version": _plain(version, "version"),
        }
        if t is not None or w is not None:
            row["t"], row["w"] = _plain(t, "t"), _plain(w, "w")
        sender = self._sender
        sender.put(sender.labels, row)

    def update(
        self,
        losses: Any,
        *,
        t: Any = None,
        w: float = 1.0,
        segment: Any = None,
        unit: Any = None,
        measures: Any = None,
    ) -> None:
        """As `Monitor.update`, with a mapping from models to losses. `t` defaults to now."""
        sender = self._sender
        row = {"id": next(sender.ids), "losses": _plain_by_model(losses, "losses")}
        sender.put(sender.losses, _with_options(row, t, w, segment, unit, measures))

    def flush(self, timeout: float = 30.0) -> bool:
        """Wait until all rows so far are taken or refused, and `best` and `champion` are fresh.

        Returns False if that took over `timeout` seconds. The rows are then still queued.
        """
        return self._sender.flush(real_number("timeout", timeout, least=0))

    def close(self, timeout: float = TIME_TO_FINISH) -> None:
        """Send what is queued, and stop. What is left after `timeout` seconds is dropped."""
        self._sender.close(real_number("timeout", timeout, least=0))

    @property
    def best(self) -> str | None:
        """As the service last said, which it is asked each second. None until it has answered."""
        return self._cached("best")

    @property
    def champion(self) -> str | None:
        """Likewise, the model to deploy."""
        return self._cached("champion")

    def _cached(self, name: str) -> str | None:
        self._sender.start()
        return self._sender.standing.get(name)

    @property
    def queued(self) -> int:
        """How many rows the service has yet to take."""
        return self._sender.queued

    @property
    def dropped(self) -> int:
        """How many rows were refused, found the queue full, or were left at the close."""
        return self._sender.notices["dropped"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client(queued={self.queued}, dropped={self.dropped})"


def _with_options(row: Row, t: Any, w: float, segment: Any, unit: Any, measures: Any) -> Row:
    """A row is dated now, since it may reach the service much later."""
    t = time.time() if t is None else _plain(t, "t")
    if unit is not None:
        row["unit"] = _plain(unit, "unit")
    if measures is not None:
        if not hasattr(measures, "items"):
            raise TypeError(f"measures must map names to values by model, not {measures!r:.60}")
        row["measures"] = {
            str(name): _plain_by_model(values, f"the measure {name!r}")
            for name, values in measures.items()
            if values is not None
        }
    return row | {"t": t, "w": _plain(w, "w"), "segment": _plain(segment, "segment")}


def _plain(value: Any, owner: str) -> Any:
    """As plain JSON. It is a copy, since the caller may reuse a buffer."""
    if type(value) in _ATOMS:
        return value
    if type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if isinstance(value, enum.Enum):
        return _plain(value.value, owner)
    if isinstance(value, dt.date):
        return value.isoformat()
    if isinstance(value, str | uuid.UUID) or type(value).__name__ == "datetime64":
        return str(value)
    # A Series of one is a batch of one. Its index would be taken for a class.
    if hasattr(value, "items") and getattr(value, "shape", None) != (1,):
        return {str(_plain(key, owner)): _plain(item, owner) for key, item in value.items()}
    if hasattr(value, "tolist") and type(listed := value.tolist()) is not type(value):
        return _plain(listed, owner)
    if isinstance(value, list | tuple):
        return [_plain(item, owner) for item in value]
    if isinstance(value, numbers.Real | decimal.Decimal):
        return float(value)
    raise TypeError(f"{owner} must be made of numbers or text, not {value!r:.60}")


def _plain_by_model(values: Any, owner: str) -> dict[str, Any]:
    if not hasattr(values, "items"):
        raise TypeError(
            f"{owner} must be a mapping such as {{'a': 0.2}}, since workers share no order of "
            f"models, not {values!r:.60}"
        )
    return {
        str(_plain(name, owner)): _unwrapped(_plain(item, owner)) for name, item in values.items()
    }


def _unwrapped(value: Any) -> Any:
    """A batch of one, as scikit-learn predicts it, stands for its sample."""
    return _unwrapped(value[0]) if type(value) is list and len(value) == 1 else value


def _plain_id(sample_id: Any) -> Any:
    found = _plain(sample_id, "an id")
    return json.dumps(found) if type(found) is list else found
