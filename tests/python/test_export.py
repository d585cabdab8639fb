"""tenlo.torch.compile and tenlo.torch.lower."""

import runpy
from pathlib import Path
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn
from torch.testing import assert_close

import tenlo
import tenlo.torch


def test_parameters_are_frozen() -> None:
    model, x = nn.Linear(8, 4), randn(3, 8)
    fast, before = tenlo.torch.compile(model, [x]), model(x).detach()
    model.weight.data.zero_()
    assert_close(fast(x), before)
    assert isinstance(fast, tenlo._native.Runner)  # no Python is on the path of a call


@pytest.mark.parametrize("function", [lambda x: x * 2, lambda x: (x + 1).sort().values.reshape(-1)])
def test_inputs_of_any_layout_but_only_of_the_examples_kind(function: Any) -> None:
    fast = tenlo.torch.compile(function, [randn(3, 4)])
    negated = torch.complex(randn(3, 4), randn(3, 4)).conj().imag
    for x in randn(4, 3).t(), randn(4).expand(3, 4), negated, torch._neg_view(randn(3, 4)):
        assert_close(fast(x), function(x))
    assert not fast(randn(3, 4, requires_grad=True)).requires_grad
    with pytest.raises(tenlo.ShapeError, match=r"has the shape \[2, 4\], but must have \[3, 4\]"):
        fast(randn(2, 4))
    with pytest.raises(tenlo.DTypeError, match="but must be"):
        fast(randn(3, 4).double())
    with pytest.raises(tenlo.ArgumentError, match="takes 1 arguments, but got 0"):
        fast()


def test_structured_results_and_repeated_examples() -> None:
    def function(a: Any, b: Any, unused: Any) -> Any:
        return {"sum": a + 2 * b, "rest": [a, (b.bfloat16(),)], "none": None}

    fast = tenlo.torch.compile(function, [randn(3)] * 3)
    inputs = randn(3), randn(3), randn(3)
    assert_close(fast(*inputs), function(*inputs))


@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 1, 4), (2, 4)])
def test_the_states_of_an_lstm(shape: tuple[int, ...]) -> None:
    lstm, x = nn.LSTM(4, 5, bidirectional=True).eval(), randn(shape)
    assert_close(tenlo.torch.compile(lstm, [x])(x), lstm(x))
    assert not tenlo.torch.fallbacks()


def test_upsampling_is_lowered() -> None:
    layer, x = nn.Upsample(scale_factor=2), randn(1, 2, 3, 3)
    assert_close(tenlo.torch.lower(layer, [x]).compile()(x), layer(x))


def test_backward_notices_a_saved_tensor_that_was_an_output() -> None:
    weight, saved = randn(3, requires_grad=True), randn(3)
    loss = weight @ saved
    tenlo.torch.lower(torch.tanh, [saved]).compile()(randn(3), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_refusals() -> None:
    with pytest.raises(tenlo.UnsupportedError, match="changes running_mean in place"):
        tenlo.torch.compile(nn.BatchNorm1d(3), [randn(2, 3)])
    with pytest.raises(tenlo.ArgumentError, match="sequence of tensors"):
        tenlo.torch.compile(torch.tanh, randn(2, 3))
    with pytest.raises(tenlo.UnsupportedError, match="aten.cummax.default: tenlo has no rule"):
        tenlo.torch.lower(lambda x: x.cummax(0).values, [randn(3)])


@pytest.mark.parametrize("keywords", [{}, {"is_causal": True}, {"attn_mask": randn(128, 128)}])
def test_attention_is_fused(keywords: Any) -> None:
    def function(q: Any, k: Any, v: Any) -> Any:
        return F.scaled_dot_product_attention(q, k, v, **keywords)

    inputs = [randn(1, 4, 128, 32) for _ in range(3)]
    graph = tenlo.torch.lower(function, inputs)
    kernels = [line for line in graph.emit("schedule").splitlines() if line.startswith("kernel")]
    assert [line.count("matmul") for line in kernels if "matmul" in line] == [2]
    assert_close(graph.compile()(*inputs), function(*inputs))


def test_the_example(capsys: Any) -> None:
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/deep_and_wide.py"))
    example["main"](["--no-inductor", "--rounds", "1"])
    assert "TorchScript" in capsys.readouterr().out
