"""Seeing inside a graph: profiles, and runs that find the op at fault. They take NumPy arrays."""

import contextlib
import ctypes
import math
from collections.abc import Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_size_t, c_void_p
from typing import Any, Literal, NamedTuple, TypeAlias, Unpack

from tenlo import _capi
from tenlo._errors import ArgumentError, DTypeError, ShapeError
from tenlo._graph import Graph
from tenlo._program import Options, Program, c_options, in_order

Inputs: TypeAlias = Sequence[Any] | Mapping[str, Any]
"""Arrays in the order of the inputs, or by name."""
Grouping = Literal["launch", "node", "kind"]


class _Feed:
    """Dense arrays on the host that suit a program, and the sizes that they show."""

    def __init__(self, program: Program, inputs: Inputs, sizes: Mapping[str, int] | None):
        ports = program.inputs()
        if isinstance(inputs, Mapping):
            inputs = in_order(inputs, [port.name for port in ports], "input")
        if len(inputs) != len(ports):
            raise ArgumentError(f"there are {len(ports)} inputs, and {len(inputs)} were given")
        self._owned = [_capi.dense(value) for value in inputs]
        self.arrays = [array for array, _ in self._owned]
        known = {
            name: size
            for port, array in zip(ports, self.arrays, strict=True)
            for name, size in zip(port.shape, array.dims, strict=False)
            if isinstance(name, str)
        } | dict(sizes or {})
        if missing := [name for name in program.symbols if name not in known]:
            raise ArgumentError(f"no input shows the size {missing[0]!r}; give it in `sizes`")
        self.symbols = _capi.ints(program._sizes(known))
        for port, array in zip(program.inputs(known), self.arrays, strict=True):
            shape, dtype = tuple(array.dims[: array.rank]), _capi.DTYPES[array.dtype]
            if dtype != port.dtype:
                raise DTypeError(f"input {port.name!r} must be {port.dtype}, not {dtype}")
            if shape != port.shape:
                raise ShapeError(f"input {port.name!r} must have shape {port.shape}, not {shape}")
            dense = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
            if port.strides != dense:
                raise ArgumentError(f"input {port.name!r} has strides, and this needs dense inputs")


def _pointers(addresses: Sequence[Any]) -> Any:
    return (c_void_p * len(addresses))(*addresses)


# ---- Finding the op at fault ----


def _find(
    name: str,
    graph: Graph,
    inputs: Inputs,
    sizes: Mapping[str, int] | None,
    options: Mapping[str, Any],
    *more: Any,
) -> str | None:
    with graph._lock:
        feed, report = _Feed(graph.compile(device="reference"), inputs, sizes), c_char_p()
        arrays = _pointers([array.data for array in feed.arrays])
        settings = byref(c_options(options))
        _capi.check(name, graph._context, settings, arrays, feed.symbols.at, *more, byref(report))
        return None if report.value is None else _capi.decode(report.value)


def find_nan(
    graph: Graph, inputs: Inputs, sizes: Mapping[str, int] | None = None, **options: Unpack[Options]
) -> str | None:
    """Names the first op that produces a NaN for these inputs, if one does."""
    return _find("find_nan", graph, inputs, sizes, options)


def find_difference(
    graph: Graph,
    inputs: Inputs,
    sizes: Mapping[str, int] | None = None,
    tolerance: float | None = None,
    **options: Unpack[Options],
) -> str | None:
    """If an output differs from the interpreter's, names the first op that does.

    Floats agree if |actual - expected| <= tolerance * (|expected| + RMS(expected)). The default
    follows their type.
    """
    limit = c_double(-1 if tolerance is None else tolerance)
    return _find("find_difference", graph, inputs, sizes, options, limit)


# ---- Profiles ----


class ProfileRow(NamedTuple):
    """Launches that count towards one node or kind of op, since that has most of their work."""

    name: str
    kind: str
    launches: int
    seconds: float
    flops: float
    bytes: float


def _run_profiled(program: Program, feed: _Feed) -> Any:
    handle = program._handle
    device = _capi.call("program_device", c_int, handle)
    launches = (_capi.LaunchProfile * _capi.call("program_launch_count", c_int, handle))()
    with contextlib.ExitStack() as stack:

        def allocate(count: int) -> int | None:
            memory = c_void_p()
            _capi.check("device_alloc", device, c_size_t(count), byref(memory))
            stack.callback(_capi.call, "device_free", None, device, memory)
            return memory.value

        def allocate_output(_state: int, _output: int, port: Any) -> int | None:
            with contextlib.suppress(MemoryError):  # which the run then reports
                return allocate(port.contents.bytes)
            return None

        inputs, outputs, port = [], [], _capi.Port()
        for array in feed.arrays:
            inputs.append(allocate(array.bytes))
            source, count = c_void_p(array.data), c_size_t(array.bytes)
            _capi.check("device_write", device, c_void_p(inputs[-1]), source, count)
        for k in range(len(program._output_names)):
            _capi.check("program_output", handle, k, feed.symbols.at, byref(port))
            updated = program._updated_inputs.get(k)
            outputs.append(allocate(port.bytes) if updated is None else inputs[updated])
        options = _capi.RunOptions(ctypes.sizeof(_capi.RunOptions), feed.symbols.at)
        options.allocate = _capi.Allocate(allocate_output)
        for _ in range(2):  # The first run warms the caches.
            ports = _pointers(inputs), _pointers(outputs)
            _capi.check("profile", handle, *ports, byref(options), launches)
    return launches


def profile(
    program: Program, inputs: Inputs, sizes: Mapping[str, int] | None = None, by: Grouping = "node"
) -> list[ProfileRow]:
    """Times one warm run on copies of the inputs. Nodes and kinds come slowest first."""
    _capi.choice(Grouping, by)
    rows: dict[object, ProfileRow] = {}
    for k, launch in enumerate(_run_profiled(program, _Feed(program, inputs, sizes))):
        origin = _capi.call("program_launch_origin", POINTER(_capi.Origin), program._handle, k, 0)
        name = "" if by == "kind" else _capi.decode(origin.contents.name or launch.kernel)
        kind = _capi.decode(origin.contents.kind)
        key = k if by == "launch" else (name, kind)
        old = rows.get(key, ProfileRow(name, kind, 0, 0, 0, 0))
        rows[key] = old._replace(
            launches=old.launches + 1,
            seconds=old.seconds + launch.seconds,
            flops=old.flops + launch.flops,
            bytes=old.bytes + launch.bytes,
        )
    return sorted(rows.values(), key=lambda row: 0 if by == "launch" else -row.seconds)
