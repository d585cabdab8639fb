"""The DSL, programs and ONNX models, with NumPy alone."""

import gc
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenlo

RANDOM = np.random.default_rng(0)
A, B = (RANDOM.uniform(0.2, 0.9, (5, 7)).astype(np.float32) for _ in range(2))
INTEGERS = RANDOM.integers(-9, 9, (5, 7))


def program_of(function: Callable[..., Any], *arrays: Any, **options: Any) -> tenlo.Program:
    graph = tenlo.Graph()
    results = function(*(graph.input(f"x{k}", x.dtype, x.shape) for k, x in enumerate(arrays)))
    for k, result in enumerate(results):
        graph.output(f"y{k}", result)
    return graph.compile(**options)


def test_operators_are_numpys() -> None:
    def function(a: Any, b: Any, n: Any) -> list[Any]:
        arithmetic = [a + b, 1 - a, a * B, B * a, 2 / a, a**2, 2**a, -a, abs(n), n // 4, n % 4]
        logic = [(a < b) & (n != 0), (a >= 0.5) | ~(n == 1), n ^ 3, n << 2, n >> 1, 0.5 > a]
        return [*arithmetic, *logic, a @ b.T, B.T @ a, n.astype("float32"), a.reshape([7, -1])]

    results = program_of(function, A, B, INTEGERS)(A, B, INTEGERS)
    for result, expected in zip(results, function(A, B, INTEGERS), strict=True):
        assert_allclose(result, expected, rtol=1e-6, strict=True)


def test_bitcast_is_numpys_view() -> None:
    types = ["int32", "uint8", "uint16"]
    results = program_of(lambda a: [a.bitcast(dtype) for dtype in types], A)(A)
    for result, dtype in zip(results, types, strict=True):
        assert_array_equal(result, A.view(dtype), strict=True)


def test_storage_formats_are_named() -> None:
    def function(a: Any, n: Any) -> list[Any]:
        return [tenlo.pack(a, "f8_e5m2"), tenlo.unpack(tenlo.pack(n, "i4"), "i4")]

    a, n = np.array([1, -1.5], np.float32), np.array([7, -8, 9])
    codes, wrapped = program_of(function, a, n)(a, n)
    assert_array_equal(codes, np.array([0x3C, 0xBE], np.uint8), strict=True)
    assert_array_equal(wrapped, np.array([7, -8, -7, 0], np.int8), strict=True)


def test_a_cache_grows_in_place() -> None:
    graph = tenlo.Graph()
    cache = graph.input("cache", "float32", ["capacity", 7])
    token, length = graph.input("token", "float32", [7]), graph.input("length", "int64", [])
    d = graph.index("d", 7)
    longer = tenlo.scatter(cache, [d], [length, d], token[d])
    graph.output("total", tenlo.sum(longer, 0))
    graph.output("longer", longer, in_place=cache)
    with pytest.raises(tenlo.ArgumentError, match="in_place must be an input"):
        graph.output("other", longer, in_place=longer)
    program, state = graph.compile(), np.zeros((5, 7), np.float32)
    for k, row in enumerate(A):
        total, same = program(state, row, np.array(k))
        assert same is state
        assert_allclose(total, A[: k + 1].sum(0), rtol=1e-6)
    assert_array_equal(state, A)

    with pytest.raises(tenlo.ArgumentError, match="must be the same memory"):
        program(state, B[0], np.array(0), out=[total, state.copy()])
    state.flags.writeable = False
    with pytest.raises((tenlo.ArgumentError, BufferError), match="read-?only"):
        program(state, B[0], np.array(0))
    assert_array_equal(state, A)


def test_attention() -> None:
    q = RANDOM.normal(size=(4, 3, 8)).astype(np.float32)
    k, v = RANDOM.normal(size=(2, 2, 6, 8)).astype(np.float32)
    mask, lower = np.arange(6) != 2, np.tri(3, 6, dtype=bool)
    products = q @ k.repeat(2, 0).mT

    def weigh(scores: Any, visible: Any) -> Any:
        weights = np.exp(scores) * visible
        return weights / weights.sum(-1, keepdims=True) @ v.repeat(2, 0)

    def function(*x: Any) -> list[Any]:
        q, k, v = x
        return [
            tenlo.attention(q, k, v, mask, causal=True),
            tenlo.attention(q, k, v, causal=True, query_start=0, scale=0.5, softcap=2),
            tenlo.attention(q, k, v, scale=0),
        ]

    wanted = [
        weigh(products / 8**0.5, mask & np.tri(3, 6, 3, dtype=bool)),
        weigh(2 * np.tanh(products / 4), lower),
        weigh(0 * products, True),
    ]
    assert_allclose(program_of(function, q, k, v)(q, k, v), wanted, atol=1e-5)
    with pytest.raises(tenlo.ShapeError, match="the mask .* does not broadcast to the scores"):
        program_of(lambda x: [tenlo.attention(x, x, x, mask)], q)


def test_indexing_is_numpys() -> None:
    s = np.s_
    keys: list[Any] = [1, -1, s[1:4, ::2], s[::-1], s[..., -2], s[None, 3:1:-1, None, 9:]]
    results = program_of(lambda a: [a[key] for key in keys], A)(A)
    for result, key in zip(results, keys, strict=True):
        assert_array_equal(result, A[key], strict=True)
    with pytest.raises(IndexError, match="index 5 is outside axis 0"):
        tenlo.Graph().constant(A)[5]
    for key in True, np.array([1, 0]):
        with pytest.raises(IndexError, match="is no basic index"):
            tenlo.Graph().constant(A)[key]


def test_functions() -> None:
    centred = (A - A.mean(1, keepdims=True)) / np.sqrt(A.var(1, keepdims=True) + 1e-5)
    image = A[None, None]
    cases: list[tuple[Callable[[Any], Any], Any]] = [
        (lambda a: tenlo.clamp(a, high=0.5), np.minimum(A, 0.5)),
        (lambda a: tenlo.lerp(a, B, 0.25), A + (B - A) / 4),
        (lambda a: tenlo.relu6(10 * a) + tenlo.frac(a), np.minimum(10 * A, 6) + A),
        (lambda a: tenlo.sum(a), A.sum()),
        (lambda a: tenlo.mean(a, 0, keep=True), A.mean(0, keepdims=True)),
        (lambda a: tenlo.layer_norm(a, gain=B[0]), centred * B[0]),
        (lambda a: tenlo.rms_norm(a, epsilon=0), A / np.sqrt((A * A).mean(1, keepdims=True))),
        (lambda a: tenlo.einsum("ij,kj", a, B), A @ B.T),
        (lambda a: tenlo.concat([a, B], 1), np.concatenate([A, B], 1)),
        (lambda a: tenlo.pad(a, [1, 0], [0, 2]), np.pad(A, [(1, 0), (0, 2)])),
        (lambda a: tenlo.gather(a, np.array([-1, 2]), 1), A[:, [-1, 2]]),
        (lambda a: tenlo.conv(a[None, None], image), (image * image).sum(keepdims=True)),
        (lambda a: tenlo.scan("sum", a, 1), A.cumsum(1)),
        (lambda a: tenlo.argsort(a, 0), np.argsort(A, 0)),
        (lambda a: tenlo.sort(a, descending=True), -np.sort(-A)),
        (lambda a: tenlo.argtopk(a, 2), np.argsort(-A)[:, :2]),
    ]
    results = program_of(lambda a: [build(a) for build, _ in cases], A)(A)
    for result, (_, expected) in zip(results, cases, strict=True):
        assert_allclose(result, expected, rtol=1e-5, atol=1e-6, strict=True)


def test_index_expressions_with_a_symbolic_size() -> None:
    graph = tenlo.Graph()
    x = graph.input("x", "float32", ["n"])
    i, k = graph.index("i", x.shape[0] // 2), graph.index("k", 2)
    graph.output("pairs", tenlo.compute([i], tenlo.fold("sum", [k], x[2 * i + k])))
    program = graph.compile()
    assert program.symbols == ("n",)
    assert program.outputs({"n": 9}) == [tenlo.Port("pairs", "float32", (4,), (1,))]
    for n in (0, 7, 34):
        data = A.ravel()[:n]
        assert_allclose(program(data), data[: n // 2 * 2].reshape(-1, 2).sum(1))


@pytest.mark.parametrize(
    ("border", "padding"),
    [
        ({}, {"mode": "constant"}),
        ({"fill": 7}, {"mode": "constant", "constant_values": 7}),
        ({"border": "clamp"}, {"mode": "edge"}),
        ({"border": "mirror"}, {"mode": "reflect"}),
        ({"border": "wrap"}, {"mode": "wrap"}),
    ],
)
def test_borders_are_numpys(border: dict[str, Any], padding: dict[str, Any]) -> None:
    graph = tenlo.Graph()
    image = graph.input("image", "float32", ["h", "w"])
    y, x = graph.index("y", image.shape[0] + 6), graph.index("x", image.shape[1] + 6)
    graph.output("padded", tenlo.compute([y, x], image.at([y - 3, x - 3], **border)))
    program = graph.compile()
    for data in A, A[:1, :2].copy():
        assert_array_equal(program(data), np.pad(data, 3, **padding), strict=True)


def test_a_border_is_checked() -> None:
    with pytest.raises(tenlo.ArgumentError, match="not one of constant, clamp, mirror, wrap"):
        tenlo.Graph().constant(A).at([0, 0], "edge")  # type: ignore[arg-type]
    with pytest.raises(tenlo.ArgumentError, match="no other takes one"):
        tenlo.Graph().constant(A).at([0, 0], "clamp", fill=1)


def test_the_workspace_holds_what_is_stored() -> None:
    graph = tenlo.Graph()
    x = graph.input("x", "float32", ["n", "n"])
    product = x @ x
    graph.output("y", product + product.T)
    assert graph.compile().workspace_bytes({"n": 100}) >= 4 * 100 * 100
    assert program_of(lambda a: [-a], A).workspace_bytes() == 0


def test_a_size_that_no_input_shows() -> None:
    graph = tenlo.Graph()
    i = graph.index("i", graph.symbol("n"))
    graph.output("squares", tenlo.compute([i], i * i))
    program = graph.compile()
    assert program(sizes={"n": 4}).tolist() == [0, 1, 4, 9]
    with pytest.raises(tenlo.ArgumentError, match="symbol n"):
        program()


def test_a_size_must_agree_with_the_inputs() -> None:
    graph = tenlo.Graph()
    graph.output("y", -graph.input("x", "float32", ["n"]))
    with pytest.raises(tenlo.ShapeError, match="n is given as 3, but the tensors make it 7"):
        graph.compile()(A[0], sizes={"n": 3})


def test_arrays_are_used_in_place() -> None:
    graph = tenlo.Graph()
    graph.output("y", graph.input("x", "float32", [7, 5], strides=[1, 7]) + 1)
    x, y = A.T, np.zeros((7, 5), np.float32)
    x.flags.writeable = False
    counts = sys.getrefcount(x), sys.getrefcount(y)
    assert graph.compile()(x, out=y) is y
    assert (sys.getrefcount(x), sys.getrefcount(y)) == counts
    assert_array_equal(y, A.T + 1)


@pytest.mark.parametrize(
    ("inputs", "out", "kind", "message"),
    [
        ((), None, tenlo.ArgumentError, "takes 1 inputs, but got 0"),
        ((A,), [], tenlo.ArgumentError, "takes 1 outputs, but got 0"),
        ((A[1:],), None, tenlo.ShapeError, r"has the shape \[4, 7\], but must have \[5, 7\]"),
        ((A,), np.asfortranarray(A), tenlo.ShapeError, r"has the strides \[1, 5\]"),
        ((INTEGERS,), None, tenlo.DTypeError, "is i64, but must be f32"),
        (([1.0],), None, TypeError, "this list is no tensor"),
        ((A,), np.broadcast_to(B, B.shape), BufferError, "read-only"),
    ],
)
def test_a_bad_call_raises(inputs: Any, out: Any, kind: type[Exception], message: str) -> None:
    with pytest.raises(kind, match=message):
        program_of(lambda a: [-a], A)(*inputs, out=out)


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda x: x @ x, tenlo.ShapeError, "matmul: inner sizes differ: x f32"),
        (lambda x: x + x.astype("int8"), tenlo.DTypeError, "i8"),
        (lambda x: x.astype("int8") / 2, tenlo.DTypeError, "use //"),
        (lambda x: x.astype("complex64"), tenlo.DTypeError, "no type complex64"),
        (lambda x: x + tenlo.Graph().constant(A), tenlo.ArgumentError, "context"),
        (lambda x: x + 2**70, tenlo.ArgumentError, "does not fit in 64 bits"),
        (lambda x: tenlo.softmax(x, 2**32), tenlo.ArgumentError, "does not fit in 32 bits"),
        (lambda x: bool(x > 0), tenlo.ArgumentError, "no value"),
        (lambda x: x.graph.compile(fast=True), tenlo.ArgumentError, "no option 'fast'"),
        (lambda x: x.graph.compile(device="tpu"), tenlo.ArgumentError, "not one of cpu"),
        (lambda x: tenlo.load_onnx("absent.onnx"), tenlo.FileError, "absent.onnx"),
    ],
)
def test_a_mistake_raises(mistake: Any, kind: type[Exception], message: str) -> None:
    with pytest.raises(kind, match=message):
        mistake(tenlo.Graph().input("x", "float32", [5, 7]))


def test_options_reach_the_compiler(tmp_path: Path) -> None:
    program = program_of(lambda a: [a * a], A, cache=True, cache_folder=tmp_path, threads=1)
    gc.collect()  # the graph goes
    assert_array_equal(program(A), A * A)
    assert len(list(tmp_path.iterdir())) == 1
    graph = tenlo.Graph()
    graph.output("y", graph.input("x", "float32", [256]) * 3)
    assert "zmm" in graph.emit("asm", arch="x86-64-v4")
    assert "zmm" not in graph.emit("asm", arch="x86-64")


def test_a_run_releases_the_gil() -> None:
    """With no forced switches, the other thread can only run if a run lets it."""
    x = np.ones((256, 256), np.float32)
    program, y = program_of(lambda a: [a @ a], x, threads=1), np.empty_like(x)
    gate, has_run = threading.Event(), threading.Event()

    def other() -> None:
        gate.wait()
        has_run.set()

    thread = threading.Thread(target=other)
    program(x, out=y)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        gate.set()
        for _ in range(5000):
            if has_run.is_set():
                break
            program(x, out=y)
        assert has_run.is_set()
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_onnx_input_without_a_rank(tmp_path: Path) -> None:
    onnx = pytest.importorskip("onnx")
    text = '<ir_version: 8, opset_import: ["": 18]> g (float[] x) => (float[] y) {y = Neg(x)}'
    path = tmp_path / "model.onnx"
    onnx.save(onnx.parser.parse_model(text), path)
    with pytest.raises(tenlo.ArgumentError, match="does not say how many axes"):
        tenlo.load_onnx(path)
    program = tenlo.load_onnx(path, types={"x": ("float32", ["rows", 7])}).compile()
    assert_array_equal(program(A), -A)


def test_onnx_model(tmp_path: Path) -> None:
    onnx = pytest.importorskip("onnx")
    text = """<ir_version: 8, opset_import: ["": 18]>
        g (float[rows, 7] x, int64[1] shape) => (float[count] y)
        {r = Relu(x) y = Reshape(r, shape)}"""
    path, shape = tmp_path / "model.onnx", np.array([-1])
    onnx.save(onnx.parser.parse_model(text), path)
    program = tenlo.load_onnx(path, values={"shape": shape}).compile()
    assert_array_equal(program(A - 0.5, shape), np.maximum(A - 0.5, 0).ravel())
    assert program.symbols == ("rows",)
    assert tenlo.load_onnx(path, {"rows": 2}, {"shape": shape}).compile().outputs()[0].shape == (
        14,
    )


def test_a_large_output_is_reused_only_once_it_is_dropped() -> None:
    graph = tenlo.Graph()
    i = graph.index("i", 9 << 20)
    graph.output("y", tenlo.compute([i], graph.input("x", "float32", [1])[0] + i.astype("float32")))
    program = graph.compile()
    first, second = (program(np.full(1, value, np.float32)) for value in (1, 2))
    place, kept = first.ctypes.data, second[-2:]
    del first, second
    third = program(np.full(1, 3, np.float32))
    assert third.ctypes.data == place
    assert (third[0], kept[-1]) == (3, (9 << 20) + 1)
