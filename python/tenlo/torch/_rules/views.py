"""Ops that only move elements about, and those that make tensors from nothing."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch

import tenlo
from tenlo import Tensor
from tenlo._graph import Extent
from tenlo.torch._rules.rule import Op, Rule, at, fixed, is_float, is_size, replaced


def _reshape(op: Op, x: Tensor, *_: Any) -> Tensor:
    return x.reshape(op.shape)


def _copy(op: Op, x: Tensor, *_: Any) -> Tensor:
    return op.convert(x)


def _filled(op: Op, value: Any) -> Tensor:
    return op.convert(value).expand(op.shape)


def _from_start(position: Extent, size: Extent) -> Extent:
    """Counts a negative position from the end."""
    if isinstance(position, int):
        return position + size if position < 0 else position
    return position + size * tenlo.minimum(tenlo.maximum(-position, 0), 1)


def _bound(position: Extent, size: Extent) -> Extent:
    """An end of a slice, counted from the start. A symbolic extent may not be negative."""
    position = _from_start(position, size)
    return max(position, 0) if isinstance(position, int) else tenlo.maximum(position, 0)


def _checked_position(op: Op, position: Extent, x: Tensor, axis: int) -> Extent:
    """Tracing has checked a fixed position, but not a symbolic one."""
    place = _from_start(position, x.shape[axis])
    if isinstance(position, Tensor):
        op.check_index(tenlo.where(place < 0, position, place), x, axis)
    return place


def _select(op: Op, x: Tensor, axis: int, position: Extent) -> Tensor:
    axis %= x.ndim
    position = _checked_position(op, position, x, axis)
    return op.tabulate(lambda i: at(x, [*i[:axis], position, *i[axis:]]))


def _slice(op: Op, x: Tensor, axis: int, start: Any, stop: Any, step: Any) -> Tensor:
    start, stop = (_bound(n, x.shape[axis]) if isinstance(n, Tensor) else n for n in (start, stop))
    return x._slice(axis, start, stop, *fixed([step]))


def _split(op: Op, x: Tensor, sizes: Sequence[Extent], axis: int) -> list[Tensor]:
    bounds = itertools.accumulate(sizes, initial=0)
    return [x._slice(axis, start, stop) for start, stop in itertools.pairwise(bounds)]


def _slice_scatter(
    op: Op, x: Tensor, part: Tensor, axis: int, start: Any, _: Any, step: Any
) -> Tensor:
    first = _bound(0 if start is None else start, x.shape[axis])

    def element(i: list[Tensor]) -> Tensor:
        offset = i[axis] - first
        inside = (offset >= 0) & (offset % step == 0) & (offset // step < part.shape[axis])
        return tenlo.where(
            inside, at(op.convert(part), replaced(i, axis, offset // step)), at(x, i)
        )

    return op.tabulate(element)


def _select_scatter(op: Op, x: Tensor, part: Tensor, axis: int, position: Extent) -> Tensor:
    """PyTorch's decomposition would lose the strides of x, on which as_strided may count."""
    axis %= x.ndim
    place = _checked_position(op, position, x, axis)
    return op.tabulate(
        lambda i: tenlo.where(
            i[axis] == place, at(op.convert(part), i[:axis] + i[axis + 1 :]), at(x, i)
        )
    )


def _diagonal(op: Op, x: Tensor, offset: int, row_axis: int, column_axis: int) -> Tensor:
    shifts = {row_axis % x.ndim: max(-offset, 0), column_axis % x.ndim: max(offset, 0)}

    def element(i: list[Tensor]) -> Tensor:
        others = iter(i)
        return at(x, [i[-1] + shifts[a] if a in shifts else next(others) for a in range(x.ndim)])

    return op.tabulate(element)


def _unfold(op: Op, x: Tensor, axis: int, _: int, step: int) -> Tensor:
    if not x.ndim:
        return x.expand(op.shape)
    axis %= x.ndim
    return op.tabulate(lambda i: at(x, replaced(i[:-1], axis, i[axis] * step + i[-1])))


def _flip(op: Op, x: Tensor, axes: Sequence[int]) -> Tensor:
    for axis in axes if x.ndim else ():
        x = x._slice(axis, None, None, -1)
    return x


def _repeat(op: Op, x: Tensor, _: Sequence[Extent]) -> Tensor:
    new = len(op.shape) - x.ndim
    return op.tabulate(lambda i: at(x, [k % n for k, n in zip(i[new:], x.shape, strict=True)]))


def _concat(op: Op, pieces: Sequence[Tensor], axis: int) -> Tensor:
    """An empty vector may stand among tensors of any shape."""
    kept = [op.convert(x) for x in pieces if x.ndim != 1 or not is_size(x.shape[0], 0)]
    return tenlo.concat(kept, axis) if kept else _filled(op, 0)


def _pad(op: Op, x: Tensor, amounts: Sequence[Extent], value: Any) -> Tensor:
    """The amounts come in pairs, from the last axis backwards."""
    pairs = [*amounts, *[0] * (2 * x.ndim - len(amounts))]
    before, after = pairs[-2::-2], pairs[::-2]
    if not any(isinstance(amount, Tensor) for amount in amounts):
        return tenlo.pad(x, before, after, op.convert(value))

    # A symbolic amount may be negative, which an extent may not.
    def element(i: list[Tensor]) -> Tensor:
        place = [k - amount for k, amount in zip(i, before, strict=True)]
        found = at(x, place)
        for k, size in zip(place, x.shape, strict=True):
            found = tenlo.where((k >= 0) & (k < size), found, op.convert(value))
        return found

    return op.tabulate(element)


def _arange(op: Op, start: Any, _: Any, step: Any, *__: Any) -> Tensor:
    if op.dtype.is_floating_point:
        start, step = op.convert(start, torch.float64), op.convert(step, torch.float64)
        return op.tabulate(lambda i: start + i[0].astype("float64") * step)
    start, step = (op.convert(x, torch.int64) if is_float(x) else x for x in (start, step))
    return op.tabulate(lambda i: start + i[0] * step)


RULES: dict[str, Rule] = {
    **dict.fromkeys(["view.default", "unsqueeze", "squeeze", "squeeze.dim"], _reshape),
    "squeeze.dims": _reshape,
    **dict.fromkeys(["alias", "clone", "lift_fresh_copy", "_to_copy"], _copy),
    "copy": lambda op, _, source, *__: _filled(op, source),
    "expand": lambda op, x, *_: x.expand(op.shape),
    "permute": lambda op, x, order: x.permute(order),
    "t": lambda op, x: x.T,
    "transpose.int": lambda op, x, a, b: x.transpose(a, b) if x.ndim else x,
    "select.int": _select,
    "slice": _slice,
    "split_with_sizes": _split,
    "slice_scatter": _slice_scatter,
    "select_scatter": _select_scatter,
    "diagonal": _diagonal,
    "unfold": _unfold,
    "flip": _flip,
    "repeat": _repeat,
    "cat": _concat,
    "constant_pad_nd": _pad,
    "arange.start_step": _arange,
    "scalar_tensor": lambda op, value, *_: _filled(op, value),
    **dict.fromkeys(["full", "full_like"], lambda op, _, value, *__: _filled(op, value)),
    **dict.fromkeys(["empty.memory_format", "empty_permuted"], lambda op, *_: _filled(op, 0)),
}
