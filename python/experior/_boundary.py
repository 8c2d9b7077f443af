"""Calls into the library: statuses become exceptions, and Python values become C structs."""

import math
import os
import threading
from collections.abc import Callable
from dataclasses import fields
from enum import IntEnum
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

_native = import_module("._native", __package__)
ffi: Any = _native.ffi
lib: Any = _native.lib

Floats = NDArray[np.float64]
Record = TypeVar("Record")


class Status(IntEnum):
    """The kinds of failure; `include/experior.h` describes each."""

    INVALID_ARGUMENT = lib.EXPERIOR_INVALID_ARGUMENT
    INVALID_DATA = lib.EXPERIOR_INVALID_DATA
    IO_ERROR = lib.EXPERIOR_IO_ERROR
    LIMIT_EXCEEDED = lib.EXPERIOR_LIMIT_EXCEEDED
    OUT_OF_MEMORY = lib.EXPERIOR_OUT_OF_MEMORY
    NOT_CONVERGED = lib.EXPERIOR_NOT_CONVERGED
    CANCELLED = lib.EXPERIOR_CANCELLED
    MODEL_MISMATCH = lib.EXPERIOR_MODEL_MISMATCH
    IMPOSSIBLE_STEP = lib.EXPERIOR_IMPOSSIBLE_STEP
    CALLBACK_FAILED = lib.EXPERIOR_CALLBACK_FAILED
    UNSUPPORTED = lib.EXPERIOR_UNSUPPORTED
    INVALID_FILE = lib.EXPERIOR_INVALID_FILE
    INTERNAL_ERROR = lib.EXPERIOR_INTERNAL_ERROR


class Error(Exception):
    """A refused call, which changed nothing."""

    def __init__(self, message: str, status: Status = Status.INVALID_ARGUMENT) -> None:
        super().__init__(message)
        self.status = status


class _Raised(threading.local):
    """What a callback raised on this thread, held while the library unwinds."""

    exception: BaseException | None = None


_raised = _Raised()


def callback(signature: Any, function: Callable[..., None]) -> Any:
    """A C callback. If `function` raises, even on Ctrl-C, the call that asked for it fails and raises the same."""

    def succeed(*arguments: Any) -> int:
        function(*arguments)
        return 0

    def hold(_kind: object, exception: BaseException, _traceback: object) -> None:
        _raised.exception = exception

    return ffi.callback(signature, succeed, error=1, onerror=hold)


def failure(error: Any) -> BaseException:
    """The exception for a filled-in `experior_error`."""
    raised, _raised.exception = _raised.exception, None
    return raised or Error(ffi.string(error.message).decode(errors="replace"), Status(error.status))


def call(function: Any, *arguments: Any) -> None:
    error = ffi.new("experior_error *")
    if function(*arguments, error):
        raise failure(error)


def query(function: Any, kind: str, *arguments: Any) -> Any:
    """Calls a function whose one output has the C type `kind`."""
    output = ffi.new(f"{kind} *")
    call(function, *arguments, output)
    return output[0]


def create(function: Any, kind: str, *arguments: Any) -> Any:
    """Calls a function that makes a handle, which is freed when collected."""
    return ffi.gc(query(function, f"experior_{kind} *", *arguments), getattr(lib, f"experior_{kind}_free"))


def describe(function: Any, kind: str, record: type[Record], handle: Any) -> Record:
    """Calls a function that fills in a struct, and copies that to a dataclass."""
    output = Struct(kind).pointer
    call(function, handle, output)
    return record(**{field.name: getattr(output, field.name.rstrip("_")) for field in fields(record)})  # type: ignore[arg-type]


def buffer(values: Floats) -> tuple[Any, int]:
    """An array as the library takes it: a pointer and a length."""
    return ffi.from_buffer("double[]", values), values.size


def view(pointer: Any, *shape: int) -> Floats:
    """The library's memory as an array, valid during a callback."""
    size = math.prod(shape)
    return np.frombuffer(ffi.buffer(pointer, 8 * size) if size else b"").reshape(shape)


def whole_numbers(values: ArrayLike, dtype: DTypeLike, name: str) -> NDArray[Any]:
    """Converts to an integer type, refusing what a cast would change."""
    given = np.asarray(values)
    if given.dtype.kind not in "biuf":
        raise Error(f"{name} must be numbers, not {given.dtype}")
    with np.errstate(invalid="ignore"):
        converted = np.ascontiguousarray(given, dtype)
    changed = np.flatnonzero(converted != given)
    if changed.size:
        index, most = changed[0], np.iinfo(converted.dtype).max
        raise Error(f"{name}[{index}] is {given.flat[index]}, but must be a whole number from 0 to {most}")
    return converted


@cache
def constants(prefix: str) -> dict[str, int]:
    """An enum of the library's, by the names that follow `EXPERIOR_{prefix}_` in lower case."""
    start = f"EXPERIOR_{prefix}_"
    return {name.removeprefix(start).lower(): getattr(lib, name) for name in dir(lib) if name.startswith(start)}


def choice(name: str, value: str, prefix: str) -> int:
    options = constants(prefix)
    if value not in options:
        raise Error(f"{name} is {value!r}, but must be one of {', '.join(map(repr, options))}")
    return options[value]


class Struct:
    """One of the library's structs, with the arrays that it points to. A field given as `None` keeps its default."""

    def __init__(self, kind: str, **values: Any) -> None:
        self.pointer = ffi.new(f"experior_{kind} *")
        self.pointer.size = ffi.sizeof(self.pointer[0])
        self._arrays: list[Any] = []
        for name, value in values.items():
            if value is not None:
                self._set(name, value)

    def _set(self, name: str, value: Any) -> None:
        if hasattr(self.pointer, f"{name}_len"):
            item = ffi.typeof(getattr(self.pointer, name)).item
            if item.cname == "double":
                array = np.ascontiguousarray(value, np.float64)
            else:
                array = whole_numbers(value, f"u{ffi.sizeof(item)}", name)
            setattr(self.pointer, f"{name}_len", array.size)
            value = ffi.from_buffer(f"{item.cname}[]", array)
            self._arrays.append(value)
        try:
            setattr(self.pointer, name, value)
        except (OverflowError, TypeError) as cause:
            raise Error(f"{name} cannot be {value!r}: {cause}") from None


def positive(**values: float | None) -> dict[str, Any]:
    """Refuses a zero for options where the library would read it as a request for the default."""
    for name, value in values.items():
        if value == 0:
            raise Error(f"{name} is 0, but must be positive; leave it out for the default")
    return values


def path_bytes(path: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise Error("the path holds a zero byte")
    return encoded


def library_version() -> str:
    return str(ffi.string(lib.experior_version()).decode())
