"""The ops that have no operator. Each is the builder of tenlo/ops.h or expr.h that has its name."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

from tenlo import _capi
from tenlo._capi import Reducer, Storage
from tenlo._graph import Extent, Operand, Tensor, build

# fmt: off
__all__ = [
    "acos", "acosh", "adaptive_avg_pool", "argmax", "argmin", "argsort", "argtopk", "asin", "asinh",
    "atan", "atan2", "atanh", "attention", "avg_pool", "batch_norm", "ceil", "clamp", "compute",
    "concat", "conv", "cos", "cosh", "einsum", "erf", "erfc", "exp", "expm1", "floor", "fmod",
    "fold", "frac", "gather", "gelu", "hardsigmoid", "hardswish", "isnan", "layer_norm",
    "leaky_relu", "lerp", "lgamma", "log", "log10", "log1p", "log2", "log_softmax", "max",
    "max_pool", "maximum", "mean", "min", "minimum", "pack", "pad", "prod", "reciprocal", "relu",
    "relu6", "rms_norm", "round", "rsqrt", "scan", "scatter", "sigmoid", "sign", "sin", "sinh",
    "softmax", "softplus", "sort", "sqrt", "sum", "tan", "tanh", "trunc", "unpack", "where",
]
# fmt: on

Axes: TypeAlias = int | Sequence[int] | None
"""None is all of them."""


class _Reduction(Protocol):
    def __call__(self, x: Tensor, axes: Axes = None, keep: bool = False) -> Tensor: ...


def _unary(name: str) -> Callable[[Tensor], Tensor]:
    return lambda x: build(name, "t", x)


def _binary(name: str) -> Callable[[Operand, Operand], Tensor]:
    return lambda a, b: build(name, "tt", a, b)


def _reduction(name: str) -> _Reduction:
    return lambda x, axes=None, keep=False: build(name, "tAb", x, axes, keep)


# ---- Pointwise ----

sin, cos, tan, asin = map(_unary, ("sin", "cos", "tan", "asin"))
acos, atan, sinh, cosh = map(_unary, ("acos", "atan", "sinh", "cosh"))
tanh, asinh, acosh, atanh = map(_unary, ("tanh", "asinh", "acosh", "atanh"))
exp, expm1, log, log2 = map(_unary, ("exp", "expm1", "log", "log2"))
log10, log1p, erf, erfc = map(_unary, ("log10", "log1p", "erf", "erfc"))
lgamma, sqrt, rsqrt, reciprocal = map(_unary, ("lgamma", "sqrt", "rsqrt", "reciprocal"))
frac, sign, floor, ceil = map(_unary, ("frac", "sign", "floor", "ceil"))
trunc, round, isnan, relu = map(_unary, ("trunc", "round", "isnan", "relu"))
relu6, sigmoid, gelu, hardsigmoid = map(_unary, ("relu6", "sigmoid", "gelu", "hardsigmoid"))
hardswish = _unary("hardswish")
atan2, fmod, minimum, maximum = map(_binary, ("atan2", "fmod", "minimum", "maximum"))


def where(condition: Operand, a: Operand, b: Operand) -> Tensor:
    return build("where", "ttt", condition, a, b)


def clamp(x: Tensor, low: Operand = -float("inf"), high: Operand = float("inf")) -> Tensor:
    return build("clamp", "ttt", x, low, high)


def lerp(a: Operand, b: Operand, weight: Operand) -> Tensor:
    return build("lerp", "ttt", a, b, weight)


def leaky_relu(x: Tensor, slope: float = 0.01) -> Tensor:
    return build("leaky_relu", "td", x, slope)


def softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    return build("softplus", "tdd", x, beta, threshold)


# ---- Storage formats ----


def unpack(packed: Tensor, storage: Storage) -> Tensor:
    """The elements that a uint8 tensor holds. Integers share a byte along the last axis."""
    return build("unpack", "tf", packed, storage)


def pack(x: Tensor, storage: Storage) -> Tensor:
    """The bytes that hold x. Integers keep their low bits, and floats round and saturate."""
    return build("pack", "tf", x, storage)


# ---- Views ----


def concat(pieces: Sequence[Operand], axis: int = 0) -> Tensor:
    return build("concat", "Ti", pieces, axis)


def pad(x: Tensor, before: Sequence[Extent], after: Sequence[Extent], value: Operand = 0) -> Tensor:
    """Takes two amounts for each axis. A negative one crops."""
    return build("pad", "tEEt", x, before, after, value)


def gather(x: Operand, indices: Operand, axis: int = 0) -> Tensor:
    """NumPy's take. A negative index counts from the end, and one out of range fails the run."""
    return build("gather", "tti", x, indices, axis)


# ---- Reductions. With `keep`, the reduced axes stay, with extent 1. ----

sum, prod, mean, max, min = map(_reduction, ("sum", "prod", "mean", "max", "min"))


def argmax(x: Tensor, axis: int, keep: bool = False) -> Tensor:
    return build("argmax", "tib", x, axis, keep)


def argmin(x: Tensor, axis: int, keep: bool = False) -> Tensor:
    return build("argmin", "tib", x, axis, keep)


def argtopk(x: Tensor, k: Extent, axis: int = -1, largest: bool = True) -> Tensor:
    """The positions of the k largest or smallest, the most extreme first."""
    return build("argtopk", "teib", x, k, axis, largest)


