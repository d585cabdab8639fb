"""ONNX Runtime's InferenceSession, so that a script for that needs only another import."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tenlo import _capi
from tenlo._errors import ArgumentError, DTypeError, ShapeError, UnsupportedError
from tenlo._onnx import Model, Source
from tenlo._program import Program, in_order
from tenlo._session_options import (
    SessionOptions,
    check_providers,
    compile_options,
    get_available_providers,
)

KEPT_PROGRAMS = 8  # for particular shapes or values; each has its own copy of the weights


class NodeArg(NamedTuple):
    """An input or output. An open extent is its name, or None. A type reads "tensor(float)"."""

    name: str
    type: str
    shape: list[int | str | None]


class _Declared(NamedTuple):
    """A port as the model declares it. What it leaves out is None."""

    name: str
    dtype: str | None
    shape: tuple[int | str | None, ...] | None
    needs_value: bool

    @staticmethod
    def of(port: _capi.OnnxPort) -> "_Declared":
        name, shape = _capi.decode(port.name), list[int | str | None]()
        for axis in range(port.rank):
            label = port.dim_names[axis] and _capi.decode(port.dim_names[axis])
            shape.append(None if label == f"{name}.{axis}" else label or port.dims[axis])
        dtype = _capi.DTYPES[port.dtype] if port.dtype >= 0 else None
        return _Declared(name, dtype, tuple(shape) if port.rank >= 0 else None, port.needs_value)

    def is_open(self) -> bool:
        is_complete = self.dtype is not None and self.shape is not None and not self.needs_value
        return not is_complete or not all(isinstance(size, int) for size in self.shape or ())

    def node_arg(self) -> NodeArg:
        dtype = self.dtype or "undefined"
        dtype = {"float32": "float", "float64": "double"}.get(dtype, dtype)
        return NodeArg(self.name, f"tensor({dtype})", list(self.shape or ()))

    def array(self, value: Any) -> Any:
        """As in ONNX Runtime, a list takes the declared type, and an array must have it."""
        return np.asarray(value, self.dtype if isinstance(value, list) else None)

    def check(self, array: Any) -> None:
        if self.dtype not in (None, array.dtype.name):
            raise DTypeError(f"input {self.name!r} is {array.dtype}, but must be {self.dtype}")
        if self.shape is None:
            return
        fixed = [(axis, size) for axis, size in enumerate(self.shape) if isinstance(size, int)]
        if len(self.shape) != array.ndim or any(array.shape[axis] != size for axis, size in fixed):
            raise ShapeError(
                f"input {self.name!r} has the shape {list(array.shape)}, "
                f"but must have {list(self.shape)}"
            )


class InferenceSession:
    """Compiles an ONNX model for the CPU, and runs it on NumPy arrays, from any number of threads.

    One program serves all sizes if the model allows. Otherwise a run compiles for the shapes that
    it is given, and for the values that decide shapes, so nothing may write to the model's file.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **others: Any,
    ):
        if others:
            raise UnsupportedError(f"tenlo cannot honour the argument {', '.join(others)}")
        check_providers(providers, provider_options)
        self._options = compile_options(sess_options)
        self._model, self._lock = Model(path_or_bytes), threading.Lock()
        self._inputs = [_Declared.of(port) for port in self._model.ports("input")]
        self._input_names = [port.name for port in self._inputs]
        self._is_open = any(port.is_open() for port in self._inputs)
        self._particular: dict[object, Program] = {}  # the most recently used is last
        self._general = self._compile_general()
        self._outputs = [_Declared.of(port) for port in self._model.ports("output")]
        for k, port in enumerate(self._general.outputs() if self._general else ()):
            if self._outputs[k].shape is None:
                self._outputs[k] = self._outputs[k]._replace(shape=port.shape)
        self._output_numbers = {port.name: k for k, port in enumerate(self._outputs)}
        if not self._is_open:
            self._model.close()

    def __reduce__(self) -> Any:
        raise TypeError("a session cannot be pickled; pass its model's path, or a compiled Program")

    def get_inputs(self) -> list[NodeArg]:
        """The inputs, without the initializers."""
        return [port.node_arg() for port in self._inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [port.node_arg() for port in self._outputs]

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: None = None,
    ) -> list[Any]:
        """The outputs with those names, or all of them for None. All are computed either way."""
        if run_options is not None:
            raise UnsupportedError("tenlo cannot honour the argument run_options")
        if isinstance(output_names, str):
            raise ArgumentError(f"output_names must be a list, such as [{output_names!r}]")
        numbers = self._output_numbers
        for name in output_names or ():
            if name not in numbers:
                raise ArgumentError(f"there is no output {name!r}; there are {list(numbers)}")
        values = in_order(input_feed, self._input_names, "input")
        results = self._run(list(map(_Declared.array, self._inputs, values)))
        results = list(results) if isinstance(results, tuple) else [results]
        return [results[numbers[name]] for name in output_names] if output_names else results

    def _compile_general(self) -> Program | None:
        """None if that takes more than the model declares."""
        try:
            graph = self._model.graph({}, {}, {})
        except (ArgumentError, DTypeError, ShapeError, UnsupportedError) as error:
            # An unsupported operator that the message does not blame may never be reached.
            blamed = any(name in str(error) for name in self._model.unsupported_operators())
            if not self._is_open or (blamed and isinstance(error, UnsupportedError)):
                raise
            return None
        return graph.compile(**self._options)

    def _run(self, arrays: list[Any]) -> Any:
        if self._general:
            try:
                return self._general(*arrays)
            except ShapeError:
                # One name may stand for sizes that differ, and a size of 1 may broadcast.
                if not self._is_open:
                    raise
        for port, array in zip(self._inputs, arrays, strict=True):
            port.check(array)
        return self._compile_particular(arrays)(*arrays)

    def _compile_particular(self, arrays: list[Any]) -> Program:
        given = list(zip(self._inputs, arrays, strict=True))
        types = {port.name: (array.dtype.name, array.shape) for port, array in given}
        values = {port.name: array for port, array in given if port.needs_value}
        key = (*types.values(), *((x.dtype.str, x.tobytes()) for x in values.values()))
        with self._lock:
            program = self._particular.pop(key, None)
            if program is None:
                program = self._model.graph({}, values, types).compile(**self._options)
            self._particular[key] = program
            if len(self._particular) > KEPT_PROGRAMS:
                del self._particular[next(iter(self._particular))]
        return program
