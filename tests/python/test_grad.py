"""tenlo.grad, with PyTorch's autograd as the judge."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenlo

KINKS = np.array([[[-3.0, 0, 0, 3, 6, 6, -0.5, 2]]])


def test_several_gradients_a_seed_and_stops() -> None:
    graph = tenlo.Graph()
    a, b = (graph.input(name, "float32", ["n"]) for name in "ab")
    y = tenlo.with_grad(tenlo.round(a), a) * b + tenlo.stop_grad(b) * b
    for name, gradient in zip("ab", tenlo.grad(y, [a, b], seed=2), strict=True):
        graph.output(f"d{name}", gradient)
    da, db = graph.compile()(np.array([0.75, 2.25], "f"), np.array([3, 5], "f"))
    assert_array_equal(da, [6, 10])
    assert_array_equal(db, [8, 14])


def test_a_refusal_names_the_op() -> None:
    x = tenlo.Graph().input("x", "float32", [4])
    with pytest.raises(tenlo.UnsupportedError, match="only through argmax"):
        tenlo.grad(tenlo.argmax(x, 0).astype("float32"), x)


def test_kinks_and_ties_are_pytorchs() -> None:
    torch = pytest.importorskip("torch")
    functional = torch.nn.functional
    names = ["relu", "relu6", "leaky_relu", "hardsigmoid", "hardswish", "softplus", "sigmoid"]
    pairs: list[tuple[Callable[[Any], Any], Callable[[Any], Any]]] = [
        *((getattr(tenlo, name), getattr(functional, name)) for name in names),
        (abs, abs),
        (lambda x: tenlo.clamp(x, 0, 3), lambda x: x.clamp(0, 3)),
        (lambda x: tenlo.clamp(x, 0, math.inf), lambda x: x.clamp(0)),
        (lambda x: tenlo.maximum(x, x * x), lambda x: torch.maximum(x, x * x)),
        (lambda x: abs(x) ** abs(x), lambda x: abs(x) ** abs(x)),
        (lambda x: tenlo.atan2(x, x * x), lambda x: torch.atan2(x, x * x)),
        (tenlo.max, torch.amax),
        (tenlo.prod, torch.prod),
        (lambda x: tenlo.scan("max", x, 2), lambda x: x.cummax(2).values),
        (lambda x: tenlo.scan("prod", x, 2), lambda x: x.cumprod(2)),
        (lambda x: tenlo.max_pool(x, [2], stride=[1]), lambda x: functional.max_pool1d(x, 2, 1)),
    ]
    graph = tenlo.Graph()
    x = graph.input("x", "float64", KINKS.shape)
    for k, (ours, _) in enumerate(pairs):
        graph.output(f"y{k}", tenlo.grad(ours(x), x, seed=1))
    for k, found in enumerate(graph.compile()(KINKS)):
        theirs = torch.tensor(KINKS, requires_grad=True)
        pairs[k][1](theirs).sum().backward()
        assert_allclose(found, theirs.grad.numpy(), rtol=1e-6, err_msg=f"pair {k}")


def onnx_gradients(node: str, **inputs: Any) -> Any:
    """Of the sum of the node's output, with respect to each input."""
    onnx = pytest.importorskip("onnx")
    ports = ", ".join(f"double{list(x.shape)} {name}" for name, x in inputs.items())
    text = f'<ir_version: 10, opset_import: ["": 23]> m ({ports}) => (y) {{ y = {node} }}'
    graph = tenlo.load_onnx(onnx.parser.parse_model(text).SerializeToString())
    xs = [graph.input_tensor(k) for k in range(len(inputs))]
    for k, gradient in enumerate(tenlo.grad(graph.output_tensor(0), xs, seed=1)):
        graph.output(f"gradient{k}", gradient)
    return graph.compile()(*inputs.values())[1:]


@pytest.mark.parametrize(("mode", "theirs"), [("linear", "bilinear"), ("cubic", "bicubic")])
def test_an_imported_grid_has_a_gradient_at_whole_pixels(mode: str, theirs: str) -> None:
    torch = pytest.importorskip("torch")
    x, grid = np.sin(np.arange(25.0)).reshape(1, 1, 5, 5), np.array([[[[0, 0.5], [-0.3, -0.5]]]])
    node = f'GridSample <mode="{mode}", align_corners=1> (x, grid)'
    leaves = [torch.tensor(array, requires_grad=True) for array in (x, grid)]
    torch.nn.functional.grid_sample(*leaves, theirs, align_corners=True).sum().backward()
    for found, leaf in zip(onnx_gradients(node, x=x, grid=grid), leaves, strict=True):
        assert_allclose(found, leaf.grad.numpy(), atol=1e-12)


def test_a_hidden_row_of_imported_attention_adds_nothing() -> None:
    x, mask = np.ones((1, 1, 2, 2)), np.array([[0, 0], [-np.inf, -np.inf]])
    query, key, value, _ = onnx_gradients("Attention (q, k, v, mask)", q=x, k=x, v=x, mask=mask)
    assert_allclose([query, key, value], [0 * x, 0 * x, 0.5 * x], atol=1e-12)