def argsort(x: Tensor, axis: int = -1, descending: bool = False) -> Tensor:
    """The positions that would sort an axis. Equal elements keep their order."""
    return build("argsort", "tib", x, axis, descending)


def sort(x: Tensor, axis: int = -1, descending: bool = False) -> Tensor:
    return build("sort", "tib", x, axis, descending)


def scan(reducer: Reducer, x: Tensor, axis: int) -> Tensor:
    """Each element combined with all before it: a running sum, say."""
    return build("scan", "rti", reducer, x, axis)


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    return build("softmax", "ti", x, axis)


def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    return build("log_softmax", "ti", x, axis)


def layer_norm(
    x: Tensor,
    first_axis: int = -1,
    gain: Operand | None = None,
    bias: Operand | None = None,
    epsilon: float = 1e-5,
) -> Tensor:
    return build("layer_norm", "tiood", x, first_axis, gain, bias, epsilon)


def rms_norm(
    x: Tensor, first_axis: int = -1, gain: Operand | None = None, epsilon: float = 1e-5
) -> Tensor:
    return build("rms_norm", "tiod", x, first_axis, gain, epsilon)


def batch_norm(
    x: Tensor,
    mean: Operand,
    variance: Operand,
    gain: Operand | None = None,
    bias: Operand | None = None,
    epsilon: float = 1e-5,
) -> Tensor:
    """With stored statistics, which hold one value for each channel of axis 1."""
    return build("batch_norm", "tttood", x, mean, variance, gain, bias, epsilon)


def einsum(equation: str, *operands: Operand) -> Tensor:
    return build("einsum", "sT", equation, operands)


def attention(
    query: Tensor,
    key: Operand,
    value: Operand,
    mask: Operand | None = None,
    *,
    causal: bool = False,
    query_start: Operand | None = None,
    scale: float | None = None,
    softcap: float = 0,
) -> Tensor:
    """Over [batch..., heads, positions, features]. Several of the query's heads may share a key's.

    A bool mask is true where a query sees a key, and a float mask is added to the scores. If
    causal, query i sees the keys up to query_start + i. By default the queries are the last
    positions, and query_start=0 is PyTorch's is_causal. The default scale is 1 / sqrt(features)."""
    if scale == 0:  # which C takes for the default
        query, scale = query * 0, 1
    options = _capi.AttentionOptions(causal=causal, scale=scale or 0, softcap=softcap)
    options.size = ctypes.sizeof(options)
    if mask is not None:
        options.mask = query.graph._operand(mask)._handle
    if query_start is not None:
        options.query_start = query.graph._operand(query_start)._handle
    return build("attention", "tttw", query, key, value, options)


# ---- Windows over [batch, channel, spatial...]. A list has an entry for each spatial axis. ----


def _window(
    stride: Sequence[int],
    dilation: Sequence[int],
    before: Sequence[int],
    after: Sequence[int],
    *flags: bool,
) -> _capi.Window:
    return _capi.Window(*map(_capi.ints, (stride, dilation, before, after)), *flags)


def conv(
    x: Tensor,
    weight: Operand,
    bias: Operand | None = None,
    *,
    groups: int = 1,
    stride: Sequence[int] = (),
    dilation: Sequence[int] = (),
    padding: Sequence[int] = (),
    padding_after: Sequence[int] = (),
) -> Tensor:
    """The weight is [out channels, in channels / groups, spatial...]."""
    window = _window(stride, dilation, padding, padding_after)
    return build("conv", "ttolw", x, weight, bias, groups, window)


def max_pool(
    x: Tensor,
    size: Sequence[int],
    *,
    stride: Sequence[int] = (),
    dilation: Sequence[int] = (),
    padding: Sequence[int] = (),
    ceil_mode: bool = False,
) -> Tensor:
    """The stride defaults to 1."""
    return build("max_pool", "tEw", x, size, _window(stride, dilation, padding, (), ceil_mode))


def avg_pool(
    x: Tensor,
    size: Sequence[int],
    *,
    stride: Sequence[int] = (),
    padding: Sequence[int] = (),
    ceil_mode: bool = False,
    count_padding: bool = False,
) -> Tensor:
    """The stride defaults to 1."""
    window = _window(stride, (), padding, (), ceil_mode, count_padding)
    return build("avg_pool", "tEw", x, size, window)


def adaptive_avg_pool(x: Tensor, size: Sequence[Extent]) -> Tensor:
    return build("adaptive_avg_pool", "tE", x, size)


# ---- Index expressions ----


def compute(indices: Sequence[Tensor], element: Operand) -> Tensor:
    """The tensor that has one axis for each index, and the given scalar as its element."""
    return build("compute", "Tt", indices, element)


def fold(reducer: Reducer, indices: Sequence[Tensor], element: Operand) -> Tensor:
    """Combines a scalar over all values of the indices."""
    return build("fold", "rTt", reducer, indices, element)


def scatter(
    x: Operand,
    indices: Sequence[Tensor],
    position: Sequence[Operand],
    element: Operand,
    reducer: Reducer | None = None,
) -> Tensor:
    """A copy of x in which, for each value of the indices, the element replaces the one at the
    position, or is combined with it. A position outside x fails the run."""
    if reducer is None:
        return build("scatter", "tTTt", x, indices, position, element)
    return build("scatter_reduce", "rtTTt", reducer, x, indices, position, element)
