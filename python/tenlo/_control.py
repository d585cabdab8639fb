"""Loops, branches and sizes that depend on data: the functions of tenlo/control.h."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable, Iterator, Sequence
from ctypes import CFUNCTYPE, POINTER, Structure, c_bool, c_int, c_int64, c_size_t, c_void_p
from typing import Any, NamedTuple

from tenlo import _capi
from tenlo._errors import ArgumentError
from tenlo._graph import Graph, Operand, Tensor, _list


class Iteration(NamedTuple):
    """What a loop's body returns."""

    state: Sequence[Operand] = ()
    stacked: Sequence[Operand] = ()
    goes_on: Tensor | None = None


class _Iteration(Structure):
    _fields_ = [
        ("number", c_void_p),
        ("state", POINTER(c_void_p)),
        ("stacked", POINTER(c_void_p)),
        ("goes_on", c_void_p),
    ]


_Body = CFUNCTYPE(None, c_void_p, c_void_p, POINTER(_Iteration))
_Arm = CFUNCTYPE(None, c_void_p, c_void_p, c_bool, POINTER(c_void_p))


class _LoopOptions(Structure):
    _fields_ = [
        ("size", c_size_t),
        ("count", c_void_p),
        ("initial", _capi.List),
        ("stacked_count", c_int),
        ("body", _Body),
        ("user", c_void_p),
    ]


class _Callbacks:
    """Carries an exception across the library's frames, which ctypes would only print."""

    def __init__(self, graph: Graph, result_count: int):
        self.graph, self.results = graph, (c_void_p * result_count)()
        self.raised: BaseException | None = None

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.raised = self.raised or error

    def fill(self, places: Any, values: Sequence[Operand], count: int, what: str) -> None:
        if len(values) != count:
            raise ArgumentError(f"the body gives {len(values)} {what}, but must give {count}")
        for k, value in enumerate(values):
            places[k] = self.graph._operand(value)._handle

    def call(self, name: str, *arguments: Any) -> tuple[Tensor, ...]:
        with self.graph._lock:
            _capi.call(name, None, self.graph._context, *arguments, self.results)
            if self.raised:
                raise self.raised
            _capi.check("context_status", self.graph._context)
        return tuple(Tensor(self.graph, c_void_p(handle)) for handle in self.results)


def loop(
    graph: Graph,
    body: Callable[..., Iteration],
    initial: Sequence[Operand] = (),
    count: Operand | None = None,
    stacked: int = 0,
) -> tuple[Tensor, ...]:
    """Repeats `body(number, *state)`, which is compiled once, and gives `stacked` tensors to stack.

    Returns the last state, and then each of those with a new first axis over the iterations.
    """
    calls = _Callbacks(graph, len(initial) + max(stacked, 0))

    def build(_user: int, _context: int, pointer: Any) -> None:
        with calls.guarded():
            now = pointer.contents
            given = [now.number, *now.state[: len(initial)]]
            result = body(*(Tensor(graph, c_void_p(handle)) for handle in given))
            calls.fill(now.state, result.state, len(initial), "values of state")
            calls.fill(now.stacked, result.stacked, stacked, "values to stack")
            if result.goes_on is not None:
                now.goes_on = graph._operand(result.goes_on)._handle

    limit = None if count is None else graph._operand(count)._handle
    size = ctypes.sizeof(_LoopOptions)
    options = _LoopOptions(size, limit, _list(graph, initial), stacked, _Body(build))
    return calls.call("loop", ctypes.byref(options))


def branch(
    condition: Tensor,
    if_true: Callable[[], Sequence[Operand]],
    if_false: Callable[[], Sequence[Operand]],
    count: int = 1,
) -> tuple[Tensor, ...]:
    """Runs only the function that a bool scalar chooses. Each builds `count` tensors."""
    calls = _Callbacks(condition.graph, max(count, 0))

    def build(_user: int, _context: int, holds: bool, values: Any) -> None:
        with calls.guarded():
            calls.fill(values, (if_true if holds else if_false)(), count, "values")

    return calls.call("branch", condition._handle, _Arm(build), None, c_int(count))


def computed_extent(size: Tensor) -> Tensor:
    """The extent that an integer scalar will hold in a run."""
    graph = size.graph
    return graph._build("extent_value", "l", graph._call("computed_extent", c_int64, "t", size))
