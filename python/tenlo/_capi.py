"""The public C API through ctypes: its structures, its enumerations and its statuses."""

import ctypes
import operator
import sys
import weakref
from collections.abc import Sequence
from ctypes import POINTER, Structure, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any, Literal, SupportsIndex, get_args

import numpy as np

from tenlo import _native
from tenlo._errors import ArgumentError, DTypeError, error_for

MAX_RANK = 16
INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1

# Each is in the order of its C enumeration.
Border = Literal["constant", "clamp", "mirror", "wrap"]
Device = Literal["cpu", "cuda", "reference"]
Reducer = Literal["sum", "prod", "max", "min"]
Storage = Literal["u4", "i4", "u2", "i2", "f8_e4m3fn", "f8_e4m3fnuz", "f8_e5m2", "f8_e5m2fnuz"]
Stage = Literal[
    "graph", "expr", "kernels", "schedule", "loops", "llvm", "asm", "cuda", "ptx", "dot", "timings"
]
DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64"),
)


class Ints(Structure):
    _fields_ = [("at", POINTER(c_int64)), ("count", c_int)]


class List(Structure):
    _fields_ = [("at", POINTER(c_void_p)), ("count", c_int)]


class Window(Structure):
    _fields_ = [
        *((name, Ints) for name in ("stride", "dilation", "pad_before", "pad_after")),
        ("ceil_mode", c_bool),
        ("count_padding", c_bool),
    ]


class AttentionOptions(Structure):
    _fields_ = [
        ("size", c_size_t),
        ("mask", c_void_p),
        ("causal", c_bool),
        ("query_start", c_void_p),
        ("scale", ctypes.c_double),
        ("softcap", ctypes.c_double),
    ]


class Options(Structure):
    _fields_ = [
        ("size", c_size_t),
        ("device", c_int),
        ("threads", c_int),
        ("arch", c_char_p),
        ("strict", c_bool),
        ("tf32", c_bool),
        ("library_calls", c_bool),
        ("schedule", c_char_p),
        ("pool", c_void_p * 2),
        ("cache", c_bool),
        ("cache_folder", c_char_p),
        ("cache_limit", c_size_t),
        ("approximate", c_bool),
        ("map_weights", c_bool),
        ("check_bound_inputs", c_bool),
    ]


class Port(Structure):
    _fields_ = [
        ("name", c_char_p),
        ("dtype", c_int),
        ("rank", c_int),
        ("dims", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
        ("bytes", c_size_t),
    ]


class Signature(Structure):
    _fields_ = [
        ("name", c_char_p),
        ("dtype", c_int),
        ("rank", c_int),
        ("dims", c_int64 * MAX_RANK),
        ("dim_names", c_char_p * MAX_RANK),
        ("is_strided", c_bool),
    ]


Allocate = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_int, POINTER(Port))


class RunOptions(Structure):
    _fields_ = [
        ("size", c_size_t),
        ("symbols", POINTER(c_int64)),
        ("stream", c_void_p),
        ("workspace", c_void_p),
        ("workspace_bytes", c_size_t),
        ("communicator", c_void_p),
        ("allocate", Allocate),
    ]


class LaunchProfile(Structure):
    _fields_ = [
        *((name, c_char_p) for name in ("kernel", "ops", "code")),
        ("result", Port),
        *((name, ctypes.c_double) for name in ("flops", "bytes", "seconds")),
    ]


class Origin(Structure):
    _fields_ = [("name", c_char_p), ("kind", c_char_p)]


class OnnxPort(Structure):
    _fields_ = [
        ("name", c_char_p),
        ("dtype", c_int),
        ("rank", c_int),
        ("dims", c_int64 * MAX_RANK),
        ("dim_names", c_char_p * MAX_RANK),
        ("needs_value", c_bool),
    ]


class OnnxOperator(Structure):
    _fields_ = [("name", c_char_p), ("node_count", c_int), ("supported", c_bool)]


class Array(Structure):
    _fields_ = [
        ("dtype", c_int),
        ("rank", c_int),
        ("dims", c_int64 * MAX_RANK),
        ("bytes", c_size_t),
        ("data", c_void_p),
    ]


_library = ctypes.CDLL(_native.__file__)


def call(name: str, result: Any, *arguments: Any) -> Any:
    """Calls tl_NAME. The arguments have the C types of its parameters."""
    function = getattr(_library, "tl_" + name)
    function.restype = result
    return function(*arguments)


def text(name: str, *arguments: Any) -> str:
    """Calls a function that returns a string. NULL reads as empty."""
    return decode(call(name, c_char_p, *arguments) or b"")


def check(name: str, *arguments: Any) -> None:
    """Calls a function that returns a status, and raises its failure."""
    if status := call(name, c_int, *arguments):
        raise error_for(status, text("last_error"))


def free_with(owner: object, name: str, handle: c_void_p) -> Any:
    """Calls tl_NAME once the owner is gone, but not at exit, when a daemon thread may use it.

    Returns a function that makes that call sooner.
    """
    finalizer: Any = weakref.finalize(owner, call, name, None, handle)
    finalizer.atexit = False
    return finalizer


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def string(value: str | None) -> bytes | None:
    if value is not None and "\0" in value:
        raise ArgumentError(f"{value!r} holds a NUL character")
    return None if value is None else value.encode(errors="surrogateescape")


def integer(value: SupportsIndex, bits: int = 64) -> int:
    """Refuses what ctypes would wrap."""
    number = operator.index(value)
    if not -(1 << bits - 1) <= number < 1 << bits - 1:
        raise ArgumentError(f"{number} does not fit in {bits} bits")
    return number


def ints(values: Sequence[SupportsIndex]) -> Ints:
    return Ints((c_int64 * len(values))(*map(integer, values)), len(values))


def choice(kind: Any, value: str) -> int:
    """The number of a value in one of the enumerations above."""
    names = get_args(kind)
    if value not in names:
        raise ArgumentError(f"{value!r} is not one of {', '.join(names)}")
    return names.index(value)


def is_torch(value: object, kind: str = "Tensor") -> bool:
    """Never imports PyTorch."""
    return isinstance(value, getattr(sys.modules.get("torch"), kind, ()))


def dtype_code(dtype: Any) -> int:
    if is_torch(dtype, "dtype") or isinstance(dtype, str):
        name = str(dtype).removeprefix("torch.")
    else:
        name = np.dtype(dtype).name
    if name not in DTYPES:
        raise DTypeError(f"there is no type {name}; the types are {', '.join(DTYPES)}")
    return DTYPES.index(name)


def dense(value: Any) -> tuple[Array, object]:
    """A value as a dense array on the host, and the object that owns its memory."""
    if is_torch(value):
        value = value.detach().resolve_neg().cpu().contiguous()
        address = value.data_ptr()
    else:
        value = np.asarray(value)
        value = np.asarray(value, value.dtype.newbyteorder("="), order="C")
        address = value.ctypes.data
    if value.ndim > MAX_RANK:
        raise ArgumentError(f"a tensor has at most {MAX_RANK} axes, not {value.ndim}")
    return Array(dtype_code(value.dtype), value.ndim, (*value.shape,), value.nbytes, address), value
