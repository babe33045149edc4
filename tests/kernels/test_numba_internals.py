"""The parts of numba that the kernels rely on and that it does not promise.

pyproject.toml bounds numba's version. To raise the bound, make these pass, then the whole suite.
"""

import inspect
import pkgutil

import numba
import pytest

from stream_assess._kernels import pinning, state
from stream_assess._kernels.entries import compiled

LIBRARY = "core.codegen.JITCodeLibrary"
# What linking.py, caching.py and jit.py call or override, with its parameters.
RELIED_ON = {
    f"{LIBRARY}.add_ir_module": ["self", "ir_module"],
    f"{LIBRARY}.add_linking_library": ["self", "library"],
    f"{LIBRARY}.enable_object_caching": ["self"],
    f"{LIBRARY}.finalize": ["self"],
    f"{LIBRARY}._optimize_final_module": ["self"],
    "core.codegen.JITCPUCodegen._pass_builder": ["self", "kwargs"],
    "core.base.BaseContext.get_abi_sizeof": ["self", "ty"],
    "core.dispatcher.Dispatcher.get_call_template": ["self", "args", "kws"],
    "core.codegen.JITCPUCodegen.set_env": ["self", "env_name", "env"],
    "core.caching.FunctionCache.save_overload": ["self", "sig", "data"],
    "core.caching.IndexDataCacheFile._load_index": ["self"],
    "core.caching.IndexDataCacheFile._load_data": ["self", "name"],
    "core.caching.IndexDataCacheFile._open_for_write": ["self", "filepath"],
    "core.compiler.Compiler.define_pipelines": ["self"],
    "core.types.BaseFunction.get_call_type": ["self", "context", "args", "kws"],
}


@pytest.mark.parametrize(("name", "parameters"), RELIED_ON.items())
def test_a_function_is_still_there(name, parameters):
    assert list(inspect.signature(pkgutil.resolve_name(f"numba.{name}")).parameters) == parameters


def test_a_library_keeps_its_code_where_we_look():
    library = numba.core.registry.cpu_target.target_context.codegen().create_library("any")
    assert {"_codegen", "_final_module", "_finalized", "_linking_libraries"} <= set(dir(library))


def test_reference_counts_and_wrappers_can_be_turned_off():
    options = numba.core.cpu.CPUTargetOptions
    assert all(hasattr(options, o) for o in ("_nrt", "no_cpython_wrapper", "no_cfunc_wrapper"))


def test_a_table_is_as_long_as_numba_lays_out_the_arrays():
    context = numba.core.registry.cpu_target.target_context
    kind = pinning.StateType(state.blank_state(2, 2, 2))
    assert context.get_abi_sizeof(context.get_value_type(kind.arrays)) == 8 * kind.table_length
    assert len(kind.arrays) == len(kind.names)


def test_other_peoples_code_compiles_as_usual_afterwards():
    compiled()
    assert numba.core.types.BaseFunction.get_call_type.__name__ == "get_call_type"
    assert numba.njit(lambda n: max(sum([float(i) ** 2 for i in range(n)]), min(n, 1)))(4) == 14
