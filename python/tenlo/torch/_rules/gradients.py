"""Backward ops that PyTorch does not decompose. Each is the gradient of its forward rule."""

from collections.abc import Sequence
from typing import Any

import torch

import tenlo
from tenlo import Tensor, UnsupportedError
from tenlo.torch._rules.layers import RULES as FORWARD
from tenlo.torch._rules.layers import (
    Windows,
    attention_scores,
    batched,
    causal,
    conv_to_transpose,
    convolve,
    log_totals_of,
    pool_settings,
    share_heads,
)
from tenlo.torch._rules.rule import Op, Rule, adjoints, at


def _apart(op: Op, tensors: Sequence[Tensor]) -> list[Tensor]:
    """Copies that differ, and hide where they come from, so that each has a partial derivative."""
    copies = []
    for position, x in enumerate(tensors):
        x = op.promote(x)
        for _ in range(position + 1):
            x = tenlo.stop_grad(x)
        copies.append(x)
    return copies


def _convolution(
    op: Op, seed: Tensor, x: Tensor, weight: Tensor, _: Any, *settings: Any
) -> list[Tensor]:
    x, weight, seed = _apart(op, [x, weight, seed])
    stride, padding, dilation, transposed, extra, groups, _ = settings
    if transposed:  # it is an adjoint itself, so x and the seed change places
        of_x = conv_to_transpose(seed, weight, stride, padding, dilation, extra, groups)
        found = [of_x, *adjoints(op, of_x, [weight], x)]
    else:
        y = convolve(op, x, weight, None, seed.shape, *settings[:-1])
        found = adjoints(op, y, [x, weight], seed)
    found.append(tenlo.sum(seed, [0, *range(2, x.ndim)]))
    return [each for each, like in zip(found, op.node.meta["val"], strict=True) if like is not None]


def _attention(
    op: Op,
    seed: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    result: Tensor,
    log_totals: Tensor,
    dropout: float,
    is_causal: bool,
    mask: Tensor | None,
    scale: Any,
) -> list[Tensor]:
    """The forward pass's results spare it the passes that a softmax and its gradient would take."""
    if dropout:
        raise UnsupportedError("it has dropout")
    q, k, v, seed = _apart(op, [q, k, v, seed])
    scores = attention_scores(op, q, k, is_causal, op.promote_optional(mask), scale)
    if op.dtype == torch.float64:  # PyTorch traces the saved ones as float32
        log_totals = log_totals_of(op, scores, is_causal)
    weights = tenlo.exp(scores - op.promote(log_totals).unsqueeze(-1))
    values = share_heads(op, v, q.shape[1])
    mean = tenlo.sum(seed * op.promote(result), -1, keep=True)
    of_scores = weights * (seed @ values.transpose(-2, -1) - mean)
    weights = causal(op, weights, 0) if is_causal else weights
    return [*adjoints(op, scores, [q, k], of_scores), *adjoints(op, weights @ values, [v], seed)]


def _pool(name: str) -> Rule:
    def rule(op: Op, seed: Tensor, x: Tensor, *settings: Any) -> Tensor:
        (x,) = _apart(op, [x])
        y = FORWARD[name](op, x, *settings or [seed.shape])
        assert isinstance(y, Tensor)
        return adjoints(op, y, [x], seed if seed.ndim == y.ndim else seed.unsqueeze(0))[0]

    return rule


def _max_pool(spatial: int) -> Rule:
    def rule(op: Op, seed: Tensor, x: Tensor, *settings: Any) -> Tensor:
        """The last argument has the flat position of each maximum, which is all that counts of x."""
        seed, chosen = batched(seed, spatial), batched(settings[-1], spatial)
        x = tenlo.stop_grad(op.promote(0).expand(batched(x, spatial).shape))
        w = Windows(op, x, seed.shape, *pool_settings(spatial, *settings[:-2]))
        term = tenlo.where(w.flat.astype("int64") == at(chosen, w.result), at(x, w.place), 0)
        return adjoints(op, tenlo.compute(w.result, tenlo.fold("sum", w.taps, term)), [x], seed)[0]

    return rule


_POOLS = "avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d", "_adaptive_avg_pool3d"

RULES: dict[str, Rule] = {
    "convolution_backward": _convolution,
    "_scaled_dot_product_flash_attention_for_cpu_backward": _attention,
    "max_pool2d_with_indices_backward": _max_pool(2),
    "max_pool3d_with_indices_backward": _max_pool(3),
    **{f"{name}_backward": _pool(name) for name in _POOLS},
}
