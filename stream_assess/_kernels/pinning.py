"""Handing kernels a whole state as one pointer.

As a tuple of arrays a state is over a hundred numbers, which every call from Python would unpack
and every call between kernels would spell out. So they are written once, to a table, and in a
kernel `state.series` reads from there.
"""

import ctypes
from typing import Any

import numba
import numpy as np
from llvmlite.ir import IntType
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
    unbox,
)

from .jit import inlined
from .state import State, array_names


class StateType(numba.types.Type):  # type: ignore[misc]
    """That of all states with the same arrays as an example."""

    def __init__(self, example: State) -> None:
        super().__init__(f"stream_assess.{type(example).__name__}")
        self.names, self.arrays = array_names(type(example)), numba.typeof(example.arrays)
        self.table_length = sum(5 + 2 * array.ndim for array in self.arrays)  # as numba has them


register_model(StateType)(models.OpaqueModel)


@infer_getattr
class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = StateType

    def generic_resolve(self, state: Any, name: str) -> Any:
        return state.arrays[state.names.index(name)]


@lower_getattr_generic(StateType)  # type: ignore[untyped-decorator]
def _read_array(context: Any, builder: Any, kind: Any, address: Any, name: str) -> Any:
    table = builder.bitcast(address, context.get_value_type(kind.arrays).as_pointer())
    place = kind.names.index(name)
    array = builder.load(numba.core.cgutils.gep_inbounds(builder, table, 0, place))
    # Tell LLVM that the table is constant, or it would read it again after every store.
    node, (no, yes) = builder.module.add_metadata, map(IntType(64), (0, 1))
    memory = node(["table", node(["stream_assess"]), no])
    array.set_metadata("tbaa", node([memory, memory, no, yes]))
    return array


@unbox(StateType)  # type: ignore[untyped-decorator]
def _unbox(kind: Any, pin: Any, python: Any) -> Any:
    return NativeValue(python.pyapi.long_as_voidptr(python.pyapi.tuple_getitem(pin, 0)))


@intrinsic  # type: ignore[untyped-decorator]
def _write(typing: Any, arrays: Any, address: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[0], builder.inttoptr(values[1], values[0].type.as_pointer()))
        return context.get_dummy_value()

    return numba.none(arrays, address), lower


def state_at(alike: State, address: int) -> State:
    """Another state of the same kind. With the JIT off, its address is its `id`."""
    return ctypes.cast(int(address), ctypes.py_object).value  # type: ignore[no-any-return]


type_callable(state_at)(lambda context: lambda alike, address: alike)
lower_builtin(state_at, StateType, numba.int64)(
    lambda context, builder, signature, values: builder.inttoptr(values[1], values[0].type)
)


@inlined
def whole_of(segment: State) -> State:
    return state_at(segment, segment.seats[0]["pin"])


@inlined
def borrows(state: State) -> bool:
    """While models join or leave, a segment may not yet have those of the whole."""
    seated = state.header[0]["borrows"] and len(state.seats) > 0 and state.header[0]["periods"]
    return bool(seated and 1 < len(state.models) == len(whole_of(state).models))


@inlined
def peers(state: State) -> int:
    """How many segments borrow beside it, and so share its chance of a false alarm."""
    return max(whole_of(state).header[0]["segments"], 1) if borrows(state) else 1


def write_table(arrays: tuple[Any, ...], table: Any) -> int:
    """An entry that fills a table, and returns its address."""
    _write(arrays, table.ctypes.data)
    return np.int64(table.ctypes.data)  # type: ignore[return-value]
