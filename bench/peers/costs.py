"""Measures what tenlo costs besides the time of a call (Linux only).

    python costs.py WORKLOADS --tenlo PATH [NAME...] [--only first-result|warm-cache|memory|attention]

  first-result  seconds from model to first result, each in a new process, against JAX
  warm-cache    the same with the program in tenlo's cache, against ONNX Runtime
  memory        peak resident memory of loading a model and running it once, against ONNX Runtime
  attention     tenlo's peak memory for attention written as matmul, softmax, matmul, at two lengths
"""

# mypy: disable-error-code="import-not-found"

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import compare
from process import started

FIRST_RESULT = ["bias_gelu", "layernorm_residual", "bert_layer", "resnet18", "minilm"]
WARM_CACHE = ["minilm", "resnet18", "bert_layer"]
MEMORY = ["minilm", "resnet18"]
HEADS, HEAD_SIZE = 2, 64
MIB = 1 << 20

# A child's peak starts from its parent's. So this process stays small, and whatever needs NumPy
# is one of these steps, which run in processes of their own.


def write_inputs(data: str, folder: str) -> None:
    import numpy as np
    import onnx

    for path in Path(data).glob("input_*.pb"):
        np.save(Path(folder, path.stem), onnx.numpy_helper.to_array(onnx.load_tensor(path)))


def write_attention(length: str, folder: str) -> None:
    import numpy as np
    import onnx

    shape = [1, HEADS, int(length), HEAD_SIZE]
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 18]>
        attention (float{shape} q, float{shape} k, float{shape} v) => (float{shape} y)
        <float root = {{{HEAD_SIZE ** 0.5}}}> {{
            keys = Transpose<perm = [0, 1, 3, 2]>(k)
            scores = MatMul(q, keys)
            scaled = Div(scores, root)
            weights = Softmax(scaled)
            y = MatMul(weights, v)
        }}""")
    onnx.save(model, Path(folder, "model.onnx"))
    for k in range(3):
        np.save(Path(folder, f"input_{k}"), np.random.default_rng(k).standard_normal(shape, np.float32))


def run_ort(model: str = "", inputs: str = "", threads: str = "") -> None:
    """Without a model, this is the bare process."""
    import numpy as np
    import onnxruntime as ort

    if model:
        options = ort.SessionOptions()
        options.intra_op_num_threads = int(threads)
        session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        session.run(None, {info.name: np.load(Path(inputs, f"input_{k}.npy"))
                           for k, info in enumerate(session.get_inputs())})


def step(function: Callable[..., None], *arguments: object) -> list[object]:
    """The command that calls a script's function with these arguments, as strings."""
    script = Path(function.__code__.co_filename)
    code = f"import sys; sys.path[0] = sys.argv[1]; import {script.stem} as m; m.{function.__name__}(*sys.argv[2:])"
    return [sys.executable, "-c", code, script.parent, *arguments]


def peak_mib(command: list[object]) -> float:
    words = list(map(str, command))
    child = subprocess.Popen(words, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"exit status {child.returncode} from: {' '.join(words)}")
    return usage.ru_maxrss * 1024 / MIB


def tenlo_peak(model: Path, inputs: str, args: argparse.Namespace) -> float:
    return peak_mib([args.tenlo, "run", model, "--inputs", inputs, "--out", Path(inputs, "out"),
                     "--threads", args.threads, "--no-cache"])


def tenlo_seconds(name: str, cached: bool, args: argparse.Namespace) -> float:
    with tempfile.NamedTemporaryFile(suffix=".json") as report:
        command = [args.tenlo, "bench", args.workloads / name, "--threads", str(args.threads), "--json", report.name]
        subprocess.run(command + ([] if cached else ["--no-cache"]), stdout=subprocess.DEVNULL, check=True)
        return float(json.loads(Path(report.name).read_text())[0]["compile_s"])


def peer_seconds(peer: str, name: str, args: argparse.Namespace) -> float:
    with started(peer, args.threads) as side:
        seconds = side.compile(args.workloads / name)
        side.check()
    return seconds


def race_to_first_result(names: list[str], peer: str, cached: bool, args: argparse.Namespace) -> None:
    ratios = []
    for name in names:
        rounds = [(tenlo_seconds(name, cached, args), peer_seconds(peer, name, args)) for _ in range(args.rounds)]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        ratios.append(statistics.median(a / b for a, b in rounds))
        print(f"  {name:20} tenlo {ours:7.3f}  {peer} {theirs:7.3f}  {ratios[-1]:5.2f} of {peer}'s", flush=True)
    print(f"  geometric mean {statistics.geometric_mean(ratios):.2f} of {peer}'s")


def first_result(args: argparse.Namespace) -> None:
    print("Seconds from model to first result")
    race_to_first_result(args.names or FIRST_RESULT, "jax", False, args)


def warm_cache(args: argparse.Namespace) -> None:
    print("Seconds from model to first result, with a warm cache")
    names = args.names or WARM_CACHE
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache  # the other parts use no cache
        for name in names:
            tenlo_seconds(name, True, args)
        race_to_first_result(names, "ort", True, args)


def memory(args: argparse.Namespace) -> None:
    bare = {"tenlo": peak_mib([args.tenlo, "--version"]), "ort": peak_mib(step(run_ort))}
    print(f"Peak MiB above the bare process, which is {bare['tenlo']:.0f} for tenlo and {bare['ort']:.0f} for ort")
    for name in args.names or MEMORY:
        model = args.workloads / name / "model.onnx"
        with tempfile.TemporaryDirectory() as inputs:
            peak_mib(step(write_inputs, model.with_name("test_data_set_0"), inputs))
            ours = tenlo_peak(model, inputs, args) - bare["tenlo"]
            theirs = peak_mib(step(run_ort, model, inputs, args.threads)) - bare["ort"]
        print(f"  {name:20} tenlo {ours:7.1f}  ort {theirs:7.1f}  {ours / theirs:5.2f} of ort's", flush=True)


def attention(args: argparse.Namespace) -> None:
    bare = peak_mib([args.tenlo, "--version"])
    print(f"Attention with {HEADS} heads of {HEAD_SIZE}: peak MiB above the bare process")
    for length in args.lengths:
        with tempfile.TemporaryDirectory() as folder:
            peak_mib(step(write_attention, length, folder))
            peak = tenlo_peak(Path(folder, "model.onnx"), folder, args) - bare
        row_mib = HEADS * length * 4 / MIB
        print(f"  {length:6} tokens {peak:8.1f}  (inputs and output hold {4 * HEAD_SIZE * row_mib:.1f},"
              f" and the scores would take {length * row_mib:.1f})", flush=True)


def main() -> None:
    parts = {"first-result": first_result, "warm-cache": warm_cache, "memory": memory, "attention": attention}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: a few for each part")
    parser.add_argument("--tenlo", type=Path, required=True)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--lengths", type=int, nargs=2, default=[1000, 10000], metavar="TOKENS")
    args = parser.parse_intermixed_args()
    compare.check_arguments(parser, args)
    if not args.tenlo.is_file():
        parser.error(f"there is no program {args.tenlo}")
    args.tenlo = args.tenlo.absolute()
    for name, part in parts.items():
        if args.only in (None, name):
            part(args)


if __name__ == "__main__":
    main()
