"""Compiled programs, and their options."""

import collections
import ctypes
import functools
import math
import operator
import os
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from ctypes import byref, c_int, c_void_p
from typing import Any, NamedTuple, TypedDict

import numpy as np

from tenlo import _capi
from tenlo._errors import ArgumentError, Error, error_for
from tenlo._native import Runner

UNKNOWN = -1
ALIGNMENT = 64  # a cache line, and what JAX needs to take an array without a copy


class Options(TypedDict, total=False):
    """The keywords of a compile. Each is the field of tl_options that has its name."""

    device: _capi.Device
    threads: int
    arch: str
    strict: bool
    tf32: bool
    library_calls: bool
    schedule: str
    cache: bool
    cache_folder: str | os.PathLike[str]
    cache_limit: int
    approximate: bool
    map_weights: bool
    check_bound_inputs: bool


def c_options(options: Mapping[str, Any]) -> _capi.Options:
    result = _capi.Options(size=ctypes.sizeof(_capi.Options))
    for name, value in options.items():
        if name not in Options.__annotations__:
            known = ", ".join(Options.__annotations__)
            raise ArgumentError(f"there is no option {name!r}; the options are {known}")
        if name == "device":
            value = _capi.choice(_capi.Device, value)
        elif isinstance(value, str | os.PathLike):
            value = _capi.string(os.fspath(value))
        setattr(result, name, value)
        if getattr(result, name) != value:
            raise ArgumentError(f"the option {name} cannot be {options[name]!r}")
    return result


class Port(NamedTuple):
    """An input or an output. Strides count elements.

    Where the symbols have no sizes, an extent that is a symbol is its name. Any other extent or
    stride that may depend on them, or on data, is None.
    """

    name: str
    dtype: str
    shape: tuple[Any, ...]
    strides: tuple[Any, ...]


def _open_port(port: _capi.Signature) -> Port:
    dims, names = port.dims[: port.rank], port.dim_names[: port.rank]
    shape = tuple(
        size if size != UNKNOWN else name and _capi.decode(name)
        for size, name in zip(dims, names, strict=True)
    )
    inner = (dims[axis + 1 :] for axis in range(port.rank))
    strides = tuple(None if port.is_strided or UNKNOWN in d else math.prod(d) for d in inner)
    return Port(_capi.decode(port.name), _capi.DTYPES[port.dtype], shape, strides)


def in_order(given: Mapping[str, Any], names: Sequence[str], kind: str) -> tuple[Any, ...]:
    """The values for these ports. Each must have one, and there may be no others."""
    if len(given) == len(names) and all(name in given for name in names):
        return tuple(given[name] for name in names)
    for name in given:
        if name not in names:
            raise ArgumentError(f"there is no {kind} {name!r}; there are {list(names)}")
    missing = next(name for name in names if name not in given)
    raise ArgumentError(f"the {kind} {missing!r} is missing")


class _Outputs(tuple[Any, ...]):
    """A tuple that the names of the outputs index too."""

    names: Sequence[str]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self.names:
            raise KeyError(f"there is no output {key!r}; there are {list(self.names)}")
        return super().__getitem__(self.names.index(key) if isinstance(key, str) else key)


def _row_major(value: Any) -> Any:
    """A NumPy array or scalar as DLPack and a dense port need it. Anything else stays as it is."""
    if not isinstance(value, np.ndarray | np.generic):
        return value
    if isinstance(value, np.ndarray) and value.flags.c_contiguous and value.dtype.isnative:
        return value
    return np.array(value, value.dtype.newbyteorder("="), order="C")


class _Owner:
    """Frees a tl_program once its Program and its runners are gone."""

    def __init__(self, handle: c_void_p):
        _capi.free_with(self, "program_free", handle)


@functools.cache
def _item_size(dtype: str) -> int:
    return np.dtype(dtype).itemsize


class _NumpyOutputs:
    """Allocates aligned arrays. A very large one leaves its memory to a later call, since malloc would give that back
    to the system, and fresh pages cost more than most kernels do."""

    LARGE = 32 << 20
    PATIENCE = 256  # The smaller outputs after which spare memory is given up.

    def __init__(self) -> None:
        self._spare: collections.deque[Any] = collections.deque(maxlen=2)
        self._idle = 0

    def _lease(self, size: int) -> Any:
        try:
            memory = self._spare.popleft()
        except IndexError:
            memory = None
        if memory is None or not size <= memory.size <= 2 * size:
            memory = np.empty(size, np.uint8)
        lease = (ctypes.c_char * size).from_buffer(memory.data)
        finalizer: Any = weakref.finalize(lease, self._spare.append, memory)
        finalizer.atexit = False  # It may still be in use then.
        self._idle = 0
        return lease

    def __call__(self, shape: tuple[int, ...], strides: tuple[int, ...], dtype: str) -> Any:
        if dtype == "bfloat16":
            raise ArgumentError("NumPy has no bfloat16: pass PyTorch tensors, or give `out`")
        size = math.prod(shape) * _item_size(dtype) + ALIGNMENT
        if self._spare and size < self.LARGE:
            self._idle += 1
            if self._idle > self.PATIENCE:
                self._spare.clear()
        memory: Any = np.empty(size, np.uint8) if size < self.LARGE else self._lease(size)
        offset = -ctypes.addressof(ctypes.c_char.from_buffer(memory)) % ALIGNMENT
        return np.ndarray(shape, dtype, memory, offset)


