"""Writing a file safely: in one step, and from one process at a time."""

import contextlib
import io
import os
import secrets
import shutil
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


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[io.BufferedWriter]:
    """A file that takes the place of `path` once the block ends without an error.

    A crash or a power cut leaves the old contents or the new.
    """
    target = Path(path).resolve()  # a link keeps pointing at the file
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot save to {path}: it is not a regular file")
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    _sync_folder(target.parent)


def _sync_folder(folder: Path) -> None:
    """Put the new name on the disk too. Windows and some network disks have no way to."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
