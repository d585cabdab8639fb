"""CUDA tensors and streams, on the stand-in driver, which TENLO_STANDIN names the folder of.

The driver must be on the library path from the start, so this file runs itself as a script.
"""

import ctypes
import os
import subprocess
import sys
from ctypes import (
    CFUNCTYPE,
    POINTER,
    byref,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_void_p,
    py_object,
)
from typing import Any

import numpy as np
import pytest

import tenlo
from tenlo import _capi

CUDA, DLPACK_CUDA, DLPACK_FLOAT32 = 1, 2, (2, 32, 1)
NON_BLOCKING = 1


class DLTensor(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        ("device", c_int * 2),
        ("ndim", c_int),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", c_void_p),
        ("byte_offset", c_int64),
        ("manager_and_deleter", c_void_p * 2),
    ]


def capsule(value: Any, name: bytes) -> Any:
    make = ctypes.PYFUNCTYPE(py_object, c_void_p, ctypes.c_char_p, c_void_p)
    return make(("PyCapsule_New", ctypes.pythonapi))(ctypes.addressof(value), name, None)


class Vector:
    """Device memory behind the protocol of DLPack before 1.0."""

    def __init__(self, values: list[float]):
        self.host, self.memory = np.array(values, np.float32), c_void_p()
        self.streams: list[int] = []
        self.copy_arguments = c_void_p(self.host.ctypes.data), c_size_t(self.host.nbytes)
        _capi.check("device_alloc", CUDA, c_size_t(self.host.nbytes), byref(self.memory))
        _capi.check("device_write", CUDA, self.memory, *self.copy_arguments)
        shape = (c_int64 * 1)(len(values))
        self.tensor = DLTensor(self.memory, (DLPACK_CUDA, 0), 1, *DLPACK_FLOAT32, shape)

    def __dlpack__(self, *, stream: int) -> Any:
        self.streams.append(stream)
        return capsule(self.tensor, b"dltensor")

    def read(self) -> Any:
        host, size = self.copy_arguments
        _capi.check("device_read", CUDA, host, self.memory, size)
        return self.host.tolist()


current_stream = c_void_p()


def describe(vector: Vector, tensor: int) -> int:
    ctypes.memmove(tensor, byref(vector.tensor), DLTensor.manager_and_deleter.offset)
    return 0


def find_stream(device_type: int, device: int, stream: Any) -> int:
    stream[0] = current_stream
    return int((device_type, device) != (DLPACK_CUDA, 0))


Describe = CFUNCTYPE(c_int, py_object, c_void_p)
FindStream = CFUNCTYPE(c_int, c_int, c_int, POINTER(c_void_p))


class ExchangeTable(ctypes.Structure):
    _fields_ = [
        ("version", c_uint32 * 2),
        ("unused", c_void_p * 4),
        ("describe", Describe),
        ("current_stream", FindStream),
    ]


TABLE = ExchangeTable((1, 3), (), Describe(describe), FindStream(find_stream))


class TableVector(Vector):
    """Has a current stream, which it tells of as PyTorch's tensors do."""

    __dlpack_c_exchange_api__ = capsule(TABLE, b"dlpack_exchange_api")


def main() -> None:
    graph = tenlo.Graph()
    graph.output("y", graph.input("x", "float32", ["n"]) * 2)
    program = graph.compile(device="cuda")
    x, y = Vector([1, 2, 3]), Vector([0, 0, 0])
    assert program(x, out=y) is y
    assert (y.read(), x.streams, y.streams) == ([2, 4, 6], [1], [1])
    with pytest.raises(tenlo.ArgumentError, match="needs `out`"):
        program(x)

    # A call on such tensors waits, which shows in an error that only a wait can bring.
    graph = tenlo.Graph()
    rows = graph.input("x", "float32", [3])
    graph.output("y", tenlo.gather(rows, rows.astype("int64"), 0))
    with pytest.raises(tenlo.OutOfRangeError):
        graph.compile(device="cuda")(x, out=y)

    # Work that is captured on a stream does not run, which shows where it was queued.
    driver, captured, context = ctypes.CDLL("libcuda.so.1"), c_void_p(), c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0
    assert driver.cuStreamCreate(byref(current_stream), NON_BLOCKING) == 0
    for x, stream in (Vector([4, 5]), current_stream.value), (TableVector([4, 5]), None):
        y = Vector([0, 0])
        assert driver.cuStreamBeginCapture_v2(current_stream, 0) == 0
        program(x, out=y, stream=stream)
        assert driver.cuStreamEndCapture(current_stream, byref(captured)) == 0
        _capi.check("device_wait", CUDA, current_stream)
        assert (y.read(), y.streams) == ([0, 0], [current_stream.value])
        program(x, out=y, stream=stream)
        _capi.check("device_wait", CUDA, current_stream)
        assert y.read() == [8, 10]


def test_streams() -> None:
    folder = os.environ.get("TENLO_STANDIN", "")
    if not os.path.exists(f"{folder}/libcuda.so.1"):
        pytest.skip("TENLO_STANDIN does not name a stand-in driver, which needs the CUDA toolkit")
    subprocess.run(
        [sys.executable, __file__], env=os.environ | {"LD_LIBRARY_PATH": folder}, check=True
    )


if __name__ == "__main__":
    main()
