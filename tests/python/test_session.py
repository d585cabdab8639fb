"""InferenceSession beside ONNX Runtime's, and models that are given as bytes."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenlo

onnx = pytest.importorskip("onnx")
X = np.arange(-3, 3, dtype=np.float32).reshape(2, 3)


def model(graph: str) -> bytes:
    heading = '<ir_version: 8, opset_import: ["": 18]> g '
    return bytes(onnx.parser.parse_model(heading + graph).SerializeToString())


LAYER = model("""(float[batch, 3] x, double[?] z) => (float[batch, 3] y, double[1] total)
    <float[3] w = {1, 2, 3}> {y = Mul(x, w) total = ReduceSum(z)}""")


def script(ort: Any, path: Path) -> tuple[list[Any], list[Any]]:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = ort.InferenceSession(path, sess_options=options, providers=["CPUExecutionProvider"])
    ports = [(p.name, p.type, p.shape) for p in session.get_inputs() + session.get_outputs()]
    feed = {"z": [1, 2.5], "x": X[::-1]}
    results = session.run(None, feed) + session.run(["total"], input_feed=feed)
    results += session.run(["total", "y"], {"x": X[:1], "z": np.ones(5)})
    return [*ports, session.get_providers()], results


def test_a_script_needs_only_another_import(tmp_path: Path) -> None:
    (path := tmp_path / "model.onnx").write_bytes(LAYER)
    facts, results = script(tenlo, path)
    expected_facts, expected = script(pytest.importorskip("onnxruntime"), path)
    assert facts == expected_facts
    for actual, wanted in zip(results, expected, strict=True):
        assert_allclose(actual, wanted, strict=True)


def test_a_value_that_decides_a_shape_may_change() -> None:
    text = "(float[n, 3] x, int64[2] to) => (float[?, ?] y) {y = Reshape(x, to)}"
    session = tenlo.InferenceSession(model(text))
    for x, to in (X, [3, 2]), (X, [1, 6]), (X[:1], [3, 1]), (-X, [3, 2]):
        assert_array_equal(session.run(None, {"x": x, "to": to})[0], x.reshape(to))
    with pytest.raises(tenlo.DTypeError, match="'x' is float64, but must be float32"):
        session.run(None, {"x": X.astype(float), "to": [3, 2]})


def test_one_name_may_stand_for_two_sizes() -> None:
    text = "(float[n, 3] a, float[n, 3] b) => (float[n, 3] y) {y = Add(a, b)}"
    session = tenlo.InferenceSession(model(text))
    assert_array_equal(session.run(None, {"a": X, "b": X[:1]})[0], X + X[:1])
    with pytest.raises(tenlo.ShapeError, match=r"'a' has the shape \[3, 2\], but must have"):
        session.run(None, {"a": X.T, "b": X.T})
    with pytest.raises(tenlo.ArgumentError, match="no output 'z'"):
        session.run(["z"], {"a": X, "b": X})
    with pytest.raises(tenlo.UnsupportedError, match="run_options"):
        session.run(None, {"a": X, "b": X}, object())  # type: ignore[arg-type]


def test_an_unsupported_operator_is_refused_at_once() -> None:
    with pytest.raises(tenlo.UnsupportedError, match="Absent"):
        tenlo.InferenceSession(model("(float[n] x) => (float[n] y) {y = Absent(x)}"))


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ({"providers": ["CUDAExecutionProvider"]}, "CUDAExecutionProvider"),
        ({"providers": [("CPUExecutionProvider", {"use_arena": 0})]}, "use_arena"),
        ({"provider_options": [{"use_arena": 0}]}, "use_arena"),
        ({"disabled_optimizers": ["GeluFusion"]}, "disabled_optimizers"),
        ({"sess_options": {}}, "sess_options"),
    ],
)
def test_an_argument_is_refused_by_name(arguments: dict[str, Any], name: str) -> None:
    with pytest.raises(tenlo.UnsupportedError, match=name):
        tenlo.InferenceSession(LAYER, **arguments)


def test_a_setting_is_refused_by_name() -> None:
    options = tenlo.SessionOptions()
    options.enable_profiling = False
    with pytest.raises(tenlo.UnsupportedError, match="enable_profiling"):
        options.enable_profiling = True


def test_a_provider_that_is_skipped_gets_a_warning() -> None:
    with pytest.warns(UserWarning, match="no CUDAExecutionProvider"):
        tenlo.InferenceSession(LAYER, providers=["CUDAExecutionProvider", "CPUExecutionProvider"])


def test_bytes_are_copied_and_name_no_files(tmp_path: Path) -> None:
    weights = np.arange(30000, dtype=np.float32)
    proto = onnx.load_from_string(model("(float[1] x) => (float[30000] y) {y = Add(x, w)}"))
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    data = bytearray(proto.SerializeToString())
    graph = tenlo.load_onnx(data)
    with pytest.raises(tenlo.FileError, match="the data is truncated"):
        tenlo.load_onnx(memoryview(data)[:-9])
    data[:] = bytes(len(data))
    assert_array_equal(graph.compile()(np.ones(1, np.float32)), weights + 1)

    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=True, location="w.bin")
    with pytest.raises(tenlo.FileError, match="no folder in which to find 'w.bin'"):
        tenlo.load_onnx((tmp_path / "model.onnx").read_bytes())
