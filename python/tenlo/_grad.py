"""Gradients: the calls of tenlo/grad.h."""

from collections.abc import Sequence
from ctypes import addressof, c_int, c_void_p
from typing import overload

from tenlo._errors import DTypeError
from tenlo._graph import Operand, Tensor, build


@overload
def grad(y: Tensor, x: Tensor, seed: "Operand | None" = None) -> Tensor: ...
@overload
def grad(y: Tensor, x: Sequence[Tensor], seed: "Operand | None" = None) -> list[Tensor]: ...
def grad(
    y: Tensor, x: Tensor | Sequence[Tensor], seed: "Operand | None" = None
) -> Tensor | list[Tensor]:
    """The gradient of sum(seed * y) with respect to a tensor, or to each of several.

    The seed broadcasts to y, and may be left out if y has one element.
    """
    if not isinstance(y, Tensor):
        raise DTypeError(f"grad needs a tensor of a graph, not {y!r}")
    xs = [x] if isinstance(x, Tensor) else list(x)
    handles = (c_void_p * len(xs))()
    y.graph._call("grad", c_int, "toTp", y, seed, xs, addressof(handles))
    gradients = [Tensor(y.graph, c_void_p(handle)) for handle in handles]
    return gradients[0] if isinstance(x, Tensor) else gradients


def stop_grad(x: Tensor) -> Tensor:
    """x, but no gradient passes through it."""
    return build("stop_grad", "t", x)


def with_grad(value: Operand, surrogate: Operand) -> Tensor:
    """The value, but with the gradient of the surrogate."""
    return build("with_grad", "tt", value, surrogate)
