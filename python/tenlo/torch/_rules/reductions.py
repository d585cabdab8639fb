"""Reductions and scans."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

import tenlo
from tenlo import Tensor
from tenlo._capi import Reducer
from tenlo.torch._rules.rule import INFINITY, Op, Rule, at, fixed, replaced, with_axis

Axes = int | Sequence[int] | None


def _axes(x: Tensor, axes: Axes) -> Sequence[int]:
    """To PyTorch, no axes means all."""
    if isinstance(axes, int):
        axes = [axes]
    return axes if axes and x.ndim else range(x.ndim)


def _reduction(function: Callable[..., Tensor]) -> Rule:
    def rule(op: Op, x: Tensor, axes: Any = None, keep: bool = False, _: Any = None) -> Tensor:
        # Where there are no axes to give, the second argument is a type.
        axes = None if isinstance(axes, torch.dtype) else axes
        if op.dtype == torch.bool:
            return (tenlo.min if function in (tenlo.prod, tenlo.min) else tenlo.max)(
                op.convert(x), _axes(x, axes), keep
            )
        return function(op.promote(x), _axes(x, axes), keep)

    return rule


def _any(op: Op, x: Tensor, axes: Axes = None, keep: bool = False) -> Tensor:
    axes = axes if axes is not None and not isinstance(axes, int) and not axes else _axes(x, axes)
    return tenlo.max(op.convert(x, torch.bool), axes, keep)


def _position(function: Callable[[Tensor, int, bool], Tensor]) -> Rule:
    def rule(op: Op, x: Tensor, axis: int | None, keep: bool) -> Tensor:
        x = with_axis(x)
        return function(x.flatten(), 0, False) if axis is None else function(x, axis, keep)

    return rule


def _extreme(value: Callable[..., Tensor], position: Callable[..., Tensor]) -> Rule:
    return lambda op, x, axis, keep: [f(with_axis(x), axis, keep) for f in (value, position)]


def _variance_and_mean(op: Op, x: Tensor, axes: Axes, correction: Any, keep: bool) -> list[Tensor]:
    """In doubles, as in eager mode, so that no square of a float overflows or underflows."""
    double = functools.partial(op.convert, dtype=torch.float64)
    x, axes = double(x), _axes(x, axes)
    count = double(math.prod(x.shape[axis] for axis in axes))
    freedom = tenlo.maximum(count - double(1 if correction is None else correction), 0)
    centred = x - tenlo.mean(x, axes, keep=True)
    return [tenlo.sum(centred * centred, axes, keep) / freedom, tenlo.mean(x, axes, keep)]


def _deviation_and_mean(*arguments: Any) -> list[Tensor]:
    variance, mean = _variance_and_mean(*arguments)
    return [tenlo.sqrt(variance), mean]


def _norm(op: Op, x: Tensor, order: float, axes: Axes, keep: bool, _: Any) -> Tensor:
    x, axes, (order,) = abs(op.promote(x)), _axes(x, axes), fixed([order])
    if abs(order) == INFINITY:
        return (tenlo.max if order > 0 else tenlo.min)(x, axes, keep)
    if order == 0:
        return tenlo.sum(op.promote(x != 0), axes, keep)
    if order == 2:
        return tenlo.sqrt(tenlo.sum(x * x, axes, keep))
    return tenlo.sum(x**order, axes, keep) ** (1 / order)


def _scan(reducer: Reducer) -> Rule:
    return lambda op, x, axis, _: tenlo.scan(reducer, with_axis(op.promote(x)), axis)


def _top(op: Op, x: Tensor, k: Any, axis: int, largest: bool, _: bool) -> list[Tensor]:
    x = with_axis(x)
    positions = tenlo.argtopk(x, k, axis, largest)
    i = op.indices(positions.shape)
    return [tenlo.compute(i, at(x, replaced(i, axis, at(positions, i)))), positions]


def _sort(op: Op, x: Tensor, axis: int, descending: bool) -> list[Tensor]:
    return _top(op, x, with_axis(x).shape[axis], axis, descending, True)


RULES: dict[str, Rule] = {
    **dict.fromkeys(["sum", "sum.dim_IntList"], _reduction(tenlo.sum)),
    **dict.fromkeys(["mean", "mean.dim"], _reduction(tenlo.mean)),
    **dict.fromkeys(["prod", "prod.dim_int"], _reduction(tenlo.prod)),
    **dict.fromkeys(["max", "amax"], _reduction(tenlo.max)),
    **dict.fromkeys(["min", "amin"], _reduction(tenlo.min)),
    **dict.fromkeys(["any", "any.dim", "any.dims"], _any),
    "argmax": _position(tenlo.argmax),
    "argmin": _position(tenlo.argmin),
    "max.dim": _extreme(tenlo.max, tenlo.argmax),
    "min.dim": _extreme(tenlo.min, tenlo.argmin),
    "var.correction": lambda *arguments: _variance_and_mean(*arguments)[0],
    "var_mean.correction": _variance_and_mean,
    "std.correction": lambda *arguments: _deviation_and_mean(*arguments)[0],
    "std_mean.correction": _deviation_and_mean,
    "linalg_vector_norm": _norm,
    "cumsum": _scan("sum"),
    "cumprod": _scan("prod"),
    "topk": _top,
    "sort": _sort,
    "sort.stable": lambda op, x, _, axis, descending: _sort(op, x, axis, descending),
    "_softmax": lambda op, x, axis, _: tenlo.softmax(with_axis(op.convert(x)), axis),
    "_log_softmax": lambda op, x, axis, _: tenlo.log_softmax(with_axis(op.convert(x)), axis),
}
