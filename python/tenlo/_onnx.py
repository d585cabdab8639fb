"""Reading ONNX models."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p
from typing import Any, TypeAlias

import numpy as np

from tenlo import _capi
from tenlo._errors import ArgumentError
from tenlo._graph import Graph

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview
"""The path of a model's file, or its contents."""


def _port(dtype: Any, shape: Sequence[int | str]) -> _capi.OnnxPort:
    if len(shape) > _capi.MAX_RANK:
        raise ArgumentError(f"a tensor has at most {_capi.MAX_RANK} axes, not {len(shape)}")
    port = _capi.OnnxPort(dtype=_capi.dtype_code(dtype), rank=len(shape))
    for axis, size in enumerate(shape):
        if isinstance(size, str):
            port.dim_names[axis] = _capi.string(size)
        else:
            port.dims[axis] = _capi.integer(size)
    return port


class Model:
    """A tl_onnx_model, which keeps what each import has declared, fixed and bound."""

    def __init__(self, source: Source):
        self._handle = c_void_p()
        if isinstance(source, bytes | bytearray | memoryview):
            data = np.frombuffer(source, np.uint8)
            address, count = c_void_p(data.ctypes.data), c_size_t(data.size)
            _capi.check("onnx_load_bytes", address, count, byref(self._handle))
        else:
            _capi.check("onnx_load", _capi.string(os.fspath(source)), byref(self._handle))
        self.close = _capi.free_with(self, "onnx_free", self._handle)

    def ports(self, kind: str) -> list[_capi.OnnxPort]:
        """Their names last only as long as the model."""
        count = _capi.call(f"onnx_{kind}_count", c_int, self._handle)
        ports = [_capi.OnnxPort() for _ in range(count)]
        for k, port in enumerate(ports):
            _capi.check(f"onnx_{kind}", self._handle, k, byref(port))
        return ports

    def unsupported_operators(self) -> list[str]:
        count = _capi.call("onnx_operator_count", c_int, self._handle)
        operators = [_capi.OnnxOperator() for _ in range(count)]
        for k, operator in enumerate(operators):
            _capi.check("onnx_operator_at", self._handle, k, byref(operator))
        return [_capi.decode(operator.name) for operator in operators if not operator.supported]

    def graph(
        self,
        sizes: Mapping[str, int],
        values: Mapping[str, Any],
        types: Mapping[str, tuple[Any, Sequence[int | str]]],
    ) -> Graph:
        model, graph = self._handle, Graph()
        inputs = [_capi.decode(port.name) for port in self.ports("input")]
        for name, declared in types.items():
            port = _port(*declared)
            _capi.check("onnx_declare_input", model, _position(inputs, name), byref(port))
        for name, size in sizes.items():
            _capi.check("onnx_fix_dim", model, _capi.string(name), c_int64(_capi.integer(size)))
        for name, value in values.items():
            array, _owner = _capi.dense(value)
            _capi.check("onnx_bind", model, _position(inputs, name), byref(array))
        _capi.check("onnx_import", model, graph._context)
        return graph


def _position(inputs: list[str], name: str) -> int:
    if name not in inputs:
        raise ArgumentError(f"the model has no input {name!r}; it has {inputs}")
    return inputs.index(name)


def load_onnx(
    path: Source,
    sizes: Mapping[str, int] | None = None,
    values: Mapping[str, Any] | None = None,
    types: Mapping[str, tuple[Any, Sequence[int | str]]] | None = None,
) -> Graph:
    """A graph with the model's inputs and outputs, in order. `path` may be the file's bytes.

    `sizes` fixes named dimensions, and the others become symbols. `values` makes constants of
    inputs, as one that decides a shape needs; a run still takes those inputs, and ignores them.
    `types` replaces the element type and shape that the model declares for an input.
    Nothing may write to the file while the graph lives.
    """
    with contextlib.closing(Model(path)) as model:
        return model.graph(sizes or {}, values or {}, types or {})
