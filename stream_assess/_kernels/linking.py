"""A quicker way through numba's compiler, for a first start with no cache.

numba optimises every function and makes machine code of it, then does both again inside each
caller. Left as plain LLVM until an entry links them in, kernels go through that only once.
tests/kernels/test_numba_internals.py names all that this relies on.
"""

import contextlib
import functools
import gc
import types
from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm
from numba.core import errors, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.core.types import BaseFunction

# The rest of numba's passes are for Python that kernels do not use, such as closures and `with`,
# for reference counts, and for a variable that changes its type.
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.GenericRewrites,
    typed_passes.NopythonTypeInference,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _pass_builder(self) -> Any:
        return self._codegen._pass_builder(opt=2)  # noqa: SLF001  (set up for this processor)

    def add_ir_module(self, module: Any) -> None:
        # What is not asked to be inlined is large, and every copy would be optimised again.
        for function in module.functions:
            if function.blocks and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
        code, tidy = llvm.parse_assembly(str(module)), llvm.create_new_module_pass_manager()
        tidy.add_sroa_pass()
        tidy.add_instruction_combine_pass()
        tidy.add_simplify_cfg_pass()
        tidy.run(code, self._pass_builder())
        self._final_module.link_in(code)

    def add_linking_library(self, library: Any) -> None:
        self._linking_libraries += [library, *library._linking_libraries]  # noqa: SLF001  (numba's own)

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = "internal"
        builder = self._pass_builder()
        builder.getModulePassManager().run(self._final_module, builder)


class _Part(_Library):
    # With no machine code, there is no variable in which to keep an environment.
    codegen = types.SimpleNamespace(set_env=lambda name, environment: None)

    def finalize(self) -> None:
        self._finalized = True


# numba would ask LLVM again for every variable.
_size_of = functools.cache(cpu_target.target_context.get_abi_sizeof)


class EntryCompiler(Compiler):  # type: ignore[misc]
    library_class = _Library

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = self.library_class(self.state.targetctx.codegen(), "kernel")
        self.state.library.enable_object_caching()
        self.state.targetctx.get_abi_sizeof = _size_of

    def define_pipelines(self) -> list[Any]:
        pipeline = PassManager("kernel")
        for step in _PASSES:
            pipeline.add_pass(step)
        pipeline.finalize()
        return [pipeline]


class PartCompiler(EntryCompiler):
    library_class = _Part


@contextlib.contextmanager
def remembering_types() -> Iterator[None]:
    """Type each operation once. numba would try dozens of overloads at every `+` and `[]`."""
    resolve, known = BaseFunction.get_call_type, dict[Any, Any]()

    def remembered(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
        key = function, *arguments, *keywords.items()
        if key not in known:
            try:
                known[key] = resolve(function, context, arguments, keywords)
            except errors.TypingError as error:
                known[key] = error
        if isinstance(known[key], Exception):
            raise known[key].with_traceback(None)
        return known[key]

    with global_compiler_lock, contextlib.ExitStack() as undo:  # so no other code is compiled so
        undo.callback(setattr, BaseFunction, "get_call_type", resolve)
        BaseFunction.get_call_type = remembered
        if gc.isenabled():  # compiling makes millions of objects, and keeps nearly all of them
            undo.callback(gc.enable)
            gc.disable()
        yield
