"""Graphs and their tensors: a tl_context, and the builders that Python's operators stand for."""

from __future__ import annotations

import numbers
import threading
from collections.abc import Callable, Iterable, Sequence
from ctypes import byref, c_bool, c_char_p, c_double, c_int, c_int64, c_void_p
from typing import Any, TypeAlias, Unpack

import numpy as np

from tenlo import _capi
from tenlo._capi import INT64_MAX, INT64_MIN
from tenlo._errors import ArgumentError, DTypeError
from tenlo._program import Options, Program, c_options

Operand: TypeAlias = "Tensor | float | np.ndarray[Any, Any]"
"""A number takes the type of the tensor that it meets. An array becomes a constant."""
Extent: TypeAlias = "int | Tensor"
"""A size, or an integer scalar made of symbols."""
DType: TypeAlias = Any
"""A name such as "float32" or "bfloat16", or a type of NumPy's or PyTorch's."""


class Graph:
    """Collects inputs, ops and outputs. A mistake in an op raises, and spoils the graph."""

    def __init__(self) -> None:
        self._context = c_void_p(_capi.call("context_create", c_void_p))
        self._lock = threading.RLock()
        self._input_numbers: dict[int | None, int] = {}  # by handle
        _capi.free_with(self, "context_free", self._context)

    def symbol(self, name: str) -> Tensor:
        """A size that each run supplies. The same name gives the same size."""
        return self._build("extent_value", "l", self._call("symbol", c_int64, "s", name))

    def input(
        self,
        name: str,
        dtype: DType,
        shape: Sequence[Extent | str],
        strides: Sequence[Extent] | None = None,
    ) -> Tensor:
        """The next input. A string in the shape names a symbol. Strides count elements."""
        extents = [self.symbol(size) if isinstance(size, str) else size for size in shape]
        with self._lock:
            number, x = self._count("input"), self._build("input", "syE", name, dtype, extents)
            if strides is not None:
                self._call("set_input_strides", None, "iE", number, strides)
            self._input_numbers[x._handle.value] = number
        return x

    def constant(self, value: Any, name: str | None = None) -> Tensor:
        """A copy of an array, or of a PyTorch or JAX tensor."""
        array, _owner = _capi.dense(value)
        dtype, shape = _capi.DTYPES[array.dtype], array.dims[: array.rank]
        return self._build("constant", "syEp", name, dtype, shape, array.data)

    def index(self, name: str, extent: Extent) -> Tensor:
        """An integer that runs from 0 to extent - 1, for compute, fold and scatter to bind."""
        return self._build("index", "se", name, extent)

    def notation(self, text: str, /, **values: Operand) -> Tensor:
        """Builds a text of index notation, and returns the value of its last statement.

        The text may declare inputs and outputs. It knows each keyword as a name: of a tensor, an
        array or a number. An integer under the name of a size fixes that size.
        """
        return self._build("notation", "ssT", text, ",".join(values), list(values.values()))

    def output(self, name: str, value: Tensor, in_place: Tensor | None = None) -> None:
        """Makes a tensor the next output. A run writes it over the input `in_place`, if given."""
        with self._lock:
            number, updated = self._count("output"), None
            if in_place is not None:
                if isinstance(in_place, Tensor):
                    updated = self._input_numbers.get(in_place._handle.value)
                if updated is None:
                    raise ArgumentError(f"output {name}: in_place must be an input of this graph")
            self._call("output", None, "st", name, value)
            if updated is not None:
                self._call("set_output_in_place", None, "ii", number, updated)

    def input_tensor(self, number: int) -> Tensor:
        """An input that is declared already, as those of an imported model are."""
        x = self._build("input_tensor", "i", number)
        self._input_numbers[x._handle.value] = number
        return x

    def output_tensor(self, number: int) -> Tensor:
        """The same for an output."""
        return self._build("output_tensor", "i", number)

    def tensor(self, name: str) -> Tensor:
        """The tensor with a name from Tensor.named, index notation or an ONNX model, or a port's.

        To fetch its values, make it an output.
        """
        return self._build("named_tensor", "s", name)

    def compile(self, **options: Unpack[Options]) -> Program:
        """Compiles the outputs so far. The program does not depend on the graph."""
        handle = c_void_p()
        with self._lock:
            _capi.check("compile", self._context, byref(c_options(options)), byref(handle))
        return Program(handle)

    def emit(self, stage: _capi.Stage, **options: Unpack[Options]) -> str:
        """Lowers as far as a stage, and prints it. Needs no GPU."""
        number, text = _capi.choice(_capi.Stage, stage), c_char_p()
        with self._lock:
            _capi.check("emit", self._context, byref(c_options(options)), number, byref(text))
            return _capi.decode(text.value or b"")

    def __reduce__(self) -> Any:
        raise TypeError("a Graph cannot be copied or pickled")

    def _count(self, kind: str) -> int:
        return int(_capi.call(f"{kind}_count", c_int, self._context))

    def _operand(self, value: Operand) -> Tensor:
        if isinstance(value, Tensor):
            return value
        if isinstance(value, numbers.Integral | np.bool_):
            return self._build("int", "l", int(value))
        if isinstance(value, numbers.Real):
            return self._build("float", "d", value)
        if not hasattr(value, "__dlpack__"):
            raise DTypeError(f"an operand is a tensor, an array or a number, not {value!r}")
        return self.constant(value)

    def _extent(self, value: Extent) -> int:
        """The tl_extent. Two are equal if their sizes provably are."""
        if isinstance(value, Tensor):
            return int(self._call("as_extent", c_int64, "t", value))
        return _capi.integer(value)

    def _call(self, name: str, result: Any, signature: str, *arguments: Any) -> Any:
        """Calls tl_NAME on the context. The signature has a letter of _PARAMETERS for each."""
        with self._lock:
            converted = [
                _PARAMETERS[letter](self, argument)
                for letter, argument in zip(signature, arguments, strict=True)
            ]
            value = _capi.call(name, result, self._context, *converted)
            if not value or result is not c_void_p:
                _capi.check("context_status", self._context)
            return value

    def _build(self, name: str, signature: str, *arguments: Any) -> Tensor:
        return Tensor(self, c_void_p(self._call(name, c_void_p, signature, *arguments)))


