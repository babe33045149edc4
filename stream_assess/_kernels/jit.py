"""How kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite.ir import FunctionType, IntType, VoidType
from numba.extending import lower_builtin, type_callable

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


# What numba has no word for is said to LLVM directly. Each of these also runs as plain Python.


def narrow_vectors() -> None:
    """Keep the loops of the function that calls this to vectors of 128 bits.

    Arithmetic on wider ones lowers the clock of many Intel processors for a while afterwards. In
    a step that runs between the user's own calls, that costs their code more than it saves ours.
    """


def lesser(a: float, b: float) -> float:
    """`min`, in a form that lets a running minimum vectorise."""
    return min(a, b)


def greater(a: float, b: float) -> float:
    """`max`, likewise."""
    return max(a, b)


def prefetch(array: Any, offset: int) -> None:
    """Begin to fetch what lies so many bytes into an array, or past its end."""


def _lower_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    place = builder.gep(builder.bitcast(data, IntType(8).as_pointer()), arguments[1:])
    for_reading = [IntType(32)(option) for option in (0, 3, 1)]
    kind = FunctionType(VoidType(), [place.type, *[IntType(32)] * 3])
    fetch = builder.module.declare_intrinsic("llvm.prefetch.p0", (), kind)
    builder.call(fetch, [place, *for_reading])
    return context.get_dummy_value()


def _lower_narrow_vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    # llvmlite's own `add` knows none of the attributes that take a value.
    set.add(builder.function.attributes, '"prefer-vector-width"="128"')
    return context.get_dummy_value()


def _lower_as(name: str, function: Callable[[float, float], float]) -> None:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        real = arguments[0].type
        kind = FunctionType(real, [real, real])
        return builder.call(builder.module.declare_intrinsic(name, [real], kind), arguments)

    type_callable(function)(lambda context: lambda a, b: numba.float64)
    lower_builtin(function, numba.float64, numba.float64)(lower)


type_callable(narrow_vectors)(lambda context: lambda: numba.none)
lower_builtin(narrow_vectors)(_lower_narrow_vectors)
type_callable(prefetch)(lambda context: lambda array, offset: numba.none)
lower_builtin(prefetch, numba.types.Array, numba.int64)(_lower_prefetch)
_lower_as("llvm.minnum", lesser)
_lower_as("llvm.maxnum", greater)
