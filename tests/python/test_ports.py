"""Index notation, ports by name, and NumPy's layouts."""

from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenlo

A = np.arange(12, dtype=np.float32).reshape(4, 3)
B = np.arange(6, dtype=np.float32).reshape(3, 2)


@pytest.fixture(scope="module")
def product() -> tenlo.Program:
    graph = tenlo.Graph()
    graph.notation("""
        input a: f32[m, 3]
        input b: f32[3, 2]
        output c[i, j] = sum(k) a[i, k] * b[k, j]
        output halves[j, i < m // 2] = c[2 * i, j]
    """)
    return graph.compile()


def test_notation_mixes_with_tensors_arrays_and_numbers() -> None:
    graph = tenlo.Graph()
    x = graph.notation("input x: f32[rows, 3]", rows=4)
    state = graph.input("state", "float32", [4, 2])
    step = graph.input("step", "float32", [4, 2], strides=[0, 0])
    y = graph.notation("output y[i, j] = text * sum(k) x[i, k] * w[k, j]", x=x + 1, w=B, text=0.5)
    graph.output("next", state + step + y, in_place=state)
    total = np.zeros((4, 2), np.float32)
    ones = np.broadcast_to(np.float32(1), (4, 2))
    result, updated = graph.compile(device="reference")(A, total, ones)
    assert_allclose(result, (A + 1) @ B / 2)
    assert updated is total
    assert_allclose(total, result + 1)


def test_a_mistake_in_notation_shows_its_line() -> None:
    with pytest.raises(tenlo.ShapeError, match=r"line 2, column 22: .*\n +y = sum.*\n +\^"):
        tenlo.Graph().notation("\ny = sum(k) a[0, k]*a[k, 0]", a=A)


def test_ports_by_name(product: tenlo.Program) -> None:
    results = product({"b": B, "a": A})
    c, halves = results
    assert results["c"] is c and results["halves"] is halves is results[1]
    assert_array_equal(c, A @ B)
    out = {"halves": np.empty_like(halves), "c": np.empty_like(c)}
    product(A, B, out=out)
    assert_array_equal(out["halves"], (A @ B)[::2].T)
    with pytest.raises(KeyError, match="no output 'd'"):
        results["d"]
    with pytest.raises(tenlo.ArgumentError, match=r"no input 'x'; there are \['a', 'b'\]"):
        product({"a": A, "x": B})
    with pytest.raises(tenlo.ArgumentError, match="the input 'b' is missing"):
        product({"a": A})


def test_ports_need_no_sizes(product: tenlo.Program) -> None:
    assert product.inputs() == [
        tenlo.Port("a", "float32", ("m", 3), (3, 1)),
        tenlo.Port("b", "float32", (3, 2), (2, 1)),
    ]
    assert product.outputs()[1] == tenlo.Port("halves", "float32", (2, None), (None, 1))
    assert product.outputs({"m": 6})[1].shape == (2, 3)


def field_of_records() -> Any:
    records = np.zeros(A.shape, [("flag", "u1"), ("value", "f4")])
    records["value"] = A
    return records["value"]


@pytest.mark.parametrize(
    "a",
    [B.T, A[::-2], A[:, ::-1], np.broadcast_to(A[1], (5, 3)), A.astype(">f4"), field_of_records()],
)
def test_any_numpy_layout(product: tenlo.Program, a: Any) -> None:
    assert_array_equal(product(a, B)[0], a @ B)


def test_a_copy_hides_no_mistake(product: tenlo.Program) -> None:
    with pytest.raises(tenlo.ShapeError, match=r"has the shape \[3, 4\]"):
        product(A.T, B)
    graph = tenlo.Graph()
    state = graph.input("state", "float32", [3, 4])
    graph.output("next", state * graph.input("factor", "float32", []), in_place=state)
    program = graph.compile(device="reference")
    assert program(np.ones((3, 4), np.float32), np.float32(2))[0, 0] == 2
    with pytest.raises(tenlo.ShapeError, match="has the strides"):
        program(A.copy().T, np.float32(2))