def _no_output(*_: object) -> Any:
    raise ArgumentError("a CUDA program needs `out`, unless its inputs are PyTorch tensors")


def torch_allocator(device: Any) -> Callable[..., Any]:
    torch = sys.modules["torch"]
    general = functools.partial(_torch_output, torch, device)
    if torch.device(device).type != "cpu":
        return general
    # It skips the dispatcher, which takes longer than a small program.
    return getattr(torch._C._dynamo.guards, "_empty_strided_cpu", general)


def _torch_output(torch: Any, device: Any, shape: Any, strides: Any, dtype: Any) -> Any:
    return torch.empty_strided(shape, strides, dtype=dtype, device=device)


def _has_stream(tensor: Any) -> bool:
    return _capi.is_torch(tensor) or hasattr(tensor, "__dlpack_c_exchange_api__")


class Program:
    """Compiled code, from Graph.compile or load_program.

    It never changes, may run on many threads at once, and can be pickled.
    """

    symbols: tuple[str, ...]
    """The names of the symbolic sizes."""
    warning: str
    """Why the program is slower than it might be, or nothing."""

    def __init__(self, handle: c_void_p):
        self._handle, self._owner = handle, _Owner(handle)
        device = _capi.call("program_device", c_int, handle)
        self._on_gpu = device == _capi.choice(_capi.Device, "cuda")
        inputs, outputs = self._signatures("input"), self._signatures("output")
        updated = [_capi.call("program_updated_input", c_int, handle, k) for k in range(len(outputs))]
        self._updated_inputs = {k: number for k, number in enumerate(updated) if number >= 0}
        self._input_names = [_capi.decode(port.name) for port in inputs]
        self._output_names = [_capi.decode(port.name) for port in outputs]
        self._output_dtypes = tuple(_capi.DTYPES[port.dtype] for port in outputs)
        dense = {k for k, port in enumerate(inputs) if not port.is_strided}
        self._copyable_inputs = dense - set(updated)
        self._runners: dict[object, Runner] = {}
        count = _capi.call("program_symbol_count", c_int, handle)
        self.symbols = tuple(_capi.text("program_symbol", handle, k) for k in range(count))
        self.warning = _capi.text("program_warning", handle)

    def __call__(
        self,
        *inputs: Any,
        out: Any = None,
        sizes: Mapping[str, int] | None = None,
        stream: int | None = None,
    ) -> Any:
        """Runs on DLPack tensors. Returns the one output, or a tuple of several.

        The inputs come in order, or in one dict by name, and then names index the tuple too. A
        NumPy array that is not row-major is copied first, unless its input was given strides.

        The outputs are `out`: a tensor, or a sequence or dict of them. By default they are new:
        PyTorch tensors if the first input is one, and otherwise NumPy arrays. An output in place is
        its input. `sizes` gives the symbols that no tensor shows. `stream` is a CUDA stream's
        address; the default is the current stream for PyTorch tensors, and otherwise CUDA's default
        stream, for which the call then waits.
        """
        is_named = len(inputs) == 1 and isinstance(inputs[0], dict)
        if is_named:
            inputs = in_order(inputs[0], self._input_names, "input")
        device = inputs[0].device if inputs and _capi.is_torch(inputs[0]) else None
        if device not in self._runners:
            self._runners[device] = self._runner(device, unwraps=True)
        if out is not None and not isinstance(out, tuple | list):
            out = in_order(out, self._output_names, "output") if isinstance(out, dict) else (out,)
        updated = [inputs[k] for k in self._updated_inputs.values() if k < len(inputs)]
        for tensor in filter(_capi.is_torch, out or updated):
            # So that backward() notices if it had saved the old contents.
            sys.modules["torch"].autograd.graph.increment_version(tensor)
        runner, symbols = self._runners[device], self._sizes(sizes or {})
        try:
            results = runner.run(inputs, symbols, out, stream)
        except (Error, BufferError, TypeError):
            # A layout is refused before anything runs, so a call that needs no copy pays nothing.
            copyable = self._copyable_inputs
            copies = tuple(_row_major(x) if k in copyable else x for k, x in enumerate(inputs))
            if all(map(operator.is_, copies, inputs)):
                raise
            results = None
        if results is None:
            results = runner.run(copies, symbols, out, stream)
        if self._on_gpu and stream is None and not any(map(_has_stream, (*inputs, *(out or ())))):
            self.wait()  # or their library could reuse the memory of a tensor that the caller drops
        if is_named and len(self._output_names) > 1:
            results = _Outputs(results)
            results.names = self._output_names
        return results

    def wait(self, stream: int | None = None) -> None:
        """Waits for a CUDA stream, and raises if a run on it met an index out of range.

        `stream` is its address, or None for CUDA's default stream. A CPU's runs raise at once.
        """
        if self._on_gpu:
            _capi.check("device_wait", _capi.choice(_capi.Device, "cuda"), c_void_p(stream))

    def inputs(self, sizes: Mapping[str, int] | None = None) -> list[Port]:
        """Describes the inputs, for any sizes or given the size of each symbol."""
        return self._ports("input", sizes or {})

    def outputs(self, sizes: Mapping[str, int] | None = None) -> list[Port]:
        """Describes the outputs, for any sizes or given the size of each symbol."""
        return self._ports("output", sizes or {})

    def workspace_bytes(self, sizes: Mapping[str, int] | None = None) -> int:
        """The memory that a run's intermediate tensors take, given the size of each symbol."""
        symbols, count = _capi.ints(self._sizes(sizes or {})), ctypes.c_size_t()
        _capi.check("program_workspace_bytes", self._handle, symbols.at, byref(count))
        return count.value

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the code and the weights to one file, for load_program."""
        _capi.check("program_save", self._handle, _capi.string(os.fspath(path)))

    def __reduce__(self) -> Any:
        data, count = c_void_p(), ctypes.c_size_t()
        _capi.check("program_save_bytes", self._handle, byref(data), byref(count))
        try:
            return load_program, ((ctypes.c_char * count.value).from_address(data.value or 0).raw,)
        finally:
            _capi.call("device_free", None, _capi.choice(_capi.Device, "cpu"), data)

    def __copy__(self) -> "Program":
        return self

    def __deepcopy__(self, _: object) -> "Program":
        return self

    def _sizes(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        for name in sizes:
            if name not in self.symbols:
                raise ArgumentError(f"there is no symbol {name!r}; there are {list(self.symbols)}")
        return tuple(sizes.get(name, UNKNOWN) for name in self.symbols)

    def _signatures(self, kind: str) -> list[_capi.Signature]:
        count = _capi.call(f"program_{kind}_count", c_int, self._handle)
        ports = [_capi.Signature() for _ in range(count)]
        for k, port in enumerate(ports):
            _capi.check(f"program_{kind}_signature", self._handle, k, byref(port))
        return ports

    def _ports(self, kind: str, sizes: Mapping[str, int]) -> list[Port]:
        if self.symbols and not sizes:
            return [_open_port(port) for port in self._signatures(kind)]
        symbols, port, ports = _capi.ints(self._sizes(sizes)), _capi.Port(), []
        for k in range(_capi.call(f"program_{kind}_count", c_int, self._handle)):
            _capi.check(f"program_{kind}", self._handle, k, symbols.at, byref(port))
            shape: tuple[Any, ...] = tuple(port.dims[: port.rank])
            strides: tuple[Any, ...] = tuple(port.strides[: port.rank])
            if UNKNOWN in shape:
                shape, strides = tuple(None if n == UNKNOWN else n for n in shape), (None,) * port.rank
            ports.append(Port(_capi.decode(port.name), _capi.DTYPES[port.dtype], shape, strides))
        return ports

    def _runner(
        self,
        torch_device: Any,
        unwraps: bool,
        retry: Callable[..., Any] | None = None,
        allocate: Callable[..., Any] | None = None,
    ) -> Runner:
        """The outputs are PyTorch's if a device is given."""
        dtypes: tuple[Any, ...] = self._output_dtypes
        if torch_device is None:
            allocate = _no_output if self._on_gpu else _NumpyOutputs()
        else:
            allocate = allocate or torch_allocator(torch_device)
            dtypes = tuple(getattr(sys.modules["torch"], name) for name in dtypes)
        dtypes = tuple(self._updated_inputs.get(k, dtype) for k, dtype in enumerate(dtypes))
        address = self._handle.value or 0
        return Runner(
            address, self._owner, error_for, self._on_gpu, allocate, dtypes, unwraps, retry
        )


def load_program(
    path: str | os.PathLike[str] | bytes | bytearray | memoryview,
    threads: int = 0,
    map_weights: bool = False,
) -> Program:
    """Reads what Program.save wrote, without compiling. `path` may be the file's bytes.

    The file holds machine code, so trust it as you would a shared library. By default the program
    has the threads that it was compiled with. With `map_weights` it reads large weights from the
    file in place, so nothing may write to that while the program lives.
    """
    handle = c_void_p()
    options = byref(c_options({"threads": threads, "map_weights": map_weights}))
    if isinstance(path, bytes | bytearray | memoryview):
        data = np.frombuffer(path, np.uint8)
        address, count = c_void_p(data.ctypes.data), ctypes.c_size_t(data.size)
        _capi.check("program_load_bytes", address, count, options, byref(handle))
    else:
        _capi.check("program_load", _capi.string(os.fspath(path)), options, byref(handle))
    return Program(handle)


load_program.__module__ = "tenlo"  # Pickles name it, and must outlive this module's name.
