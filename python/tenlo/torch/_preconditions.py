"""What eager mode checks of an op's shapes, types and numbers, but tracing does not.

An op that fails its precondition is left whole to PyTorch, which raises its own error. Deciding one
on symbolic sizes adds a guard, so Dynamo compiles again for a call that would decide it otherwise.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_or_false

from tenlo.torch._rules.rule import replaced

Shape = Sequence[Any]


def in_schema_order(op: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
    """All of an op's arguments, with their defaults."""
    rest = op._schema.arguments[len(arguments) :]
    return [*arguments, *(keywords.get(each.name, each.default_value) for each in rest)]


def _equal(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(guard_or_false(m == n) for m, n in zip(a, b, strict=True))


def _broadcasts(shape: Shape, target: Shape) -> bool:
    padded = [*[1] * (len(shape) - len(target)), *target]
    pairs = zip(reversed(shape), reversed(padded), strict=False)
    return all(guard_or_false(m == 1) or guard_or_false(m == n) for m, n in pairs)


def _index_put(x: torch.Tensor, keys: Sequence[Any], values: torch.Tensor, *_: Any) -> bool:
    masks = [key for key in keys if key is not None and key.dtype in (torch.bool, torch.uint8)]
    if values.dtype != x.dtype:
        return False
    if masks:  # a rule takes no mask but a lone one
        return len(keys) > 1 or _equal(masks[0].shape, x.shape[: masks[0].ndim])
    try:
        target = torch.ops.aten.index(x, keys)
    except RuntimeError:  # the keys do not broadcast together
        return False
    return _broadcasts(values.shape, target.shape)


def _one_slice_per_index(
    x: torch.Tensor, axis: int, index: torch.Tensor, source: torch.Tensor, *_: Any
) -> bool:
    return source.dtype == x.dtype and _equal(
        source.shape or [1], replaced(x.shape or [1], axis, index.numel())
    )


def _parameters_match(x: torch.Tensor, *arguments: Any) -> bool:
    """Those of a norm share one type, which may be float32 for 16-bit inputs."""
    dtypes = {each.dtype for each in arguments if isinstance(each, torch.Tensor)}
    return dtypes <= {x.dtype} or (dtypes == {torch.float32} and x.itemsize == 2)


def _power(x: torch.Tensor, exponent: Any) -> bool:
    is_whole = isinstance(exponent, int | torch.SymInt) and not x.is_floating_point()
    return not is_whole or guard_or_false(exponent >= 0)


_PRECONDITIONS: dict[str, Callable[..., bool]] = {
    "select_scatter.default": lambda x, part, axis, _: _equal(part.shape, x.select(axis, 0).shape),
    "slice_scatter.default": lambda x, part, *bounds: _equal(
        part.shape, torch.ops.aten.slice(x, *bounds).shape
    ),
    "index_put.default": _index_put,
    "index_add.default": _one_slice_per_index,
    "index_copy.default": lambda x, axis, index, source: (
        index.dtype == torch.int64 and _one_slice_per_index(x, axis, index, source)
    ),
    **dict.fromkeys(
        ["index_fill.int_Scalar", "index_fill.int_Tensor"],
        lambda x, axis, index, value: index.dtype == torch.int64,
    ),
    "binary_cross_entropy.default": lambda x, target, *_: x.dtype == target.dtype,
    **dict.fromkeys(
        ["nll_loss_forward.default", "nll_loss2d_forward.default"],
        lambda x, target, *_: target.dtype in (torch.int64, torch.uint8),
    ),
    **dict.fromkeys(
        ["native_layer_norm.default", "_native_batch_norm_legit_no_training.default"],
        _parameters_match,
    ),
    **dict.fromkeys(["max.default", "min.default"], lambda x: guard_or_false(x.numel() > 0)),
    **dict.fromkeys(["cumsum.default", "cumprod.default"], lambda x, _, dtype: dtype != torch.bool),
    "pow.Tensor_Scalar": _power,
}

_NOT_FOR_BOOL = """
    abs ceil floor trunc round clamp fmod remainder relu pow mm bmm addmm topk argmax argmin
    max_pool2d_with_indices max_pool3d_with_indices
""".split()
_ONLY_FOR_FLOATS = "silu lerp std std_mean var var_mean max_pool2d_with_indices_backward".split()

# These convert their numbers to the type of their tensor, and refuse one that overflows it.
_CONVERTING = """
    add sub rsub addcmul addcdiv clamp clamp_min clamp_max hardtanh threshold constant_pad_nd fill
    full full_like new_full scalar_tensor masked_fill index_fill index_add scatter pow
""".split()


def _fits(number: Any, dtype: torch.dtype) -> bool:
    if dtype == torch.bool or dtype.is_complex:
        return True
    if not dtype.is_floating_point:
        limits = torch.iinfo(dtype)
        lowest = limits.min or -limits.max  # a negative number may wrap in an unsigned type
        return bool(guard_or_false(number >= lowest) and guard_or_false(number <= limits.max))
    if isinstance(number, float) and not abs(number) < float("inf"):
        return True
    largest = torch.finfo(dtype).max
    return bool(guard_or_false(number >= -largest) and guard_or_false(number <= largest))


def _numbers_fit(op: Any, arguments: Sequence[Any]) -> bool:
    pairs = list(zip(op._schema.arguments, arguments, strict=True))
    numbers = [
        value
        for parameter, value in pairs
        if parameter.type.isSubtypeOf(torch.OptionalType(torch.NumberType.get()))
        and isinstance(value, int | float | torch.SymInt | torch.SymFloat)
    ]
    dtypes = [value for _, value in pairs if isinstance(value, torch.dtype)]
    dtypes += [value.dtype for _, value in pairs if isinstance(value, torch.Tensor)]
    return not dtypes or all(_fits(number, dtypes[0]) for number in numbers)


def holds(op: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    """The arguments are fake tensors and symbolic numbers, as in tracing."""
    if getattr(op, "namespace", None) != "aten":
        return True
    arguments = in_schema_order(op, arguments, keywords)
    name = op.__name__.partition(".")[0]
    dtypes = {each.dtype for each in arguments if isinstance(each, torch.Tensor)}
    return (
        (name not in _NOT_FOR_BOOL or dtypes != {torch.bool})
        and (name not in _ONLY_FOR_FLOATS or any(dtype.is_floating_point for dtype in dtypes))
        and (name not in _CONVERTING or _numbers_fit(op, arguments))
        and (op.__name__ not in _PRECONDITIONS or _PRECONDITIONS[op.__name__](*arguments))
    )
