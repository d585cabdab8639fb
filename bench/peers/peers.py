"""Times other compilers and runtimes on the workloads that workloads.py wrote (Linux only).

    python peers.py OUTDIR --threads N [--peers eager,inductor,ort] [NAME...] --json FILE

Each peer runs in its own process, confined to N CPUs, with empty compiler caches.
  median_us     one call from Python, after warm-up, on the same inputs each time
  compile_s     from model to first result, the first call included
  startup_s     the same for a trivial first model: what a process pays once
  foreign_load  CPUs kept busy by anything else while the calls were timed
Exits with 1 if any peer is missing, fails or gives a wrong result.
"""

# mypy: disable-error-code="import-not-found"

import argparse
import functools
import importlib.metadata
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx import parser as onnx_parser

TOLERANCE = 1e-4
QUIET_LOAD = 0.1
ATTEMPTS = 3

Arrays = list[np.ndarray]
Row = dict[str, Any]
# The call to time, and a function that turns its result into arrays.
Runner = tuple[Callable[[], Any], Callable[[Any], Arrays]]
# A peer does its untimed setup, then returns the step that counts as compilation.
Compile = Callable[[], Runner]

STARTUP = "startup"
STARTUP_MODEL = '<ir_version: 8, opset_import: ["": 18]> g (float[64] x) => (float[64] y) {y = Tanh(x)}'


def torch_peer(name: str, _: onnx.ModelProto, inputs: Arrays, threads: int,
               options: dict[str, bool] | None = None) -> Compile:
    import torch
    import workloads

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    model: Any = workloads.Kernel(torch.tanh) if name == STARTUP else workloads.build(name)[0]
    args = [torch.tensor(x) for x in inputs]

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


def ort_peer(_: str, model: onnx.ModelProto, inputs: Arrays, threads: int) -> Compile:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    serialized = model.SerializeToString()
    args = [aligned(x) for x in inputs]
    outputs = [aligned(np.zeros([d.dim_value for d in y.type.tensor_type.shape.dim], np.float32))
               for y in model.graph.output]

    def prepare() -> Runner:
        session = ort.InferenceSession(serialized, options, providers=["CPUExecutionProvider"])
        binding = session.io_binding()
        for info, x in zip(session.get_inputs(), args, strict=True):
            binding.bind_cpu_input(info.name, x)
        for info, y in zip(session.get_outputs(), outputs, strict=True):
            binding.bind_output(info.name, "cpu", 0, y.dtype, y.shape, y.ctypes.data)
        return functools.partial(session.run_with_iobinding, binding), lambda _: outputs

    return prepare


def aligned(x: np.ndarray) -> np.ndarray:
    """A copy of x on a cache line boundary, as PyTorch and JAX allocate theirs."""
    raw = np.frombuffer(bytearray(x.nbytes + 64), np.uint8)
    copy = raw[-raw.ctypes.data % 64:][:x.nbytes].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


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


def jax_peer(_: str, model: onnx.ModelProto, inputs: Arrays, threads: int) -> Compile:
    import jax  # sizes its thread pool from the CPU affinity

    ops, graph = jax_ops(), model.graph
    weights = {w.name: numpy_helper.to_array(w) for w in graph.initializer}
    args = [jax.numpy.array(x) for x in inputs]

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


PEERS: dict[str, tuple[str, Callable[[str, onnx.ModelProto, Arrays, int], Compile]]] = {
    "eager": ("torch", torch_peer),
    "inductor": ("torch", functools.partial(torch_peer, options={"freezing": True})),
    "autotune": ("torch", functools.partial(torch_peer, options={"freezing": True, "max_autotune": True})),
    "ort": ("onnxruntime", ort_peer),
    "jax": ("jax", jax_peer),
}


def load(folder: Path, kind: str, count: int) -> Arrays:
    data = folder / "test_data_set_0"
    return [numpy_helper.to_array(onnx.load_tensor(data / f"{kind}_{k}.pb")) for k in range(count)]


def error(actual: np.ndarray, expected: np.ndarray) -> float:
    """Worst relative error; elements near zero are judged against the tensor's RMS."""
    if actual.shape != expected.shape:
        raise ValueError(f"output shape {actual.shape}, expected {expected.shape}")
    if not np.isfinite(actual).all():
        raise ValueError("output is not finite")
    return float(np.max(np.abs(actual - expected) / (np.abs(expected) + np.sqrt(np.mean(expected**2)))))


def sample(call: Callable[[], Any], batch: int, seconds: float, at_least: int) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < at_least or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        times.append((time.perf_counter() - start) / batch * 1e6)
    return times


def foreign_cpu_seconds() -> float:
    """CPU time that other processes and the hypervisor have taken on this machine."""
    user, nice, system, _, _, irq, softirq, steal = map(int, Path("/proc/stat").read_text().split()[1:9])
    return (user + nice + system + irq + softirq + steal) / os.sysconf("SC_CLK_TCK") - time.process_time()


def quiet_sample(call: Callable[[], Any], batch: int, seconds: float) -> tuple[float, list[float]]:
    """The foreign load and the times of the quietest of a few attempts."""
    attempts = []
    for _ in range(ATTEMPTS):
        start, foreign = time.perf_counter(), foreign_cpu_seconds()
        times = sample(call, batch, seconds, 10)
        attempts.append((max(0.0, foreign_cpu_seconds() - foreign) / (time.perf_counter() - start), times))
        if attempts[-1][0] <= QUIET_LOAD:
            break
    return min(attempts)


