"""Products, attention, norms, windows and losses. They stay whole, so that tenlo knows them."""

import math
from collections.abc import Sequence
from typing import Any

import torch

import tenlo
from tenlo import Tensor, UnsupportedError
from tenlo._graph import Extent
from tenlo.torch._rules.rule import INFINITY, Op, Rule, adjoints, at, fixed, is_size, replaced

Sizes = Sequence[int]

_SHORT_ROW = 512


def _addmm(op: Op, c: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    return op.graph._build("addmm", "tttdd", c, a, b, *fixed([beta, alpha]))


def _attention(
    op: Op,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout: float,
    is_causal: bool,
    mask: Tensor | None,
    scale: float | None,
) -> list[Tensor]:
    """Over [batch, head, position, feature]. Also gives the log of each softmax's total."""
    if dropout:
        raise UnsupportedError("it has dropout")
    extent, length = op.graph._extent, k.shape[2]
    if extent(v.shape[2]) != extent(length):  # the halves of a growing cache have two symbols
        differ = op.convert(v.shape[2], torch.int64) != length
        op.fail_if(differ, RuntimeError, "attention's keys and values differ in number")
        position = op.indices(replaced(v.shape, 2, length))
        v = tenlo.compute(position, at(v, position))
    if isinstance(scale, Tensor):  # the option is a number
        q, k, v, scale = op.promote(q) * op.promote(scale), op.promote(k), op.promote(v), 1
    bias, start = op.promote_optional(mask), 0 if is_causal else None
    result = tenlo.attention(q, k, v, bias, causal=is_causal, query_start=start, scale=scale)
    # Short rows share their scores. Long ones get a copy, and leave the result to online softmax.
    is_short = 0 <= extent(length) <= _SHORT_ROW
    scores = attention_scores(op, q if is_short else tenlo.stop_grad(q), k, is_causal, bias, scale)
    return [result, log_totals_of(op, scores, is_causal)]


def attention_scores(
    op: Op, q: Tensor, k: Tensor, is_causal: bool, bias: Tensor | None, scale: Any
) -> Tensor:
    factor = tenlo.rsqrt(op.promote(q.shape[-1])) if scale is None else op.promote(scale)
    scores = op.promote(q) @ op.promote(share_heads(op, k, q.shape[1])).transpose(-2, -1) * factor
    scores = scores if bias is None else scores + bias
    return causal(op, scores, -INFINITY) if is_causal else scores


def causal(op: Op, x: Tensor, hidden: float) -> Tensor:
    """A fold over such a row stops near the diagonal."""
    i, j = op.indices(x.shape[-2:])
    return tenlo.where(tenlo.compute([i, j], j <= i), x, hidden)


def log_totals_of(op: Op, scores: Tensor, is_causal: bool) -> Tensor:
    """Only a backward pass reads these."""
    peak = tenlo.max(scores, -1, keep=True)
    terms = tenlo.exp(scores - peak)
    total = tenlo.sum(causal(op, terms, 0) if is_causal else terms, -1, keep=True)
    return tenlo.where(peak == -INFINITY, 0, peak + tenlo.log(total)).squeeze(-1)


def share_heads(op: Op, x: Tensor, heads: Any) -> Tensor:
    if op.graph._extent(x.shape[1]) == op.graph._extent(heads):
        return x
    batch, head, *rest = position = op.indices([x.shape[0], heads, *x.shape[2:]])
    return tenlo.compute(position, at(x, [batch, head // (heads // x.shape[1]), *rest]))


def _layer_norm(
    op: Op, x: Tensor, shape: Sizes, gain: Any, bias: Any, epsilon: float
) -> list[Tensor]:
    x, axes = op.promote(x), range(-len(shape), 0)
    gain, bias = op.promote_optional(gain), op.promote_optional(bias)
    mean = tenlo.mean(x, axes, keep=True)
    variance = tenlo.mean((x - mean) * (x - mean), axes, keep=True)
    return [
        tenlo.layer_norm(x, axes[0], gain, bias, *fixed([epsilon])),
        mean,
        tenlo.rsqrt(variance + epsilon),
    ]


def _group_norm(
    op: Op, x: Tensor, gain: Any, bias: Any, batch: Any, channels: Any, area: Any, *rest: Any
) -> list[Tensor]:
    """A layer norm over each group's channels and their area."""
    groups, epsilon = rest
    shape = [batch, groups, channels // groups, area]
    gain, bias = (None if p is None else p.reshape([*shape[1:3], 1]) for p in (gain, bias))
    result, *statistics = _layer_norm(op, x.reshape(shape), shape[2:], gain, bias, epsilon)
    return [result.reshape(x.shape), *statistics]


def _batch_norm(
    op: Op, x: Tensor, gain: Any, bias: Any, mean: Any, variance: Any, _: float, epsilon: float
) -> list[Tensor]:
    gain, bias, mean, variance = map(op.promote_optional, (gain, bias, mean, variance))
    result = tenlo.batch_norm(op.promote(x), mean, variance, gain, bias, *fixed([epsilon]))
    statistics = [mean, tenlo.rsqrt(variance + epsilon)]
    # Only a GPU returns them.
    return [result, *(each[:0] if is_size(op.shapes[1][0], 0) else each for each in statistics)]


def _per_axis(sizes: int | Sizes, count: int) -> list[int]:
    sizes = fixed([sizes] if isinstance(sizes, int) else sizes)
    return sizes * count if len(sizes) == 1 else sizes


def conv_to_transpose(
    x: Tensor,
    weight: Tensor,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    extra: Sizes,
    groups: int,
) -> Tensor:
    """The convolution whose adjoint is the transposed one with these settings."""
    stride, padding, dilation, extra = (
        _per_axis(each, x.ndim - 2) for each in (stride, padding, dilation, extra)
    )
    after = [p - e // s * s for p, e, s in zip(padding, extra, stride, strict=True)]
    window: dict[str, Any] = {"stride": stride, "dilation": dilation, "padding": padding}
    return tenlo.conv(x, weight, groups=fixed([groups])[0], padding_after=after, **window)


def convolve(
    op: Op,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    shape: Sequence[Extent],
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    extra: Sizes,
    groups: int,
) -> Tensor:
    """A transposed convolution is the adjoint of one whose input has the shape of its result."""
    if not transposed:
        stride, padding, dilation = (
            _per_axis(each, x.ndim - 2) for each in (stride, padding, dilation)
        )
        groups = fixed([groups])[0]
        return tenlo.conv(
            x, weight, bias, groups=groups, stride=stride, dilation=dilation, padding=padding
        )
    if not op.dtype.is_floating_point:
        raise UnsupportedError("it is transposed, and of integers")
    image = tenlo.stop_grad(op.promote(0).expand(shape))
    forward = conv_to_transpose(image, op.promote(weight), stride, padding, dilation, extra, groups)
    (y,) = adjoints(op, forward, [image], x)
    return y if bias is None else y + op.promote(bias).reshape([shape[1], *[1] * (x.ndim - 2)])


def _convolution(op: Op, x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
    return convolve(op, x, weight, bias, op.shape, *settings)


def batched(x: Tensor, spatial: int) -> Tensor:
    return x if x.ndim == spatial + 2 else x.unsqueeze(0)


class Windows:
    """Of a max pool. `place` is where the tap `taps` of the result at `result` reads."""

    def __init__(self, op: Op, x: Tensor, shape: Sequence[Extent], *settings: Sizes):
        size, stride, padding, dilation = settings
        self.result, self.taps = op.indices(shape), op.indices(size)
        self.place = self.result[:2] + [
            o * s + k * d - p
            for o, k, s, d, p in zip(
                self.result[2:], self.taps, stride, dilation, padding, strict=True
            )
        ]
        self.flat = op.graph._operand(0)
        for position, extent in zip(self.place[2:], x.shape[2:], strict=True):
            self.flat = self.flat * extent + position


def pool_settings(spatial: int, size: Sizes, stride: Sizes, *rest: Sizes) -> list[list[int]]:
    return [_per_axis(each, spatial) for each in (size, stride or size, *rest)]


def _max_pool(spatial: int) -> Rule:
    def rule(op: Op, x: Tensor, *settings: Any) -> list[Tensor]:
        """Also gives the flat position of the first maximum, or of the last NaN."""
        x = batched(x, spatial)
        size, stride, padding, dilation = sizes = pool_settings(spatial, *settings[:-1])
        peaks = tenlo.max_pool(
            x, size, stride=stride, dilation=dilation, padding=padding, ceil_mode=settings[-1]
        )
        w = Windows(op, x, peaks.shape, *sizes)
        value = at(x, w.place)
        is_peak = value == at(peaks, w.result)
        for position, extent in zip(w.place[2:], x.shape[2:], strict=True):
            is_peak &= (position >= 0) & (position < extent)
        area = [op.graph._extent(extent) for extent in x.shape[2:]]
        bits = 32 if min(area) >= 0 and math.prod(area) < 2**30 else 64
        flat = w.flat.astype(f"int{bits}")
        key = tenlo.where(tenlo.isnan(value), ~flat, tenlo.where(is_peak, flat, 2 ** (bits - 2)))
        least = tenlo.compute(w.result, tenlo.fold("min", w.taps, key))
        return [peaks, tenlo.where(least < 0, ~least, least)]

    return rule


def _average_pool(spatial: int) -> Rule:
    def rule(
        op: Op,
        x: Tensor,
        size: Sizes,
        stride: Sizes,
        padding: Sizes,
        ceil_mode: bool,
        count_padding: bool,
        divisor: int | None,
    ) -> Tensor:
        if divisor is not None:
            raise UnsupportedError("it has a divisor_override")
        size, stride, padding = pool_settings(spatial, size, stride, padding)
        return tenlo.avg_pool(
            batched(x, spatial),
            size,
            stride=stride,
            padding=padding,
            ceil_mode=ceil_mode,
            count_padding=count_padding,
        )

    return rule


def _binary_cross_entropy(
    op: Op, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int
) -> Tensor:
    """PyTorch's decomposition does not check that x holds probabilities."""
    x, target = op.promote(x), op.promote(target)
    message = "all elements of input should be between 0 and 1"
    for each in x, target:
        op.fail_if(~((each >= 0) & (each <= 1)), RuntimeError, message)
    log, log_of_rest = (tenlo.maximum(each, -100) for each in (tenlo.log(x), tenlo.log1p(-x)))
    loss = (target - 1) * log_of_rest - target * log
    loss = loss if weight is None else loss * op.promote(weight)
    return loss if not reduction else tenlo.mean(loss) if reduction == 1 else tenlo.sum(loss)


RULES: dict[str, Rule] = {
    **dict.fromkeys(["mm", "bmm"], lambda op, a, b: a @ b),
    "addmm": _addmm,
    "_scaled_dot_product_flash_attention_for_cpu": _attention,
    "native_layer_norm": _layer_norm,
    "native_group_norm": _group_norm,
    "_native_batch_norm_legit_no_training": _batch_norm,
    "binary_cross_entropy": _binary_cross_entropy,
    "convolution": _convolution,
    "max_pool2d_with_indices": _max_pool(2),
    "max_pool3d_with_indices": _max_pool(3),
    "avg_pool2d": _average_pool(2),
    "avg_pool3d": _average_pool(3),
    "_adaptive_avg_pool2d": lambda op, x, size: tenlo.adaptive_avg_pool(batched(x, 2), size[-2:]),
    "_adaptive_avg_pool3d": lambda op, x, size: tenlo.adaptive_avg_pool(batched(x, 3), size[-3:]),
}
