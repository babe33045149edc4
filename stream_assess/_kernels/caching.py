"""numba's disk cache, with a checksum on each file.

numba does not sync what it writes, so a power cut or a careless copy can leave a file short or
changed. Unpickling such a file raises on every start, and damaged machine code ends the process.
"""

import contextlib
import hashlib
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.registry import CPUDispatcher

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _checksum(path: str, contents: bytes) -> bytes:
    """Of the name too, so that one file cannot pass for another."""
    return hashlib.sha256(Path(path).name.encode() + contents).digest()


def _is_whole(path: str) -> bool:
    try:
        stored = Path(path).read_bytes()
    except OSError:
        return False
    return stored[-_CHECKSUM_BYTES:] == _checksum(path, stored[:-_CHECKSUM_BYTES])


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """A damaged file counts as absent, so numba compiles again and replaces it."""

    def _load_index(self) -> Any:
        return super()._load_index() if _is_whole(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_whole(self._data_path(name)) else None

    @contextlib.contextmanager
    def _open_for_write(self, filepath: str) -> Iterator[io.BytesIO]:
        buffer = io.BytesIO()
        yield buffer
        contents = buffer.getvalue()
        with super()._open_for_write(filepath) as file:
            file.write(contents + _checksum(filepath, contents))  # pickle ignores what follows it


class _CheckedCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs the next start its speed, no more
            super().save_overload(sig, data)


class CheckedDispatcher(CPUDispatcher):  # type: ignore[misc]
    """What `numba.njit` makes of a function, but with a cache that is safe from damage."""

    def __init__(self, function: Callable[..., Any], pipeline_class: type, **options: Any) -> None:
        options |= {"nopython": True, "boundscheck": None}  # as njit sets them
        super().__init__(function, targetoptions=options, pipeline_class=pipeline_class)
        with contextlib.suppress(RuntimeError, OSError):  # nowhere to keep a cache
            self._cache = _CheckedCache(function)
