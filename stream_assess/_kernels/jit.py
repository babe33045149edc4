"""How kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

from .caching import CheckedDispatcher
from .linking import EntryCompiler, PartCompiler, remembering_types

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they run without numba's reference counts, which would otherwise
# cost more than the arithmetic of a short period. Of fastmath they take only fused multiply-adds.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "pipeline_class": EntryCompiler,
}
_PART = _OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": PartCompiler}

# An index of this type spares the test for counting from the end, in the few loops where it shows.
unsigned = cast(Callable[[int], int], np.uint64)


def _part(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(**_PART | options)(function)
    if typed_for := getattr(dispatcher, "get_call_template", None):  # unless the JIT is off
        # Or numba would compile it again for each constant that it is called with.
        dispatcher.get_call_template = lambda kinds, keywords: typed_for(
            tuple(map(numba.types.unliteral, kinds)), keywords
        )
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile a function that other kernels call."""
    return _part(function, forceinline=False)


def inlined(function: Function) -> Function:
    """Compile a small function into each of its callers."""
    return _part(function, forceinline=True)


def vectorised(function: Function) -> Function:
    """Compile a loop whose sums may be reordered. It must never meet a NaN or an infinity."""
    return _part(function, forceinline=True, fastmath=True)


def compile_entry(function: Function, *argument_types: Any) -> Function:
    """Compile a function that Python calls, or load it from the disk cache.

    The result skips numba's dispatch, so the caller must pass exactly these types.
    """
    if numba.config.DISABLE_JIT:
        return function
    # numba notices edits to the function's own file only, so name the cache after all of them.
    function.__qualname__ = f"{function.__name__}_{_sources_digest()}"
    with remembering_types():
        return cast(Function, CheckedDispatcher(function, **_OPTIONS).compile(argument_types))


def _sources_digest() -> str:
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:12]
