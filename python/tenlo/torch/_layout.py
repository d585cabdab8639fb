"""Reading the sizes of traced tensors. Comparing a SymInt would add a guard, so this compares the
expressions behind them."""

from typing import Any

import sympy
import torch
from torch.utils._sympy.functions import Max

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def expression(size: Any) -> Any:
    """A plain number, or else a SymPy expression."""
    if not isinstance(size, SYMBOLIC):
        return size
    value = size.node.expr
    return int(value) if value.is_Integer else value


def _same(a: Any, b: Any) -> bool:
    difference = a - b
    if isinstance(difference, int):
        return difference == 0
    # PyTorch's strides say max(1, n) for n, which matters only where there are no elements.
    plain = difference.replace(
        lambda term: isinstance(term, Max | sympy.Max) and term.args[0] == 1,
        lambda term: term.func(*term.args[1:]),
    )
    return bool(sympy.expand(plain) == 0)


def _long_axes(x: torch.Tensor) -> list[tuple[Any, Any]]:
    """Sizes and strides, from the last axis to the first, where the strides matter."""
    axes = [(expression(n), expression(s)) for n, s in zip(x.shape, x.stride(), strict=True)]
    if any(size == 0 for size, _ in axes):
        return []
    return [(size, stride) for size, stride in reversed(axes) if size != 1]


def is_row_major(x: torch.Tensor) -> bool:
    step = 1
    for size, stride in _long_axes(x):
        if not _same(stride, step):
            return False
        step *= size
    return True


def is_dense(x: torch.Tensor) -> bool:
    """Row-major in some order of its axes."""
    axes, step = _long_axes(x), 1
    while axis := next((axis for axis in axes if _same(axis[1], step)), None):
        axes.remove(axis)
        step *= axis[0]
    return not axes


def overlaps(x: torch.Tensor) -> bool:
    """Whether an axis steps inside those of narrower stride, as far as fixed numbers show."""
    axes, reach = _long_axes(x), 0
    for stride, size in sorted((s, n) for n, s in axes if type(s) is type(n) is int):
        if stride <= reach:
            return True
        reach += stride * (size - 1)
    return any(stride == 0 for _, stride in axes)


def have_same_count(a: torch.Tensor, b: torch.Tensor) -> bool:
    return _same(expression(a.numel()), expression(b.numel()))
