"""The rules, against eager mode on PyTorch's own OpInfo samples.

The samples of an op are compiled as one graph. TENLO_OPINFO_SAMPLES says how many to take for
float32; each other type takes a third as many.
"""

import os
import random
from collections.abc import Callable, Iterator
from typing import Any

import pytest
import torch
from torch._functorch.aot_autograd import aot_function, make_boxed_func
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree

import tenlo.torch
from tenlo.torch import _decompositions
from tenlo.torch._partition import Partition
from tenlo.torch._rules import RULES

SAMPLES = int(os.environ.get("TENLO_OPINFO_SAMPLES", "6"))
OTHER_TYPES = (torch.int64, torch.uint8, torch.bool, torch.bfloat16, torch.float64)

# Each name stands for all of its variants.
NAMES = (
    """
    sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp expm1 log log2 log10 log1p erf
    erfc lgamma sqrt rsqrt reciprocal floor ceil trunc sigmoid atan2 minimum maximum abs neg mul eq
    ne lt le gt ge add sub rsub div floor_divide fmod remainder pow __rpow__ sign isnan isinf clamp
    where logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor
    bitwise_not bitwise_left_shift bitwise_right_shift masked_fill lerp addcmul round exp2
    view reshape unsqueeze squeeze clone float expand permute t transpose select slice split
    split_with_sizes chunk slice_scatter select_scatter diagonal unfold flip repeat roll cat stack
    constant_pad_nd arange scalar_tensor full full_like zeros_like tril
    index_select gather __getitem__ index_put index_add index_copy index_fill scatter scatter_add
    scatter_reduce std_mean
    sum mean prod max min amax amin any all argmax argmin var var_mean std linalg.vector_norm cumsum
    cumprod sort topk softmax log_softmax logsumexp mm bmm addmm matmul einsum native_layer_norm
    max_pool2d_with_indices_backward
""".split()
    + [
        f"nn.functional.{name}"
        for name in """
    relu hardsigmoid hardswish hardtanh gelu elu leaky_relu softplus silu embedding linear conv1d
    conv2d conv3d max_pool1d max_pool2d max_pool3d avg_pool1d avg_pool2d avg_pool3d
    adaptive_avg_pool2d adaptive_avg_pool3d batch_norm group_norm rms_norm cross_entropy
    scaled_dot_product_attention binary_cross_entropy conv_transpose1d conv_transpose2d
    """.split()
    ]
)
OPS = [
    op
    for op in op_db
    if op.name in NAMES
    and not any(word in op.variant_test_name for word in ("decimals", "cudnn", "complex"))
]
# The only reasons for which these ops may be left to PyTorch.
EXPECTED_REASONS = (
    "include_self",
    "divisor_override",
    "is a mask",
    "sorting is faster",
    "avg_pool: takes floats",
    "transposed, and of integers",
)
rules_used: set[str] = set()
ops_run: set[str] = set()


def is_comparable(op: Any, sample: Any) -> bool:
    """Not random, not a rewrite of an embedding's table, and of a shape that tracing can tell."""
    keys = _pytree.tree_leaves(sample.args) if op.name == "__getitem__" else []
    is_masked = any(getattr(key, "dtype", type(key)) in (torch.bool, bool) for key in keys)
    return not (is_masked or sample.kwargs.get("dropout_p") or sample.kwargs.get("max_norm"))


def calls_of(op: Any) -> Iterator[Any]:
    """Seeded samples as (arguments, keywords), every third one not contiguous."""
    for dtype in (torch.float32, *OTHER_TYPES):
        if not op.supports_dtype(dtype, "cpu"):
            continue
        samples = [s for s in op.sample_inputs("cpu", dtype) if is_comparable(op, s)]
        count = SAMPLES if dtype == torch.float32 else max(SAMPLES // 3, 1)
        chosen = random.Random(str(dtype)).sample(samples, min(count, len(samples)))
        for k, sample in enumerate(chosen):
            sample = sample.noncontiguous() if k % 3 == 1 else sample
            yield (sample.input, *sample.args), sample.kwargs


def compile_graph(graph: torch.fx.GraphModule, _: Any) -> Any:
    for node in graph.graph.nodes:
        name = getattr(node.target, "__name__", "")
        rules_used.update([name, name.partition(".")[0]])
    with torch._subclasses.fake_tensor.unset_fake_temporarily():
        return make_boxed_func(Partition(graph, {}, {}).function())


def run_compiled(function: Callable[..., Any], calls: list[Any]) -> Any:
    leaves, structure = _pytree.tree_flatten(calls, is_leaf=lambda x: isinstance(x, torch.Size))
    places = [k for k, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def all_calls(*tensors: torch.Tensor) -> Any:
        filled = dict(enumerate(leaves)) | dict(zip(places, tensors, strict=True))
        return [function(*a, **k) for a, k in structure.unflatten(list(filled.values()))]

    compiled = aot_function(
        all_calls, compile_graph, decompositions=_decompositions.after_autograd()
    )
    return compiled(*(leaves[k] for k in places))


def tolerance(expected: torch.Tensor, call: Any) -> dict[str, float]:
    """Eager mode rounds 16-bit floats inside some ops, so errors go with the largest value."""
    if not expected.is_floating_point():
        return {"rtol": 0, "atol": 0}
    tensors = [expected, *(x for x in _pytree.tree_leaves(call) if isinstance(x, torch.Tensor))]
    errors = {torch.bfloat16: 2e-2, torch.float16: 4e-3, torch.float32: 2e-5}
    error = max(errors.get(x.dtype, 1e-9) for x in tensors)
    finite = expected[expected.isfinite()].abs()
    return {"rtol": error, "atol": error * max(finite.max().item() if finite.numel() else 0, 1)}


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.full_name)
def test_op_matches_eager(op: Any) -> None:
    calls = list(calls_of(op))
    assert calls
    copies = _pytree.tree_map_only(torch.Tensor, torch.clone, calls)
    wanted = [op.op(*arguments, **keywords) for arguments, keywords in copies]
    results = run_compiled(op.op, calls)
    for call, result, expected in zip(calls, results, wanted, strict=True):
        pairs = zip(_pytree.tree_leaves(result), _pytree.tree_leaves(expected), strict=True)
        for k, (x, y) in enumerate(pairs):
            if op.name in ("topk", "sort") and k == 1:  # which of equal elements it picks is unspecified
                continue
            shown = _pytree.tree_map_only(torch.Tensor, lambda t: f"{t.dtype}{[*t.shape]}", call)
            torch.testing.assert_close(
                x, y, equal_nan=True, msg=f"{shown}: ".__add__, **tolerance(y, call)
            )
    unexpected = [
        each
        for each in tenlo.torch.fallbacks()
        if not any(reason in each.reason for reason in EXPECTED_REASONS)
    ]
    assert not unexpected
    ops_run.add(op.full_name)


def test_every_rule_was_sampled() -> None:
    assert {op.name for op in OPS} == set(NAMES)
    if len(ops_run) < len(OPS):
        pytest.skip("only some of the ops have passed")
    # OpInfo has no sample that reaches these; test_backend.py does.
    elsewhere = {"__lshift__", "__rshift__", "copy", "empty.memory_format", "empty_permuted"}
    elsewhere |= {"alias", "div.Scalar_mode", "true_divide"}
    elsewhere |= {name for name in RULES if name.endswith("_backward")}  # in test_training.py
    unused = " ".join(sorted(set(RULES) - rules_used - elsewhere))
    assert not unused, unused
