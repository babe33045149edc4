"""Work that goes on beside the caller's."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Result = TypeVar("_Result")


def begun(pool: ThreadPoolExecutor, work: Callable[[], _Result]) -> Callable[[], _Result]:
    """Start work on another thread. Returns a function that waits for its result."""
    try:
        return pool.submit(work).result
    except RuntimeError:  # pools take no work once the main thread has ended
        return functools.cache(work)


def prefetched(items: Iterator[_Result]) -> Iterator[_Result]:
    """The next is worked out on another thread, while this one is used."""
    fetch = functools.partial(next, items, None)
    with ThreadPoolExecutor(1) as pool:
        coming = begun(pool, fetch)
        while (item := coming()) is not None:
            coming = begun(pool, fetch)
            yield item
