"""Which streaming query a batch comes from."""

import threading
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_QUERY_ID = "sql.streaming.queryId"


def query_id(batch: "DataFrame", batch_id: int) -> str:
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
