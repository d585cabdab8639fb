"""Recurrent layers, a detector and a generation loop beside ONNX Runtime, and control flow in the DSL."""

import io
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenlo

onnx = pytest.importorskip("onnx")
ort = pytest.importorskip("onnxruntime")


def expect_as_runtime(model, *feeds):
    program = tenlo.load_onnx(model).compile()
    session = ort.InferenceSession(model, providers=["CPUExecutionProvider"])
    for feed in feeds:
        found = program(feed)
        for ours, theirs in zip(found if isinstance(found, tuple) else [found], session.run(None, feed), strict=True):
            assert ours.shape == theirs.shape
            assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def one_node(kind, inputs, outputs, feed, constants=(), **attributes):
    h, constants = onnx.helper, dict(constants)
    ports = [h.make_tensor_value_info(k, h.np_dtype_to_tensor_dtype(v.dtype), [None] * v.ndim) for k, v in feed.items()]
    weights = [onnx.numpy_helper.from_array(v, k) for k, v in constants.items()]
    node = h.make_node(kind, inputs, outputs, **attributes)
    graph = h.make_graph([node], "g", ports, [h.make_empty_tensor_value_info(k) for k in outputs], weights)
    return h.make_model(graph, opset_imports=[h.make_opsetid("", 18)], ir_version=8).SerializeToString()


