"""Backward passes compile whole, and give eager mode's gradients."""

import functools
import random
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import tenlo.torch


def check(function, *inputs, parameters=(), dynamic=None, left=()):
    wanted = [x for x in (*inputs, *parameters) if x.requires_grad]
    fast = torch.compile(function, backend="tenlo", fullgraph=True, dynamic=dynamic)
    ours, theirs = fast(*inputs), function(*inputs)
    seed = torch.randn_like(theirs)
    found, expected = ((y, *torch.autograd.grad(y, wanted, seed)) for y in (ours, theirs))
    assert_close(found, expected, rtol=1e-4, atol=1e-4)
    assert tuple(each.op for each in tenlo.torch.fallbacks()) == left


def variable(*shape):
    return randn(*shape, requires_grad=True)


@pytest.mark.parametrize("seed", range(18))
def test_convolutions(seed):
    dice, rank, transposed = random.Random(seed), 1 + seed % 3, seed % 2
    groups = dice.choice([1, 1, 2, 4])
    size, stride, dilation = ([dice.randint(1, most) for _ in range(rank)] for most in (3, 3, 2))
    settings = {"stride": stride, "dilation": dilation, "groups": groups}
    settings["padding"] = [dice.randint(0, 1) for _ in range(rank)]
    if transposed:
        settings["output_padding"] = [dice.randrange(each) for each in stride]
    conv = getattr(F, f"conv{'_transpose' * transposed}{rank}d")
    weight = variable(4, 2, *size) if transposed else variable(8, 4 // groups, *size)
    x = randn(2, 4, *(dice.randint(5, 8) for _ in range(rank))).requires_grad_(seed % 5 != 0)
    bias = [variable(2 * groups if transposed else 8)] * (seed % 4 < 2)
    if seed >= 12:
        for axis in 0, *range(2, x.ndim):
            torch._dynamo.maybe_mark_dynamic(x, axis)
    check(functools.partial(conv, **settings), x, weight, *bias)


def test_an_output_padding_that_only_the_dilation_allows():
    conv = functools.partial(F.conv_transpose1d, dilation=3, padding=2, output_padding=2)
    check(conv, variable(1, 2, 6), variable(2, 3, 2))


def test_operands_that_are_one_tensor():
    check(lambda x: F.conv2d(x, x, padding=1), variable(3, 3, 4, 4))
    check(lambda x: F.conv_transpose2d(x, x), variable(3, 3, 4, 4))
    check(lambda x: F.scaled_dot_product_attention(x, x, x.sin()), variable(1, 2, 5, 8))


@pytest.mark.parametrize(
    "pool",
    [
        lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        lambda x: F.avg_pool2d(x[0], 2),
        lambda x: F.avg_pool3d(x, 2, 1),
        lambda x: F.adaptive_avg_pool2d(x, (3, 4)),
        lambda x: F.adaptive_avg_pool3d(x, (2, 3, 5)),
        lambda x: F.max_pool2d(x, 3, 2, 1),
        lambda x: F.max_pool3d(x, 2),
    ],
)
def test_pools(pool):
    check(pool, variable(2, 3, 7, 9))


def test_attention_with_masks_and_shared_heads():
    q, k, v = variable(2, 4, 5, 8), variable(2, 2, 7, 8), variable(2, 2, 7, 8)
    mask = randn(5, 7) > 0
    mask[0] = False
    attend = functools.partial(F.scaled_dot_product_attention, enable_gqa=True)
    check(lambda *x: attend(*x, attn_mask=mask, scale=0.7), q, k, v)
    check(lambda *x: attend(*x, is_causal=True), q, k, v, dynamic=True)


def test_attention_in_float64_keeps_its_precision():
    x = randn(1, 1, 5, 4, dtype=torch.float64, requires_grad=True)

    def loss(x):
        return F.scaled_dot_product_attention(x, x, x, is_causal=True).sum()

    gradients = (torch.autograd.grad(f(x), x) for f in (torch.compile(loss, backend="tenlo"), loss))
    assert_close(*gradients, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("causal", [False, True])
def test_long_attention_stores_no_scores(causal, monkeypatch):
    programs, compile = [], tenlo.Graph.compile
    monkeypatch.setattr(
        tenlo.Graph, "compile", lambda *a, **k: programs.append(compile(*a, **k)) or programs[-1]
    )
    q, k, v = variable(1, 4, 1100, 8), variable(1, 2, 1300, 8), variable(1, 2, 1300, 8)
    attend = functools.partial(F.scaled_dot_product_attention, is_causal=causal, enable_gqa=True)
    check(lambda *x: attend(*x), q, k, v)
    assert len(programs) == 2
    assert max(program.workspace_bytes() for program in programs) < 1100 * 1300


def test_a_step_reuses_only_memory_that_nothing_holds():
    fast = torch.compile(lambda x, w: (x * w).sum(), backend="tenlo")
    w = variable(1 << 16)

    def gradient(value):
        return torch.autograd.grad(fast(torch.full(w.shape, value), w), w)[0]

    view, array, storage = gradient(1.0)[5:], gradient(2.0).numpy(), gradient(3.0).untyped_storage()
    kept = weakref.ref(gradient(4.0).untyped_storage())
    assert gradient(5.0).untyped_storage() is kept()
    assert (view[0], array[0], torch.empty(0).set_(storage)[0]) == (1, 2, 3)


def test_a_step_keeps_no_memory_that_it_would_free_early(monkeypatch):
    storages, allocate = [], tenlo.torch._recycle.Recycler.__call__

    def watch(*arguments):
        output = allocate(*arguments)
        storages.append(weakref.ref(output.untyped_storage()))
        return output

    def large_ones_alive():
        return sum(each() is not None and each().nbytes() > 4 for each in storages)

    monkeypatch.setattr(tenlo.torch._recycle.Recycler, "__call__", watch)
    w, x = variable(1), randn(1 << 16)
    torch.compile(lambda w: (torch.special.bessel_j0(x * 2).sum(), w * 2), backend="tenlo")(w)
    assert storages and not large_ones_alive()
    checkpoint(torch.compile(lambda w: x * w, backend="tenlo"), w, use_reentrant=False)
    assert not large_ones_alive()


def test_an_op_left_to_pytorch_reads_a_saved_image():
    def network(x, w):
        return torch.special.bessel_j0(F.conv2d(x, w).detach()) * F.conv2d(x, w).lgamma()

    left = ("aten.digamma.default", "aten.special_bessel_j0.default")
    x, w = torch.rand(2, 8, 5, 5) + 0.5, (torch.rand(8, 8, 1, 1) + 0.5).requires_grad_()
    check(network, x, w, left=left)


def test_a_convolutional_network():
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.GroupNorm(2, 8), nn.AvgPool2d(2)),
        *(nn.ConvTranspose2d(8, 4, 2, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3)),
    )
    check(model, randn(4, 3, 16, 16), parameters=list(model.parameters()))


def test_a_transformer_layer_on_embeddings():
    model = nn.Sequential(
        nn.Embedding(10, 16), nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True)
    )
    check(model, torch.randint(10, (3, 6)), parameters=list(model.parameters()))
