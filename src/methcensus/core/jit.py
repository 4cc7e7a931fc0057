"""numba's options, and the location of its cache of compiled code.

A `kernel` is called from Python. It is compiled for the types in its annotations and no others, so an image can hold
every kernel precompiled. A `helper` is called only from kernels. Neither may allocate: without numba's reference
counting, passing arrays to helpers costs nothing.
"""

import ctypes
import hashlib
import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, update_wrapper
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np
from llvmlite import binding, ir
from numba import config, njit, types
from numba.core import caching, sigutils
from numba.extending import intrinsic

PACKAGE = Path(__file__).parents[1]
OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
CACHE_LINE_BYTES = 64
_COMPILING = threading.Lock()


def helper[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    return njit(**OPTIONS, forceinline=True, no_cpython_wrapper=True)(function)


def summing_helper[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A helper whose sums may be reassociated for vector instructions. NaN and infinity keep their meaning."""
    return njit(**OPTIONS, no_cpython_wrapper=True, fastmath={"reassoc", "contract"})(function)


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch_address(_: Any, address: Any) -> Any:
    def generate_call(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        pointer, int32 = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer()), ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [pointer.type, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], signature)
        builder.call(function, [pointer, int32(0), int32(3), int32(1)])  # to read, into every level of the data cache

    return types.void(address), generate_call


@helper
def prefetch(data: Any, start: int, stop: int) -> None:
    """Ask the processor to load these bytes into its cache. They may lie outside `data`."""
    for offset in range(start, stop, CACHE_LINE_BYTES):
        _prefetch_address(np.int64(data.ctypes.data) + offset)


def link_c_function(library: str, name: str, signature: str) -> Any:
    """A function of a shared library, for kernels. It is linked by name, so cached code finds it again."""
    binding.add_symbol(name, ctypes.cast(getattr(ctypes.CDLL(library), name), ctypes.c_void_p).value)
    arguments, result = sigutils.normalize_signature(signature)
    return types.ExternalFunction(name, result(*arguments))


class kernel[**Arguments, Result]:
    def __init__(self, function: Callable[Arguments, Result]) -> None:
        self._function = function
        self._dispatcher: Any = None
        update_wrapper(self, function)

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return (self._dispatcher or self.compile())(*args, **kwargs)

    def compile(self) -> Any:
        with _COMPILING:
            if self._dispatcher is None:
                dispatcher: Any = njit(**OPTIONS)(self._function)
                if not config.DISABLE_JIT:
                    dispatcher._cache = _Cache(self._function)
                    dispatcher.compile(_get_argument_types(self._function))
                    dispatcher.disable_compile()
                self._dispatcher = dispatcher
        return self._dispatcher


def _get_argument_types(annotated: Any) -> tuple[Any, ...]:
    hints = get_type_hints(annotated, include_extras=True)
    return tuple(_to_numba_type(hint) for name, hint in hints.items() if name != "return")


def _to_numba_type(hint: Any) -> Any:
    if hasattr(hint, "__metadata__"):
        element, dimensions = hint.__metadata__
        return types.Array(getattr(types, element), dimensions, "C")
    if hasattr(hint, "_fields"):
        return types.BaseTuple.from_types(_get_argument_types(hint), hint)
    return {int: types.int64, float: types.float64, bool: types.boolean}[hint]


@cache
def _list_imports(path: Path) -> list[Path]:
    """The modules of this package that a module imports at its top level, by their own name or their package's."""
    statements = re.findall(r"^from methcensus\.([\w.]+) import (\([^)]*|.*)", path.read_text("utf-8"), re.MULTILINE)
    stems = [
        PACKAGE.joinpath(*module.split("."), name)
        for module, names in statements
        for name in ("", *re.findall(r"\b[a-z]\w*", names))
    ]
    return [module for stem in stems if (module := stem.with_suffix(".py")).exists()]


@cache
def _hash_source(path: Path) -> bytes:
    """The digest of a module and its imports from this package, whose helpers and constants are compiled into it."""
    return hashlib.sha256(path.read_bytes() + b"".join(map(_hash_source, _list_imports(path)))).digest()


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    """Unlike numba's own, it reads a cache that cannot be written, as in a container."""

    def __init__(self, py_func: Any, py_file: str) -> None:
        self._py_file = py_file

    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> _Locator:
        return cls(py_func, py_file)

    def get_cache_path(self) -> str:
        if config.CACHE_DIR:
            return os.path.join(config.CACHE_DIR, "methcensus")  # noqa: PTH118
        if os.access(PACKAGE, os.W_OK):
            return str(PACKAGE / "__pycache__")
        return os.path.expanduser("~/.cache/methcensus/kernels")  # noqa: PTH111  # Path's version raises with no home

    def get_source_stamp(self) -> bytes:
        return _hash_source(Path(self._py_file))

    def get_disambiguator(self) -> str:
        # numba unpickles a cache before it compares stamps, which fails if an argument's class has been renamed.
        return self.get_source_stamp().hex()[:12] + ("-checked" if config.BOUNDSCHECK else "")


class _Storage(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)

    def reduce(self, compiled: Any) -> tuple[Any, ...]:
        # The last item has the Python environments of inlined functions, which are unused and slow to import.
        return *super().reduce(compiled)[:-1], ()


class _Cache(caching.Cache):  # type: ignore[misc]
    _impl_class = _Storage

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba would first import all of its compiler and build its allocator, which take longer than a small job.
        with suppress(OSError):
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # no writable cache: the next run compiles again
            super().save_overload(sig, data)