@pytest.mark.parametrize("seed", range(18))
def test_recurrent_layers(seed):
    rng = np.random.default_rng(seed)
    kind, gates, activations = [("RNN", 1, ["LeakyRelu"]), ("GRU", 3, ["HardSigmoid", "Softsign"]),
                                ("LSTM", 4, ["Sigmoid", "Elu", "Tanh"])][seed % 3]  # fmt: skip
    direction = ["forward", "reverse", "bidirectional"][seed // 3 % 3]
    sides, (steps, batch, features, hidden) = 1 + (direction == "bidirectional"), rng.integers(2, 9, 4)

    def noise(*shape):
        return rng.uniform(-1, 1, shape).astype(np.float32)

    weights = {"w": noise(sides, gates * hidden, features), "r": noise(sides, gates * hidden, hidden),
               "b": noise(sides, 2 * gates * hidden)}  # fmt: skip
    feed = {"x": noise(steps, batch, features), "h": noise(sides, batch, hidden)}
    inputs, outputs, options = ["x", "w", "r", "b", "", "h"], ["y", "last"], {}
    if kind == "LSTM":
        feed["c"], weights["p"] = noise(sides, batch, hidden), noise(sides, 3 * hidden)
        inputs, outputs = [*inputs, "c", "p"], [*outputs, "memory"]
    if seed >= 9:
        inputs[4], feed["lengths"] = "lengths", rng.integers(1, steps + 1, batch).astype(np.int32)
        options = {"clip": 0.7, "activations": activations * sides, "activation_alpha": [0.3] * sides}
        options |= {"RNN": {}, "GRU": {"linear_before_reset": 1, "activation_beta": [0.4] * sides},
                    "LSTM": {"input_forget": seed % 2}}[kind]  # fmt: skip
    model = one_node(kind, inputs, outputs, feed, weights, hidden_size=int(hidden), direction=direction, **options)
    expect_as_runtime(model, feed)


@pytest.mark.parametrize("in_order", [0, 1])
def test_unique(in_order):
    feeds = [{"x": np.random.default_rng(n).integers(0, 3, (2, n, 1)).astype(np.float32)} for n in (1, 9, 300)]
    expect_as_runtime(one_node("Unique", ["x"], [*"yigc"], feeds[0], axis=1, sorted=in_order), *feeds)


def test_a_detector_with_its_suppression():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 18]>
        g (float[b, n, 4] boxes, float[b, 3, n] logits) => (float[k, 4] kept, float[k] best, int64[k, 3] picks)
        <int64 most = {20}, float iou = {0.3}, float least = {0.6}, int64[2] image_box = {0, 2}> {
            scores = Sigmoid(logits)
            picks = NonMaxSuppression(boxes, scores, most, iou, least)
            places = Gather<axis = 1>(picks, image_box)
            kept = GatherND(boxes, places)
            best = GatherND(scores, picks)
        }""")
    rng = np.random.default_rng(0)
    feeds = [{"boxes": rng.random((b, n, 4), np.float32), "logits": rng.standard_normal((b, 3, n), np.float32) + shift}
             for b, n, shift in ((1, 5, 0), (2, 700, 0), (1, 40, -9))]  # fmt: skip
    expect_as_runtime(model.SerializeToString(), *feeds)


def test_a_decoder_with_its_generation_loop():
    torch = pytest.importorskip("torch")

    class Decoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.qkv, self.head = torch.nn.Embedding(12, 16), torch.nn.Linear(16, 48), torch.nn.Linear(16, 12)

        def forward(self, tokens):
            cache = self.qkv(self.table(tokens[:, :-1]))
            while tokens.size(1) < 24 and bool(tokens[0, -1] != 0):
                new = self.qkv(self.table(tokens[:, -1:]))
                cache = torch.cat([cache, new], 1)
                weights = torch.softmax(new[:, :, :16] @ cache[:, :, 16:32].transpose(1, 2), -1)
                tokens = torch.cat([tokens, self.head(weights @ cache[:, :, 32:] + new[:, :, :16]).argmax(-1)], 1)
            return tokens, cache

    torch.manual_seed(0)
    file = io.BytesIO()
    torch.onnx.export(torch.jit.script(Decoder()), (torch.tensor([[3, 4]]),), file, dynamo=False,
                      input_names=["tokens"], dynamic_axes={"tokens": {1: "length"}})  # fmt: skip
    expect_as_runtime(file.getvalue(), *({"tokens": np.array([t])} for t in ([3, 4], [7, 1, 5, 9], [2, 0], [11])))


def test_a_computed_extent_gives_a_new_array():
    graph = tenlo.Graph()
    x = graph.input("x", "int32", ["n"])
    i = graph.index("i", tenlo.computed_extent(x[0]))
    graph.output("y", tenlo.compute([i], x[i]))
    program = graph.compile()
    assert program.outputs({"n": 4})[0].shape == (None,)
    assert_array_equal(program(np.int32([3, 8, 9, 7])), [3, 8, 9])
    assert program(np.int32([0])).shape == (0,)
    with pytest.raises(tenlo.ShapeError, match="negative size -1"):
        program(np.int32([-1]))
    with pytest.raises(tenlo.ArgumentError, match="`out` cannot be given"):
        program(np.int32([1]), out=np.int32([0]))


def test_an_exception_in_a_body_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        tenlo.loop(tenlo.Graph(), lambda i: tenlo.Iteration([1 / 0]), count=2)


def test_ctrl_c_stops_an_endless_loop():
    graph = tenlo.Graph()
    x = graph.input("x", "int32", [])
    graph.output("y", *tenlo.loop(graph, lambda i, x: tenlo.Iteration([x], goes_on=x == x), [x]))
    program, before = graph.compile(), signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            program(np.array(1, np.int32))
    finally:
        signal.signal(signal.SIGALRM, before)


def test_an_if_that_chooses_a_rank_asks_for_fixed_sizes():
    torch = pytest.importorskip("torch")

    class Squeeze(torch.nn.Module):
        def forward(self, x):
            return x.squeeze(1)

    file = io.BytesIO()
    torch.onnx.export(Squeeze(), (torch.ones(2, 1),), file, dynamo=False, input_names=["x"], dynamic_axes={"x": {1: "n"}})
    with pytest.raises(tenlo.UnsupportedError, match="fix that dimension first"):
        tenlo.load_onnx(file.getvalue())
    assert tenlo.load_onnx(file.getvalue(), sizes={"n": 1}).compile()(np.ones((2, 1), np.float32)).shape == (2,)