def _list(graph: Graph, values: Sequence[Operand]) -> _capi.List:
    handles = [graph._operand(value)._handle for value in values]
    return _capi.List((c_void_p * len(handles))(*handles), len(handles))


def _axes(_: Graph, axes: int | Sequence[int] | None) -> _capi.Ints:
    if axes is None:
        return _capi.Ints(None, -1)
    return _capi.ints(axes if isinstance(axes, Sequence) else [axes])


_PARAMETERS: dict[str, Callable[[Graph, Any], Any]] = {
    "t": lambda graph, x: graph._operand(x)._handle,
    "o": lambda graph, x: None if x is None else graph._operand(x)._handle,
    "T": _list,
    "e": lambda graph, size: c_int64(graph._extent(size)),
    "E": lambda graph, sizes: _capi.ints([graph._extent(size) for size in sizes]),
    "A": _axes,
    "i": lambda _, number: c_int(_capi.integer(number, 32)),
    "l": lambda _, number: c_int64(_capi.integer(number)),
    "d": lambda _, number: c_double(number),
    "b": lambda _, flag: c_bool(flag),
    "s": lambda _, text: _capi.string(text),
    "y": lambda _, dtype: _capi.dtype_code(dtype),
    "r": lambda _, reducer: _capi.choice(_capi.Reducer, reducer),
    "f": lambda _, storage: _capi.choice(_capi.Storage, storage),
    "B": lambda _, border: _capi.choice(_capi.Border, border),
    "p": lambda _, address: c_void_p(address),
    "w": lambda _, window: byref(window),
}


def _tensors(arguments: Iterable[Any]) -> Iterable[Tensor]:
    for argument in arguments:
        if isinstance(argument, Tensor):
            yield argument
        elif isinstance(argument, list | tuple):
            yield from _tensors(argument)


def build(name: str, signature: str, *arguments: Any) -> Tensor:
    """Calls a builder in the graph of the first tensor among its arguments."""
    for tensor in _tensors(arguments):
        return tensor.graph._build(name, signature, *arguments)
    raise DTypeError(f"{name} needs a tensor of a graph among its operands")


