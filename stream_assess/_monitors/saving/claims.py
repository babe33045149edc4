"""Keeping a second process from writing the same file."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from ..._values.names import printable

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
else:
    import fcntl

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextlib.contextmanager
def claimed(path: Path, option: str, command: str = "watch") -> Iterator[None]:
    """Hold a lock that ends with the process. It is on a file of its own, as `path` is replaced."""
    target = path.resolve()
    lock = target.with_name(f".{target.name}.lock")
    while True:
        with lock.open("ab") as file:
            try:
                _lock(file.fileno())
            except (BlockingIOError, PermissionError):
                raise OSError(
                    f"another `stream-assess {command}` is using {printable(str(path))}; "
                    f"stop it, or give another {option}"
                ) from None
            except OSError:  # some network disks have no locks
                pass
            if not (lock.exists() and os.path.samestat(lock.stat(), os.fstat(file.fileno()))):
                continue  # its last holder has just deleted it
            try:
                yield
            finally:
                with contextlib.suppress(OSError):
                    lock.unlink()
            return
