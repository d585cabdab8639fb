"""Reads and writes at positions that come from tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import tenlo
from tenlo import Tensor, UnsupportedError
from tenlo._capi import Reducer
from tenlo._graph import Extent
from tenlo.torch._rules.rule import Op, Rule, at, is_size, replaced, with_axis

_REDUCERS: dict[str, Reducer] = {
    "sum": "sum",
    "prod": "prod",
    "amax": "max",
    "amin": "min",
    "add": "sum",
    "multiply": "prod",
}


def _in_range(op: Op, index: Tensor, x: Tensor, axis: int, wraps: bool = False) -> Tensor:
    if index.dtype not in ("int32", "int64"):
        raise UnsupportedError(f"an index is of type {index.dtype}")
    index, size = index.astype("int64"), x.shape[axis]
    if wraps:
        index = tenlo.where((index < 0) & (index >= -size), index + size, index)
    op.check_index(index, x, axis)
    return index


def _index_select(op: Op, x: Tensor, axis: int, index: Tensor) -> Tensor:
    """The index may have any rank, as an embedding's does."""
    x = with_axis(x)
    axis %= x.ndim
    index = _in_range(op, with_axis(index), x, axis)
    end = axis + index.ndim
    i = op.indices([*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]])
    return tenlo.compute(i, at(x, [*i[:axis], at(index, i[axis:end]), *i[end:]]))


def _gather(op: Op, x: Tensor, axis: int, index: Tensor, _: bool) -> Tensor:
    if any(is_size(size, 0) for size in index.shape):  # then its rank may be any
        return op.convert(0).expand(op.shape)
    x = with_axis(x)
    index = _in_range(op, with_axis(index), x, axis)
    i = op.indices(index.shape)
    return tenlo.compute(i, at(x, replaced(i, axis, at(index, i))))


def _scatter(
    op: Op, x: Tensor, axis: int, index: Tensor, source: Any, reducer: Reducer | None = None
) -> Tensor:
    x, source = with_axis(x), op.convert(source)
    index = _in_range(op, with_axis(index), x, axis)
    i = op.indices(index.shape)
    element = at(source, i) if source.ndim else source
    if reducer:
        x, element, reducer = op.promote(x), op.promote(element), op.reducer(reducer)
    return tenlo.scatter(x, i, replaced(i, axis, at(index, i)), element, reducer)


def _scatter_reduce(
    op: Op,
    x: Tensor,
    axis: int,
    index: Tensor,
    source: Tensor,
    reducer: str,
    with_self: bool = True,
) -> Tensor:
    if reducer not in _REDUCERS or not with_self:
        raise UnsupportedError("it takes a mean, or has include_self=False")
    return _scatter(op, x, axis, index, source, _REDUCERS[reducer])


def _advanced(
    op: Op, x: Tensor, keys: Sequence[Tensor | None]
) -> tuple[list[Extent], Callable[[list[Tensor]], list[Tensor]]]:
    """The shape of x[keys], and the position in x of each of its elements."""
    given = {axis: key for axis, key in enumerate(keys) if key is not None}
    if any(key.dtype in ("bool", "uint8") for key in given.values()):
        raise UnsupportedError("an index is a mask")
    given = {axis: _in_range(op, key, x, axis, wraps=True) for axis, key in given.items()}
    common = sum(given.values(), op.graph._operand(0)).shape
    # The keys' axes stay in place if they are neighbours, and otherwise come first.
    first = min(given) if max(given) - min(given) < len(given) else 0
    last = first + len(common)
    others = [size for axis, size in enumerate(x.shape) if axis not in given]

    def position(i: list[Tensor]) -> list[Tensor]:
        rest = iter(i[:first] + i[last:])
        return [
            at(given[axis].expand(common), i[first:last]) if axis in given else next(rest)
            for axis in range(x.ndim)
        ]

    return [*others[:first], *common, *others[first:]], position


def _index(op: Op, x: Tensor, keys: Sequence[Tensor | None]) -> Tensor:
    _, position = _advanced(op, x, keys)
    return op.tabulate(lambda i: at(x, position(i)))


def _index_put(
    op: Op, x: Tensor, keys: Sequence[Tensor | None], values: Tensor, accumulate: bool
) -> Tensor:
    x, values = (op.promote(each) if accumulate else op.convert(each) for each in (x, values))
    mask = keys[0] if len(keys) == 1 and keys[0] is not None and keys[0].dtype == "bool" else None
    if mask is not None and not values.ndim:
        mask = mask.reshape([*mask.shape, *[1] * (x.ndim - mask.ndim)])
        return tenlo.where(mask, x + values if accumulate else values, x)
    shape, position = _advanced(op, x, keys)
    values = values.reshape(values.shape[max(values.ndim - len(shape), 0) :]).expand(shape)
    i = op.indices(shape)
    reducer = op.reducer("sum") if accumulate else None
    return tenlo.scatter(x, i, position(i), at(values, i), reducer)


def _put_slices(
    op: Op,
    x: Tensor,
    axis: int,
    index: Tensor,
    source: Tensor,
    reducer: Reducer | None = None,
    wraps: bool = False,
) -> Tensor:
    """PyTorch's decompositions use index_put, to which a negative index is no error."""
    x = with_axis(x)
    index = _in_range(op, with_axis(index), x, axis, wraps)
    i = op.indices(replaced(x.shape, axis, index.shape[0]))
    element = at(source, i) if source.ndim else source
    return tenlo.scatter(x, i, replaced(i, axis, at(index, [i[axis]])), element, reducer)


def _index_add(op: Op, x: Tensor, axis: int, index: Tensor, source: Tensor, alpha: Any) -> Tensor:
    return _put_slices(op, op.promote(x), axis, index, op.scaled(source, alpha), op.reducer("sum"))


def _index_fill(op: Op, x: Tensor, axis: int, index: Tensor, value: Any) -> Tensor:
    return _put_slices(op, x, axis, index, op.convert(value), wraps=True)


RULES: dict[str, Rule] = {
    "embedding": lambda op, table, index, *_: _index_select(op, table, 0, index),
    "index_select": _index_select,
    "gather": _gather,
    "index": _index,
    "index_put": _index_put,
    "index_copy": _put_slices,
    "index_add": _index_add,
    **dict.fromkeys(["index_fill.int_Scalar", "index_fill.int_Tensor"], _index_fill),
    "scatter.src": _scatter,
    "scatter.value": _scatter,
    "scatter.reduce": _scatter_reduce,
    "scatter.value_reduce": _scatter_reduce,
    "scatter_add": lambda op, x, axis, index, source: _scatter(op, x, axis, index, source, "sum"),
    "scatter_reduce.two": _scatter_reduce,
}
