"""The state file: an npz archive with a JSON header, and no pickle."""

import contextlib
import io
import json
import os
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from ..._engine.guard import fork_safe_lock
from ..._values.checks import Message, whole_number
from ..._values.config import DEFAULT_BUDGET
from .files import replacing
from .migrations import Contents, StateFileError, refuse_newer

_HEADER = "stream_assess.json"
# What zipfile, json and numpy raise on bytes that make no sense.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    EOFError,
    LookupError,
    MemoryError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


@dataclass
class _Turns:
    """Numbers the saves to one file, so that a slow one cannot undo one that began later."""

    begun: int = 0
    written: int = 0


_turns = weakref.WeakValueDictionary[Path, _Turns]()  # while any is under way
_saving = fork_safe_lock()


def write(
    path: str | os.PathLike[str], kind: str, capture: Callable[[], Contents], *, overwrite: bool
) -> None:
    """Replace `path` in one step, so that a crash leaves the old state or the new."""
    target = Path(path).resolve()
    with _saving:
        turns = _turns.setdefault(target, _Turns())
        turn = turns.begun = turns.begun + 1
    # Not under `_saving`: a signal's handler may wait for that while it holds the core's lock.
    contents = capture()
    with _saving:
        if turns.written > turn:
            return
        if not overwrite and target.is_file() and target.stat().st_size:
            size = sum(array.nbytes for array in contents.arrays.values())
            _refuse_to_overwrite(target, kind, DEFAULT_BUDGET + 2 * size)
        with replacing(path) as file:
            pack_state(file, kind, contents)
        turns.written = turn


def pack_state(file: IO[bytes], kind: str, contents: Contents) -> None:
    fields, arrays, version = contents
    header = json.dumps({"format": version, "kind": kind, "fields": fields}, allow_nan=False)
    archive = zipfile.ZipFile(file, "w")
    try:
        archive.writestr(_HEADER, header)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
        archive.close()
    finally:
        archive.fp = None  # closing half an archive would raise a ValueError in place of Ctrl-C


def _refuse_to_overwrite(target: Path, kind: str, budget: int) -> None:
    try:
        with opened(target, kind, budget):
            pass
    except StateFileError as error:
        raise StateFileError(
            f"{error}. It was left as it is: move it away, or save with overwrite=True"
        ) from None


@contextlib.contextmanager
def opened(path: str | os.PathLike[str], kind: str, budget: int | None) -> Iterator[Contents]:
    """A file's contents. Whatever goes wrong while they are used is reported as damage to it."""
    budget = DEFAULT_BUDGET if budget is None else whole_number("memory_budget", budget)
    with Path(path).open("rb") as file, damage_to(path, kind):
        yield unpack_state(file, kind, budget)


@contextlib.contextmanager
def damage_to(path: str | os.PathLike[str], kind: str) -> Iterator[None]:
    try:
        yield
    except StateFileError as error:
        raise StateFileError(Message("cannot load {}: {}", path, error)) from None
    except _DAMAGE as error:
        raise StateFileError(
            f"cannot load {path}: it is damaged, or is not a saved {kind} ({error})"
        ) from error


def unpack_state(file: IO[bytes], kind: str, budget: int) -> Contents:
    with zipfile.ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > budget:
            cause = f"it holds {size:,} bytes, over the memory budget of {budget:,}"
            remedy = "raise {memory_budget} if it is meant to be that large"
            raise StateFileError(Message("{}; " + remedy, cause))
        header = json.loads(_read(archive, _HEADER))
        refuse_newer(header["format"])  # before looking further
        if header["kind"] != kind:
            raise StateFileError(f"it holds a {header['kind']}, not a {kind}")
        arrays = {
            name.removesuffix(".npy"): np.lib.format.read_array(
                io.BytesIO(_read(archive, name)), allow_pickle=False
            )
            for name in archive.namelist()
            if name != _HEADER
        }
    return Contents(header["fields"], arrays, header["format"])


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    """A member's bytes, with its checksum verified, unpacking no more than it declares."""
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size + 1)
