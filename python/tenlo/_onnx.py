"""Reading ONNX models."""

import os
from collections.abc import Mapping, Sequence
from ctypes import byref, c_int, c_int64, c_void_p
from typing import Any

from tenlo import _capi
from tenlo._errors import ArgumentError
from tenlo._graph import Graph


def _ports(model: c_void_p, kind: str) -> list[_capi.OnnxPort]:
    ports = [_capi.OnnxPort() for _ in range(_capi.call(f"onnx_{kind}_count", c_int, model))]
    for k, port in enumerate(ports):
        _capi.check(f"onnx_{kind}", model, k, byref(port))
    return ports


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


def _position(inputs: list[str], name: str) -> int:
    if name not in inputs:
        raise ArgumentError(f"the model has no input {name!r}; it has {inputs}")
    return inputs.index(name)


def load_onnx(
    path: str | os.PathLike[str],
    sizes: Mapping[str, int] | None = None,
    values: Mapping[str, Any] | None = None,
    types: Mapping[str, tuple[Any, Sequence[int | str]]] | None = None,
) -> Graph:
    """A graph with the model's inputs and outputs, in order.

    `sizes` fixes named dimensions, and the others become symbols. `values` makes constants of
    inputs, as one that decides a shape needs; a run still takes those inputs, and ignores them.
    `types` replaces the element type and shape that the model declares for an input.
    Nothing may write to the file while the graph lives.
    """
    model, graph = c_void_p(), Graph()
    _capi.check("onnx_load", _capi.string(os.fspath(path)), byref(model))
    try:
        inputs = [_capi.decode(port.name) for port in _ports(model, "input")]
        for name, declared in (types or {}).items():
            port = _port(*declared)
            _capi.check("onnx_declare_input", model, _position(inputs, name), byref(port))
        for name, size in (sizes or {}).items():
            _capi.check("onnx_fix_dim", model, _capi.string(name), c_int64(_capi.integer(size)))
        for name, value in (values or {}).items():
            array, _owner = _capi.dense(value)
            _capi.check("onnx_bind", model, _position(inputs, name), byref(array))
        _capi.check("onnx_import", model, graph._context)
        graph._input_count = len(inputs)
        graph._output_dtypes = [_capi.DTYPES[port.dtype] for port in _ports(model, "output")]
    finally:
        _capi.call("onnx_free", None, model)
    return graph
