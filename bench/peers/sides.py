"""How tenlo and each peer compile a workload, and are called from Python.

Every side reads the caller's inputs in place. Those that can write to given outputs do so too.
"""

# mypy: disable-error-code="import-not-found"

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

STARTUP = "startup"
"""The name of a trivial workload, which pays what a process pays only once."""

Arrays = list[np.ndarray]
# The call to time, and a function that turns its result into arrays.
Runner = tuple[Callable[[], Any], Callable[[Any], Arrays]]
# A side does its untimed setup, then returns the step that counts as compilation.
Compile = Callable[[], Runner]


class Workload(NamedTuple):
    name: str
    model: Path
    inputs: Arrays
    outputs: Arrays
    threads: int


def tenlo_side(work: Workload) -> Compile:
    import tenlo

    def prepare() -> Runner:
        program = tenlo.load_onnx(work.model).compile(threads=work.threads)
        return functools.partial(program, *work.inputs, out=work.outputs), lambda _: work.outputs

    return prepare


def torch_side(work: Workload, options: dict[str, bool] | None = None) -> Compile:
    import torch
    import workloads

    torch.set_num_threads(work.threads)
    torch.set_grad_enabled(False)
    model: Any = workloads.Kernel(torch.tanh) if work.name == STARTUP else workloads.build(work.name)[0]
    args = list(map(torch.from_numpy, work.inputs))

    def arrays(result: Any) -> Arrays:
        return [y.numpy() for y in (result if isinstance(result, tuple) else [result])]

    def prepare() -> Runner:
        if options is None:
            return functools.partial(model, *args), arrays
        from torch._inductor import config, cpu_vec_isa

        if not cpu_vec_isa.pick_vec_isa():
            raise RuntimeError("Inductor's vector ISA probe failed; it would emit scalar code")
        torch.compiler.reset()
        for key, value in options.items():
            setattr(config, key, value)
        return functools.partial(torch.compile(model, fullgraph=True, dynamic=False), *args), arrays

    return prepare


def ort_side(work: Workload) -> Compile:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = work.threads
    serialized = work.model.read_bytes()

    def prepare() -> Runner:
        session = ort.InferenceSession(serialized, options, providers=["CPUExecutionProvider"])
        binding = session.io_binding()
        for info, x in zip(session.get_inputs(), work.inputs, strict=True):
            binding.bind_cpu_input(info.name, x)
        for info, y in zip(session.get_outputs(), work.outputs, strict=True):
            binding.bind_output(info.name, "cpu", 0, y.dtype, y.shape, y.ctypes.data)
        return functools.partial(session.run_with_iobinding, binding), lambda _: work.outputs

    return prepare


def openvino_side(work: Workload) -> Compile:
    import openvino

    core = openvino.Core()
    # By default it computes in bf16 where the CPU has that, and leaves sibling threads idle.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY",
                "INFERENCE_NUM_THREADS": work.threads, "ENABLE_HYPER_THREADING": True}

    def prepare() -> Runner:
        model = core.compile_model(work.model, "CPU", settings)
        if (threads := model.get_property("INFERENCE_NUM_THREADS")) != work.threads:
            raise RuntimeError(f"OpenVINO took {threads} threads, not {work.threads}")
        request = model.create_infer_request()
        for port, x in zip([*model.inputs, *model.outputs], work.inputs + work.outputs, strict=True):
            request.set_tensor(port, openvino.Tensor(x, shared_memory=True))
        return functools.partial(request.infer, share_outputs=True), lambda _: work.outputs

    return prepare


def jax_ops() -> dict[str, Callable[..., Any]]:
    """The ONNX operators that the workloads use, with only the attributes they use."""
    import jax
    import jax.numpy as jnp
    from jax import lax

    def conv(x: Any, w: Any, b: Any, *, strides: Any, pads: Any, group: int, **_: Any) -> Any:
        y = lax.conv_general_dilated(x, w, strides, [pads[::2], pads[1::2]], feature_group_count=group)
        return y + b[:, None, None]

    def max_pool(x: Any, *, kernel_shape: Any, strides: Any, pads: Any, **_: Any) -> Any:
        return lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, *kernel_shape), (1, 1, *strides),
                                 [(0, 0), (0, 0), pads[::2], pads[1::2]])

    def gemm(a: Any, b: Any, c: Any = 0.0, *, transB: int = 0, **_: Any) -> Any:
        return a @ (b.T if transB else b) + c

    def layer_norm(x: Any, gain: Any, bias: Any, *, epsilon: float, **_: Any) -> Any:
        x = x - x.mean(-1, keepdims=True)
        return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + epsilon) * gain + bias

    def reduce(fn: Callable[..., Any]) -> Callable[..., Any]:
        return lambda x, axes, keepdims=1, **_: fn(x, tuple(axes.tolist()), keepdims=bool(keepdims))

    return {
        "Add": jnp.add, "Sub": jnp.subtract, "Mul": jnp.multiply, "Div": jnp.divide,
        "Pow": jnp.power, "Sqrt": jnp.sqrt, "Reciprocal": jnp.reciprocal, "Clip": jnp.clip,
        "Relu": jax.nn.relu, "Sigmoid": jax.nn.sigmoid, "Tanh": jnp.tanh, "Erf": lax.erf,
        "MatMul": jnp.matmul, "Gemm": gemm, "Conv": conv, "MaxPool": max_pool,
        "Softmax": jax.nn.softmax, "LayerNormalization": layer_norm,
        "ReduceSum": reduce(jnp.sum), "ReduceMean": reduce(jnp.mean),
        "Transpose": lambda x, perm: jnp.transpose(x, perm),
        "Reshape": lambda x, shape, **_: jnp.reshape(x, shape.tolist()),
        "Concat": lambda *xs, axis: jnp.concatenate(xs, axis),
        "Split": lambda x, axis, num_outputs: jnp.split(x, num_outputs, axis),
        "Gather": jnp.take,
    }


def jax_side(work: Workload) -> Compile:
    import jax  # sizes its thread pool from the CPU affinity

    ops, graph = jax_ops(), onnx.load(work.model).graph
    weights = {w.name: numpy_helper.to_array(w) for w in graph.initializer}
    # JAX has no 64-bit integers by default, so it must convert token ids.
    args = [jax.numpy.array(x) if x.dtype == np.int64 else jax.dlpack.from_dlpack(x, copy=False)
            for x in work.inputs]

    def forward(*xs: Any) -> list[Any]:
        values = weights | {info.name: x for info, x in zip(graph.input, xs, strict=True)}
        for node in graph.node:
            attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
            result = ops[node.op_type](*(values[key] for key in node.input), **attributes)
            values.update(zip(node.output, result if len(node.output) > 1 else [result], strict=True))
        return [values[info.name] for info in graph.output]

    def prepare() -> Runner:
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        fn = jax.jit(forward)
        return lambda: [y.block_until_ready() for y in fn(*args)], lambda ys: list(map(np.asarray, ys))

    return prepare


SIDES: dict[str, Callable[[Workload], Compile]] = {
    "tenlo": tenlo_side,
    "eager": torch_side,
    "inductor": functools.partial(torch_side, options={"freezing": True}),
    "autotune": functools.partial(torch_side, options={"freezing": True, "max_autotune": True}),
    "ort": ort_side,
    "openvino": openvino_side,
    "jax": jax_side,
}
