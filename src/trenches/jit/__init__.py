"""The project's Numba decorators. Every compiled function goes through one of them."""

import contextlib
import functools
import hashlib
import inspect
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.extending import overload_method, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

# Callers hand kernels their buffers, so kernels run without reference counting.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_IMPORT = re.compile(r"^from (trenches[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_ROOT = Path(__file__).parents[2]
_PROCESS = os.urandom(6).hex()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    function.__qualname__ += "_" + _digest_of_sources(function.__module__)
    try:
        compiled = numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No cache folder is writable.
        return numba.njit(nogil=True, **_OPTIONS)(function)
    # Numba numbers a kernel's files from 1. Two processes that compile it at once, for different
    # types, would take the same number, and later runs would load the wrong code.
    with contextlib.suppress(AttributeError):
        files = compiled._cache._cache_file
        files._data_name_pattern = f"{_PROCESS}.{files._data_name_pattern}"
        # A full disk costs the next run a compile, and must not fail this one.
        compiled._cache._guard_against_spurious_io_errors = lambda: contextlib.suppress(OSError)
        # Before loading, Numba imports all of its compiler, which takes longer than a short run.
        compiled._cache.load_overload = functools.partial(_load, compiled._cache._load_overload)
    return compiled


def _load(load_from_cache: Callable[..., Any], *arguments: Any) -> Any:
    with contextlib.suppress(OSError):
        return load_from_cache(*arguments)
    return None


def inline(function: Function) -> Function:
    """Compile a small function into each kernel that calls it."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def outline(function: Function) -> Function:
    """Compile a function for kernels to call, such as the rare branch of a hot loop."""
    return register_jitable(**_OPTIONS)(function)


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
    options = {"forceinline": True, **_OPTIONS}
    overload_method(numba.types.BaseNamedTuple, name, strict=False, jit_options=options)(choose)


@functools.cache
def _digest_of_sources(module: str) -> str:
    """Return a hash of a module's source and of all the project's modules that it imports.

    Numba's cache misses edits to a function or a constant in another file, so its key must cover them.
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
