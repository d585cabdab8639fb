"""Compiles a lowered graph into a function of PyTorch tensors."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import torch

import tenlo
from tenlo import Options, OutOfRangeError, Port, Program
from tenlo.torch._lower import Lowering
from tenlo.torch._recycle import Recycler
from tenlo.torch._rules import Check

Function = Callable[..., Any]


class IndexOutOfRange(OutOfRangeError, RuntimeError):
    """Eager mode raises an IndexError or a RuntimeError, depending on the op and on its shapes."""


@contextlib.contextmanager
def _raising_as_eager() -> Iterator[None]:
    try:
        yield
    except OutOfRangeError as error:
        # The message starts with the name of the DSL's op, which the model does not have.
        raise IndexOutOfRange(str(error).partition(": ")[2]) from None


def _laid_out(x: Any, port: Port) -> Any:
    """x, or a copy that has the port's strides and is aligned to the size of an element."""
    if not isinstance(x, torch.Tensor) or x.shape != port.shape:
        return x
    if x.stride() == port.strides and not x.is_neg() and x.data_ptr() % x.itemsize == 0:
        return x
    axes = zip(port.shape, port.strides, x.stride(), strict=True)
    if any(size > 1 and given and not wanted for size, wanted, given in axes):
        return x  # a copy would lose elements, so the program is left to refuse it
    copy = torch.empty_strided(port.shape, port.strides, dtype=x.dtype, device=x.device)
    distinct = tuple(slice(None) if stride else slice(1) for stride in port.strides)
    copy[distinct].copy_(x.detach()[distinct])
    return copy


def _function(
    program: Program, device: torch.device, unwraps: bool, recycled: Collection[int]
) -> Function:
    allocate = Recycler(len(program._output_names), recycled) if recycled else None
    strict = program._runner(device, unwraps, allocate=allocate)

    def with_copies(*arguments: Any) -> Any:
        count = len(arguments) - len(program.symbols)
        tensors, sizes = arguments[:count], arguments[count:]
        ports = program.inputs(dict(zip(program.symbols, sizes, strict=True)))
        with _raising_as_eager():
            return strict(*map(_laid_out, tensors, ports), *sizes)

    return program._runner(device, unwraps, retry=with_copies, allocate=allocate)


def _waiting(function: Function, program: Program, device: torch.device) -> Function:
    """A GPU reports an index out of range only to a caller that waits for it."""

    def call(*arguments: Any) -> Any:
        results = function(*arguments)
        with torch.cuda.device(device), _raising_as_eager():
            program.wait(torch.cuda.current_stream().cuda_stream)
        return results

    return call


def _checked(function: Function, checks: Sequence[Check], unwraps: bool) -> Function:
    """The last output is the number of the first check that failed, or 0."""

    def call(*arguments: Any) -> Any:
        *results, failed = function(*arguments)
        if number := failed.item():
            kind, message = checks[number - 1]
            raise kind(message)
        return results[0] if unwraps and len(results) == 1 else tuple(results)

    return call


def compile_call(
    lowering: Lowering, device: torch.device, options: Options, recycled: Collection[int] = ()
) -> tuple[Sequence[str], Callable[[bool], Function]]:
    """The names of the symbols, and what makes a function of the inputs and then their sizes.

    Such a function returns a tuple, unless it was made to unwrap a single output. The outputs whose
    numbers are in `recycled` use their memory again.
    """
    on_gpu = device.type == "cuda"
    checks = lowering.checks.conditions
    if checks:
        failed = lowering.graph._operand(0)
        for number, condition in reversed(list(enumerate(checks.values(), 1))):
            failed = tenlo.where(condition, number, failed)
        lowering.graph.output("failed_check", failed)

    defaults: Options = {"device": "cuda" if on_gpu else "cpu", "threads": torch.get_num_threads()}
    with torch.cuda.device(device) if on_gpu else contextlib.nullcontext():
        if on_gpu:
            defaults["tf32"] = torch.backends.cuda.matmul.fp32_precision == "tf32"
            # tenlo compiles for the current context, which PyTorch only sets once it is used.
            torch.cuda.current_stream().query()
        program = lowering.graph.compile(**(defaults | options))

    def make(unwraps: bool) -> Function:
        function = _function(program, device, unwraps and not checks, () if on_gpu else recycled)
        if on_gpu and lowering.checks.has_indices:
            function = _waiting(function, program, device)
        return _checked(function, list(checks), unwraps) if checks else function

    return program.symbols, make
