"""Feeding a live monitor from Structured Streaming."""

import contextlib
import logging
import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from .._engine.core import Core
from .._engine.rearranging import Sums
from .._monitors.base import core_of
from .._monitors.monitor import Monitor
from .._monitors.summary import sums_of
from .._values.checks import whole_number
from .._values.inputs import as_segments
from .._values.names import Name
from ._sql import Columns
from ._summaries import refuse_counted, summaries_by_segment

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_Parts: TypeAlias = list[tuple[Any, Sums]]  # each with its segment, oldest first
_log = logging.getLogger("stream_assess")
_QUERY_ID = "sql.streaming.queryId"


class MonitorSink:
    """A function for `foreachBatch` that counts each batch wholly and once, or not at all.

    The monitor remembers each query's last batch, also through `save` and `load`. With
    `period=None`, every batch is one period.

    >>> import stream_assess as sa
    >>> from stream_assess.spark import MonitorSink
    >>> sink = MonitorSink(sa.Monitor(["a", "b"], period="1h"), time="when")
    >>> def start(stream):
    ...     return stream.writeStream.foreachBatch(sink).start()

    Args:
        monitor: Its models name the columns of losses. One without a column goes unscored.
        time: A column of times, as for `summarize`. Without it, timed periods use the present.
        weight: A column of weights.
        by: A column of text or whole numbers that names each row's segment. Null is none.
        save_to: Where to save the monitor after each batch, before Spark commits the batch.
        name: Tells apart sinks that feed one monitor from one query.
    """

    def __init__(
        self,
        monitor: Monitor,
        *,
        time: str | None = None,
        weight: str | None = None,
        by: str | None = None,
        save_to: str | os.PathLike[str] | None = None,
        name: str = "",
    ) -> None:
        self._core = core_of(monitor)
        refuse_counted(self._core.clock)
        self._monitor, self._time, self._weight = monitor, time, weight
        self._by, self._save_to, self._name = by, save_to, name

    def __call__(self, batch: "DataFrame", batch_id: int) -> None:
        batch_id = whole_number("batch_id", batch_id, least=0)
        bookmark = f"spark/{_query_id(batch, batch_id)}/{self._name}"
        # A replay is read too: a stateful query commits its state only if its batch is consumed.
        with _persisted(batch):
            while True:
                models = self._monitor.models
                parts = self._summarize(batch, models)  # slow, so outside the lock
                if self._core.transact(self._take, models, parts, bookmark, batch_id):
                    break
        if self._save_to is not None:
            self._monitor.save(self._save_to)

    def _take(self, models: tuple[Name, ...], parts: _Parts, bookmark: str, batch_id: int) -> bool:
        """False if one of the models was removed while the cluster worked."""
        if not set(models) <= set(self._core.engine.names):
            return False
        self._claim_unnamed(bookmark, batch_id)
        _count_once(self._core, parts, bookmark, batch_id)
        return True

    def _claim_unnamed(self, bookmark: str, batch_id: int) -> None:
        """Older saves hold a worker thread's place under no query. It goes to one that resumes."""
        bookmarks, unnamed = self._core.bookmarks, f"spark//{self._name}"
        resumes = batch_id > 0 and bookmarks.get(unnamed) in (batch_id - 1, batch_id)
        if resumes and bookmark not in bookmarks:
            bookmarks[bookmark] = bookmarks.pop(unnamed)

    def _summarize(self, batch: "DataFrame", models: tuple[Name, ...]) -> _Parts:
        present = set(batch.columns)
        # With none present, all are asked for, so that the error names one.
        names = tuple(name for name in models if str(name) in present) or models
        columns = Columns([str(name) for name in names], self._time, self._weight, self._by)
        clock = self._core.clock
        segments = summaries_by_segment(batch, names, columns, clock, one_period=not clock.timed)
        parts = [
            (None if self._by is None else segment, sums_of(summary))
            for segment, summaries in segments.items()
            for summary in summaries
        ]
        return sorted(parts, key=lambda part: part[1].time.timestamp() if part[1].time else 0)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a MonitorSink cannot be pickled, since it would feed a copy of its monitor; "
            "Spark Connect does that to a foreachBatch function, so use a classic session"
        )


@contextlib.contextmanager
def _persisted(batch: "DataFrame") -> Iterator[None]:
    """Weights and zones take more than one pass, and each would run the whole query again."""
    with contextlib.ExitStack() as stack:
        if not batch.is_cached:
            stack.callback(batch.persist().unpersist)
        yield


def _count_once(core: Core, parts: _Parts, bookmark: str, batch_id: int) -> None:
    """In one change, so that no callback or interrupt can part a batch from its bookmark."""
    expected = core.bookmarks.get(bookmark, -1) + 1
    if batch_id < expected:
        return
    segmented = as_segments([segment for segment, _ in parts], len(parts))
    with core.guard:
        core.add_sums([sums for _, sums in parts], segmented)
        if not core.timed:
            core.close_period()
        core.bookmarks[bookmark] = batch_id
    if batch_id > expected:
        _log.warning(
            "the monitor never saw batches %d to %d of %s; it is older than the query's checkpoint",
            expected,
            batch_id - 1,
            bookmark,
        )


def _query_id(batch: "DataFrame", batch_id: int) -> str:
    """An id that is the same after a restart from the same checkpoint; empty outside a query.

    Spark tells it only to the thread that it calls, and a pool's threads may keep that of an
    earlier query. So the batch's session decides first: each query has one to itself.
    """
    told = batch.sparkSession.sparkContext.getLocalProperty(_QUERY_ID) or ""
    # `spark.streams` lists only the queries that were started from that very session.
    session: Any = batch.sparkSession._jsparkSession  # noqa: SLF001  (no public way)
    running = list(dict(session.sharedState().activeStreamingQueries()).values())
    found = [query for query in running if session.equals(query.sparkSessionForStream())]
    if not found:  # the frame was made anew, or joined to one of another session
        found = [query for query in running if query.id().toString() == told]
    if not found and threading.current_thread() is not threading.main_thread():
        found = [query for query in running if _is_handing_over(query, batch_id)]
    if len(found) > 1:
        raise RuntimeError(
            f"{len(found)} queries are at batch {batch_id}, and this thread cannot tell which one "
            "the frame is from; derive it from the batch, as in batch.join(other), or call the "
            "sink from the thread that runs your foreachBatch function"
        )
    return str(found[0].id().toString()) if found else told


def _is_handing_over(query: Any, batch_id: int) -> bool:
    """Whether a query may now be waiting for its `foreachBatch` function to finish this batch."""
    execution = query.lastExecution()
    return bool(
        execution is not None
        and execution.currentBatchId() == batch_id
        and query.status().isTriggerActive()
        and query.sink().toString() == "ForeachBatchSink"
    )
