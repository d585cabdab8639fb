"""Names, profiles, and the runs that find an op at fault."""

import numpy as np
import pytest

import tenlo

X = np.array([[1, 4], [9, -1]], np.float32)


def roots() -> tenlo.Graph:
    graph = tenlo.Graph()
    x = graph.input("x", "float32", ["n", 2])
    graph.output("y", tenlo.sqrt((x @ np.eye(2, dtype=np.float32)).named("same")).named("root"))
    return graph


def test_a_named_tensor_is_fetched() -> None:
    graph = roots()
    graph.output("same", graph.tensor("same"))
    np.testing.assert_array_equal(graph.compile()({"x": X})["same"], X)
    with pytest.raises(tenlo.ArgumentError, match="no tensor named 'absent'"):
        graph.tensor("absent")


def test_the_first_nan_is_named() -> None:
    assert tenlo.find_nan(roots(), [X[:1]]) is None
    assert "'root' (sqrt)" in tenlo.find_nan(roots(), {"x": X.T}, threads=1)


def test_the_first_difference_is_named() -> None:
    graph = tenlo.Graph()
    graph.output("y", tenlo.sum(graph.input("x", "float32", [4096]), 0).named("total") * 2)
    x = np.random.default_rng(0).random(4096, np.float32)
    x[0], x[-1] = 1e8, -1e8  # so that the order of the sum shows
    assert "'total' (sum)" in tenlo.find_difference(graph, [x], tolerance=0)
    assert tenlo.find_difference(graph, [np.ones(4096, np.float32)], tolerance=0) is None


def test_a_profile_is_grouped() -> None:
    graph = tenlo.Graph()
    x = graph.input("x", "float32", ["n", 2])
    weights = graph.input("w", "float32", [2, 2])
    graph.output("a", (x @ weights).named("left"))
    graph.output("b", (x.T @ x).named("right"))
    program = graph.compile()
    nodes = {row.name: row for row in tenlo.profile(program, [X, X])}
    assert nodes.keys() == {"left", "right"} and nodes["left"].flops == 16
    (kind,) = tenlo.profile(program, [X, X], by="kind")
    assert (kind.kind, kind.flops) == ("matmul", 32) and kind.seconds > 0
    assert len(tenlo.profile(program, [X, X], by="launch")) == kind.launches


def test_a_profile_allocates_computed_outputs() -> None:
    graph = tenlo.Graph()
    x = graph.input("x", "float32", [4])
    size = tenlo.computed_extent(tenlo.sum((x > 0).astype("int64"), 0))
    graph.output("y", (x[:size] * 2).named("kept"))
    rows = tenlo.profile(graph.compile(), [X.ravel()])
    assert [row.flops for row in rows if (row.name, row.kind) == ("kept", "mul")] == [3]


@pytest.mark.parametrize(
    ("inputs", "error", "words"),
    [
        ([], tenlo.ArgumentError, "0 were given"),
        ([X.astype(float)], tenlo.DTypeError, "must be float32"),
        ([X[:, :1]], tenlo.ShapeError, "must have shape"),
        ({"z": X}, tenlo.ArgumentError, "no input 'z'"),
    ],
)
def test_wrong_inputs_are_refused(inputs, error, words) -> None:
    with pytest.raises(error, match=words):
        tenlo.find_nan(roots(), inputs)
