"""The project's Numba decorators. Every compiled function goes through one of them."""

import functools
import hashlib
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload_method, register_jitable

from trenches.jit.compiler import HelperCompiler
from trenches.jit.kernels import Kernel

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

# Callers hand kernels their buffers, so kernels run without reference counting.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_KERNEL = {**_OPTIONS, "nopython": True, "nogil": True, "no_cfunc_wrapper": True}
_OUTLINE = {**_OPTIONS, "pipeline_class": HelperCompiler}
INLINE = {**_OUTLINE, "forceinline": True}
_IMPORT = re.compile(r"^from (trenches[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_ROOT = Path(__file__).parents[2]


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    function.__qualname__ += "_" + _digest_of_sources(function.__module__)
    name = f"{function.__module__}.{function.__qualname__}"
    return cast(Function, Kernel(outline(function), name, _KERNEL))


def inline(function: Function) -> Function:
    """Compile a small function into each kernel that calls it."""
    return register_jitable(**INLINE)(function)


def outline(function: Function) -> Function:
    """Compile a function for kernels to call, such as the rare branch of a hot loop."""
    return register_jitable(**_OUTLINE)(function)


def methods(cls: Class) -> Class:
    """Let kernels call the methods of a NamedTuple."""
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            _register_method(name, tuple(inspect.signature(member).parameters))
    return cls


@functools.cache
def _register_method(name: str, parameters: tuple[str, ...]) -> None:
    # Numba consults one overload for each name, so that one serves every class.
    def choose(self: Any, *_: Any) -> Any:
        return getattr(self.instance_class, name, None)

    choose.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter(each, inspect.Parameter.POSITIONAL_OR_KEYWORD) for each in parameters]
    )
    overload_method(numba.types.BaseNamedTuple, name, strict=False, jit_options=INLINE)(choose)


@functools.cache
def _digest_of_sources(module: str) -> str:
    """Return a hash of a module's source and of all the project's modules that it imports.

    A kernel holds functions and constants of other files, so its name in the cache must cover them.
    """
    modules = [module]
    for each in modules:
        modules += [name for name in _read_module(each)[1] if name not in modules]
    return hashlib.sha256(b"".join(_read_module(each)[0] for each in modules)).hexdigest()[:12]


@functools.cache
def _read_module(module: str) -> tuple[bytes, list[str]]:
    """Return the hash of a module's source, and the project's modules that it imports."""
    path = _file_of(module)
    source = Path(path).read_text(encoding="utf-8") if path else ""
    imported: list[str] = []
    for parent, names in _IMPORT.findall(source):
        is_package = _file_of(parent).endswith("__init__.py")
        inner = [f"{parent}.{name}" for name in re.findall(r"\w+", names)] if is_package else []
        imported += filter(_file_of, inner if parent == "trenches" else [parent, *inner])
    return hashlib.sha256(source.encode()).digest(), list(dict.fromkeys(imported))


@functools.cache
def _file_of(module: str) -> str:
    stem = _ROOT.joinpath(*module.split("."))
    return next(
        (str(p) for p in (stem.with_suffix(".py"), stem / "__init__.py") if p.is_file()), ""
    )