def first_call(prepare: Compile) -> tuple[Runner, float]:
    start = time.perf_counter()
    call, arrays = prepare()
    call()
    return (call, arrays), time.perf_counter() - start


def measure(peer: str, name: str, args: argparse.Namespace) -> Row:
    folder = args.outdir / name
    model = onnx.load(folder / "model.onnx")
    inputs = load(folder, "input", len(model.graph.input))
    (call, arrays), compile_s = first_call(PEERS[peer][1](name, model, inputs, args.threads))
    warm_us = np.median(sample(call, 1, args.seconds / 3, 3))
    # Short calls are timed in batches, to keep the clock's own cost out.
    foreign_load, times = quiet_sample(call, max(1, int(200 / warm_us)), args.seconds)
    expected = load(folder, "output", len(model.graph.output))
    worst = max(error(a, e) for a, e in zip(arrays(call()), expected, strict=True))
    p10, median, p90 = np.percentile(times, [10, 50, 90])
    return {"status": "ok" if worst <= TOLERANCE else "wrong", "median_us": median, "p10_us": p10,
            "p90_us": p90, "compile_s": compile_s, "error": worst, "foreign_load": foreign_load}


def worker(args: argparse.Namespace) -> None:
    """Measures one peer, appending a JSON line per workload to the file args.worker."""
    package, peer = PEERS[args.peers]
    trivial = onnx_parser.parse_model(STARTUP_MODEL)
    startup_s = first_call(peer(STARTUP, trivial, [np.ones(64, np.float32)], args.threads))[1]
    for name in args.names:
        try:
            row = measure(args.peers, name, args)
        except Exception as exc:
            traceback.print_exc()
            row = {"status": "failed", "detail": repr(exc)}
        row |= {"workload": name, "startup_s": startup_s, "version": importlib.metadata.version(package)}
        with args.worker.open("a") as file:
            print(json.dumps(row), file=file)


def run_peer(peer: str, args: argparse.Namespace) -> list[Row]:
    package = PEERS[peer][0]
    if importlib.util.find_spec(package) is None:
        return [{"workload": name, "status": "missing", "detail": f"{package} is not installed"}
                for name in args.names]
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "rows.jsonl")
        log.touch()
        env = os.environ | {
            "OMP_NUM_THREADS": str(args.threads), "MKL_NUM_THREADS": str(args.threads),
            "OPENBLAS_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu", "JAX_ENABLE_COMPILATION_CACHE": "0",
            "TORCHINDUCTOR_CACHE_DIR": scratch, "TMPDIR": scratch}  # precompiled headers go in TMPDIR
        # Unless it is preloaded, conda's separate SLEEF is not found by Inductor's vector kernels.
        if package == "torch" and (sleef := Path(sys.prefix, "lib", "libsleef.so")).exists():
            env["LD_PRELOAD"] = f"{sleef} {env.get('LD_PRELOAD', '')}"
        if not args.stock_malloc:
            # Otherwise glibc returns large results to the kernel, and calls measure page faults.
            env |= {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34), "MALLOC_ARENA_MAX": "1"}
        code = subprocess.call(
            [sys.executable, __file__, args.outdir, *args.names, "--peers", peer, "--worker", log,
             "--threads", str(args.threads), "--seconds", str(args.seconds)], env=env)
        rows = [json.loads(line) for line in log.read_text().splitlines()]
    return rows + [{"workload": name, "status": "failed", "detail": f"worker exited with {code}"}
                   for name in args.names[len(rows):]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("outdir", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all in OUTDIR")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--peers", default="eager,inductor,ort",
                        help=f"from {','.join(PEERS)}; autotune is Inductor with max-autotune")
    parser.add_argument("--seconds", type=float, default=1.0, help="time spent measuring each workload")
    parser.add_argument("--stock-malloc", action="store_true", help="leave glibc's allocator untuned")
    parser.add_argument("--json", type=Path)
    parser.add_argument("--worker", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_intermixed_args()
    if args.worker:
        worker(args)
        return 0

    present = sorted(path.parent.name for path in args.outdir.glob("*/model.onnx"))
    args.names = args.names or present
    peers = args.peers.split(",")
    cpus = sorted(os.sched_getaffinity(0))
    if not present:
        parser.error(f"no workloads in {args.outdir}; run workloads.py first")
    if unknown := [name for name in args.names if name not in present]:
        parser.error(f"not in {args.outdir}: {', '.join(unknown)}")
    if unknown := [peer for peer in peers if peer not in PEERS]:
        parser.error(f"unknown peer {', '.join(unknown)}")
    if not 1 <= args.threads <= len(cpus):
        parser.error(f"--threads must be between 1 and {len(cpus)}")
    os.sched_setaffinity(0, cpus[:args.threads])

    rows: list[Row] = []
    for peer in peers:
        for row in run_peer(peer, args):
            rows.append({"peer": peer, "threads": args.threads, "stock_malloc": args.stock_malloc} | row)
            detail = row.get("detail") or (
                "{median_us:12.2f} us  compile {compile_s:7.3f} s  error {error:.1e}".format(**row))
            if row.get("foreign_load", 0) > QUIET_LOAD:
                detail += "  (machine was busy)"
            print(f"{row['workload']:20}{peer:10}{row['status']:8}{detail}", flush=True)
        if args.json:
            args.json.write_text(json.dumps(rows, indent=1) + "\n")
    return int(any(row["status"] != "ok" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
