"""Which ATen ops PyTorch rewrites into simpler ones before tenlo sees them."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import _decomp

from tenlo.torch import _preconditions
from tenlo.torch._rules import rule_for

Table = dict[Any, Callable[..., Any]]

# Core ATen keeps these, but they are plain arithmetic.
_FURTHER = """
    _native_batch_norm_legit _native_batch_norm_legit_functional native_batch_norm
    upsample_nearest2d upsample_bilinear2d upsample_bicubic2d grid_sampler_2d
"""
# Their decompositions take indices that eager mode refuses.
_WHOLE = ("max_unpool2d", "max_unpool3d", "multilabel_margin_loss_forward")


def _if_valid(op: Any, rewrite: Callable[..., Any]) -> Callable[..., Any]:
    def checked(*arguments: Any, **keywords: Any) -> Any:
        is_valid = _preconditions.holds(op, arguments, keywords)
        return rewrite(*arguments, **keywords) if is_valid else NotImplemented

    return checked


def _wanted(table: Mapping[Any, Callable[..., Any]]) -> Table:
    """A random op stays whole, so that it draws what it would in eager mode."""
    return {
        op: _if_valid(op, rewrite)
        for op, rewrite in table.items()
        if rule_for(op) is None
        and op.overloadpacket.__name__ not in _WHOLE
        and torch.Tag.nondeterministic_seeded not in op.tags
    }


@functools.cache
def after_autograd() -> Table:
    further = _decomp.get_decompositions([getattr(torch.ops.aten, op) for op in _FURTHER.split()])
    return _wanted(_decomp._core_aten_decompositions_post_autograd() | further)


@functools.cache
def for_export() -> Table:
    """An export also keeps the composite ops, such as linear, unless they are listed."""
    composite = torch.export.default_decompositions().materialize()
    post_autograd = _decomp._core_aten_decompositions_post_autograd()
    return {op: f for op, f in composite.items() if op not in post_autograd} | after_autograd()
