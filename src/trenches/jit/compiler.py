"""Numba's compiler without the work that our kernels do not need, which is half of its time.

Numba compiles a helper again for each kind of caller, optimises it twice, and makes machine code of
it. The kernel that it is linked into is optimised as a whole anyway.
"""

from collections.abc import Callable
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# Kernels have no closures, and no expressions on whole arrays.
_UNUSED_PASSES = {"inline_closure_likes", "nopython_rewrites"}


class _KernelLibrary(JITCodeLibrary):
    _linking_libraries: list[Any]

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self.codegen._module_pass_manager()
        passes.run(self._final_module, builder)

    def finalize(self) -> None:
        """Link in every helper once, callers before those that they call."""
        ordered: dict[Any, None] = {}

        def visit(library: Any) -> None:
            if library not in ordered:
                for called in (
                    library._linking_libraries if isinstance(library, _HelperLibrary) else ()
                ):
                    visit(called)
                ordered[library] = None

        for library in self._linking_libraries:
            visit(library)
        self._linking_libraries = list(reversed(ordered))
        super().finalize()


class _HelperLibrary(_KernelLibrary):
    def finalize(self) -> None:
        self._finalized = True


class _KernelCompiler(Compiler):
    library_class = _KernelLibrary

    def define_pipelines(self) -> Any:
        state, (pipeline,) = self.state, super().define_pipelines()
        state.library = self.library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        pipeline.passes = [each for each in pipeline.passes if each[0].name() not in _UNUSED_PASSES]
        return [pipeline]


_compiled: dict[tuple[Any, ...], Any] = {}


class _HelperCompiler(_KernelCompiler):
    """For a function that only kernels call."""

    library_class = _HelperLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        state = self.state
        key = (function, *state.args)
        if key not in _compiled:
            state.flags.no_compile = state.flags.no_cfunc_wrapper = True
            # Numba finds a function's code by its entry point, which can be any built-in method.
            result = super().compile_extra(function)._replace(entry_point=object().__sizeof__)
            state.targetctx.insert_user_function(
                result.entry_point, result.fndesc, [result.library]
            )
            _compiled[key] = result
        return _compiled[key]._replace(metadata={})  # Each caller adds its own timings.


# They reach into Numba. With a release that they are not tested on, its own compiler does it all.
_IS_TESTED = numba.version_info.short == (0, 68)
KernelCompiler = _KernelCompiler if _IS_TESTED else Compiler
HelperCompiler = _HelperCompiler if _IS_TESTED else Compiler
