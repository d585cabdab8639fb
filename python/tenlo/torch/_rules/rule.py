"""What rules share.

A rule takes an Op and then every argument of the ATen schema, in order, and returns a tensor or a
sequence of them. Each is then cast to the type that PyTorch found, and reshaped if its rank
differs. A rule that raises a tenlo.Error leaves its node to PyTorch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

import tenlo
from tenlo import Graph, Tensor, UnsupportedError
from tenlo._capi import Reducer
from tenlo._graph import Extent

Rule = Callable[..., Tensor | Sequence[Tensor]]
Check = tuple[type[Exception], str]
"""What eager mode raises for bad data."""

INFINITY = float("inf")


def wide(dtype: torch.dtype) -> torch.dtype:
    """The type that PyTorch computes in."""
    narrow = {torch.float16: torch.float32, torch.bfloat16: torch.float32, torch.bool: torch.uint8}
    return narrow.get(dtype, dtype)


@dataclass
class Checks:
    """What the runs of a graph check of their data."""

    conditions: dict[Check, Tensor] = field(default_factory=dict)
    """Each with a scalar that is true if it fails."""
    has_indices: bool = False


@dataclass
class Op:
    graph: Graph
    shapes: list[list[Extent]]
    """Of the results."""
    dtype: torch.dtype
    """Of the first result."""
    node: torch.fx.Node
    checks: Checks

    @property
    def shape(self) -> list[Extent]:
        return self.shapes[0]

    def convert(self, x: Any, dtype: torch.dtype | None = None) -> Tensor:
        """A tensor or a number as a tensor, by default of the result's type."""
        dtype = dtype or self.dtype
        if isinstance(x, complex):
            raise UnsupportedError("an argument is complex")
        tensor = self.graph._operand(x)
        if isinstance(x, float):
            tensor = tensor.astype("float64")
        if dtype == torch.uint8 and "float" in tensor.dtype:
            tensor = tensor.astype("int64")  # so that a negative number wraps
        is_done = isinstance(x, Tensor) and x.ndim and f"torch.{tensor.dtype}" == str(dtype)
        return tensor if is_done else tensor.astype(dtype)

    def promote(self, x: Any) -> Tensor:
        """An operand in the type that the result is computed in. A scalar keeps its precision."""
        if isinstance(x, Tensor) and x.ndim or not self.dtype.is_floating_point:
            x = self.convert(x)
        return self.convert(x, wide(self.dtype))

    def promote_optional(self, x: Tensor | None) -> Tensor | None:
        return None if x is None else self.convert(x, wide(self.dtype))

    def scaled(self, x: Any, alpha: Any) -> Tensor:
        return self.promote(x) if is_size(alpha, 1) else self.promote(x) * self.promote(alpha)

    def reducer(self, reducer: Reducer) -> Reducer:
        """Booleans are promoted to bytes, whose sum would wrap to false."""
        return "max" if reducer == "sum" and self.dtype == torch.bool else reducer

    def indices(self, shape: Sequence[Extent]) -> list[Tensor]:
        return [self.graph.index(f"i{axis}", size) for axis, size in enumerate(shape)]

    def tabulate(self, element: Callable[[list[Tensor]], Tensor]) -> Tensor:
        """The result, from its element at a position."""
        position = self.indices(self.shape)
        return tenlo.compute(position, element(position)) if position else element([])

    def fail_if(self, wrong: Tensor, kind: type[Exception], message: str) -> None:
        """Makes a run raise if any element is true."""
        check, found, known = (kind, message), tenlo.max(wrong), self.checks.conditions
        known[check] = known[check] | found if check in known else found

    def check_index(self, index: Tensor, x: Tensor, axis: int) -> None:
        """Makes a run fail unless every element is a position on that axis, from 0 up.

        A scatter checks just that, even if its result is not used."""
        line = self.convert(0).expand(replaced([1] * x.ndim, axis, x.shape[axis]))
        index = with_axis(index)
        i = self.indices(index.shape)
        tenlo.scatter(line, i, replaced([0] * x.ndim, axis, at(index, i)), self.convert(0))
        self.checks.has_indices = True


def at(x: Tensor, position: Sequence[Any]) -> Tensor:
    return x.graph._build("at", "tT", x, position)


def adjoints(op: Op, y: Tensor, xs: Sequence[Tensor], seed: Tensor) -> list[Tensor]:
    """The seed has the shape of y, though tenlo may not be able to prove it."""
    position = op.indices(y.shape)
    return tenlo.grad(y, xs, tenlo.compute(position, at(op.promote(seed), position)))


def replaced(items: Sequence[Any], axis: int, item: Any) -> list[Any]:
    result = list(items)
    result[axis] = item
    return result


def with_axis(x: Tensor) -> Tensor:
    """PyTorch lets a scalar have an axis 0."""
    return x if x.ndim else x.unsqueeze(0)


def is_size(size: Any, number: int) -> bool:
    return isinstance(size, int | float) and size == number


def is_float(number: Any) -> bool:
    return "float" in number.dtype if isinstance(number, Tensor) else isinstance(number, float)


def fixed(sizes: Sequence[Any]) -> list[Any]:
    if any(isinstance(size, Tensor) for size in sizes):
        raise UnsupportedError("an argument that must be a fixed number is symbolic")
    return list(sizes)