def _operator(name: str, reflected: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    def method(self: Tensor, other: Operand) -> Tensor:
        a, b = (other, self) if reflected else (self, other)
        if name == "div" and "float" not in self.dtype + self.graph._operand(other).dtype:
            raise DTypeError("/ needs floats: use // for integers, or convert them with astype")
        return self.graph._build(name, "tt", a, b)

    return method


def _operators(name: str) -> tuple[Callable[[Tensor, Operand], Tensor], ...]:
    return _operator(name), _operator(name, reflected=True)


class Tensor:
    """A value in a graph, which holds no data. Shapes broadcast, but types never convert."""

    __slots__ = ("_handle", "graph")
    __array_ufunc__ = None  # so that `array + tensor` comes here

    def __init__(self, graph: Graph, handle: c_void_p):
        self.graph: Graph = graph
        self._handle: c_void_p = handle

    @property
    def dtype(self) -> str:
        return _capi.DTYPES[int(_capi.call("dtype_of", c_int, self._handle))]

    @property
    def ndim(self) -> int:
        return int(_capi.call("rank", c_int, self._handle))

    @property
    def shape(self) -> tuple[Extent, ...]:
        shape = self.graph._call("shape_of", _capi.Ints, "t", self)
        return tuple(
            size if size >= 0 else self.graph._build("extent_value", "l", size)
            for size in shape.at[: shape.count]
        )

    @property
    def T(self) -> Tensor:
        """The axes in reverse order."""
        return self.permute(range(self.ndim)[::-1])

    def named(self, name: str) -> Tensor:
        """Names it for messages, profiles, pictures and Graph.tensor, and returns it."""
        return build("set_name", "ts", self, name)

    def astype(self, dtype: DType) -> Tensor:
        return build("cast", "ty", self, dtype)

    def bitcast(self, dtype: DType) -> Tensor:
        """The same bits as another type. Like NumPy's view, it rescales the last axis to fit."""
        return build("bitcast", "ty", self, dtype)

    def reshape(self, shape: Sequence[Extent]) -> Tensor:
        """One extent may be -1, which stands for whatever is left."""
        return build("reshape", "tE", self, shape)

    def expand(self, shape: Sequence[Extent]) -> Tensor:
        return build("expand", "tE", self, shape)

    def permute(self, order: Sequence[int]) -> Tensor:
        return build("permute", "tA", self, order)

    def transpose(self, axis_a: int, axis_b: int) -> Tensor:
        return build("transpose", "tii", self, axis_a, axis_b)

    def flatten(self, first: int = 0, last: int = -1) -> Tensor:
        return build("flatten", "tii", self, first, last)

    def squeeze(self, axis: int) -> Tensor:
        return build("squeeze", "ti", self, axis)

    def unsqueeze(self, axis: int) -> Tensor:
        return build("unsqueeze", "ti", self, axis)

    def at(
        self,
        position: Sequence[Operand],
        border: _capi.Border = "constant",
        fill: Operand | None = None,
    ) -> Tensor:
        """One element, where the border says what lies outside. A constant one is `fill`, or 0."""
        if border == "constant" and fill is None:
            fill = 0
        return self.graph._build("at_border", "tTBo", self, position, border, fill)

    def __getitem__(self, key: Any) -> Tensor:
        """NumPy's basic indexing. With a tensor in the key, it reads one element as tl_at does."""
        keys = list(key) if isinstance(key, tuple) else [key]
        if any(isinstance(item, Tensor) for item in keys):
            return build("at", "tT", self, keys)
        spare = self.ndim - sum(item is not None and item is not ... for item in keys)
        if spare < 0 or sum(item is ... for item in keys) > 1:
            raise IndexError(f"{key!r} does not fit {self!r}")
        x, axis = self, 0
        for item in keys:
            if item is ...:
                axis += spare
            elif item is None:
                x, axis = x.unsqueeze(axis), axis + 1
            elif isinstance(item, slice):
                x, axis = x._slice(axis, item.start, item.stop, item.step), axis + 1
            elif isinstance(item, numbers.Integral) and not isinstance(item, bool):
                x = x._select(axis, _capi.integer(item))
            else:
                raise IndexError(f"{item!r} is no basic index; see tenlo.gather and tenlo.where")
        return x

    def _slice(self, axis: int, start: Any, stop: Any, step: int | None = None) -> Tensor:
        step = 1 if step is None else step
        first, last = (0, INT64_MAX) if step > 0 else (INT64_MAX, INT64_MIN)
        start, stop = first if start is None else start, last if stop is None else stop
        return build("slice", "tieel", self, axis, start, stop, step)

    def _select(self, axis: int, position: int) -> Tensor:
        size = self.shape[axis]
        if isinstance(size, int) and not -size <= position < size:
            raise IndexError(f"index {position} is outside axis {axis} of {self!r}")
        piece = self._slice(axis, position, position + 1 or None)
        return piece.reshape(self.shape[:axis] + self.shape[axis + 1 :])

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = _operators("div")
    __floordiv__, __rfloordiv__ = _operators("floor_div")
    __mod__, __rmod__ = _operators("remainder")
    __pow__, __rpow__ = _operators("pow")
    __matmul__, __rmatmul__ = _operators("matmul")
    __and__, __rand__ = _operators("and")
    __or__, __ror__ = _operators("or")
    __xor__, __rxor__ = _operators("xor")
    __lshift__, __rlshift__ = _operators("shift_left")
    __rshift__, __rrshift__ = _operators("shift_right")
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("lt", "le", "gt", "ge"))
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]

    def __neg__(self) -> Tensor:
        return build("neg", "t", self)

    def __abs__(self) -> Tensor:
        return build("abs", "t", self)

    def __invert__(self) -> Tensor:
        return build("not", "t", self)

    def __bool__(self) -> bool:
        raise ArgumentError("a tensor has no value until its program runs; use tenlo.where")

    def __iter__(self) -> Any:
        raise TypeError("a tensor cannot be iterated over")

    def __repr__(self) -> str:
        sizes = (str(size) if isinstance(size, int) else "?" for size in self.shape)
        return f"<tenlo.Tensor {self.dtype}[{', '.join(sizes)}]>"
