"""What numba has no word for, said to LLVM directly. Each also runs as plain Python."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite.ir import FunctionType, IntType, VoidType
from numba.extending import lower_builtin, type_callable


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
