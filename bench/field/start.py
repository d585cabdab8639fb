"""Times the way from a file to a first result: a saved program against ONNX Runtime's session.

    python start.py CASE [--rounds N] [--json FILE]

Each start has a new process, two threads, and files that are in the page cache. The clock covers loading and
one run. The library's import is timed apart. `ort` opens the model, and `ort_saved` opens the optimised model that
ONNX Runtime saved beforehand, with its optimiser off. Exits with 1 if a result is wrong.
"""

# mypy: disable-error-code="import-not-found"

import argparse
import importlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from timing import positive

LIBRARIES = {"tenlo": "tenlo", "ort": "onnxruntime", "ort_saved": "onnxruntime"}
TOLERANCE = 1e-4


def first_result(side: str, library: Any, path: str, threads: int, feed: dict[str, Any]) -> tuple[Any, list[Any]]:
    """It returns the runner too, so that freeing that is not timed."""
    if side == "tenlo":
        program = library.load_program(path, threads=threads)
        result = program(feed)
        return program, list(result) if isinstance(result, tuple) else [result]
    options = library.SessionOptions()
    options.intra_op_num_threads = threads
    if side == "ort_saved":
        options.graph_optimization_level = library.GraphOptimizationLevel.ORT_DISABLE_ALL
    runner = library.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return runner, runner.run(None, feed)


def child(side: str, path: str, threads: str, folder: str) -> None:
    feed = dict(np.load(Path(folder, "inputs.npz")))
    before = time.perf_counter()
    library = importlib.import_module(LIBRARIES[side])
    start = time.perf_counter()
    _runner, outputs = first_result(side, library, path, int(threads), feed)
    end = time.perf_counter()
    np.savez(Path(folder, "outputs.npz"), *outputs)
    print(json.dumps({"import_ms": 1e3 * (start - before), "start_ms": 1e3 * (end - start)}))


def race(case: Path, rounds: int, folder: Path) -> dict[str, dict[str, float]]:
    # Here, so that a child starts with neither library.
    import onnxruntime
    from case import THREADS, read
    from race import distance

    import tenlo

    data = case / "test_data_set_0"
    files = {"tenlo": folder / "model.tenlo", "ort": case / "model.onnx", "ort_saved": folder / "model.onnx"}
    tenlo.load_onnx(files["ort"]).compile(threads=THREADS).save(files["tenlo"])
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(files["ort_saved"]), 3
    onnxruntime.InferenceSession(files["ort"], options)
    feed: dict[str, Any] = read(data, "input")
    np.savez(folder / "inputs.npz", **feed)
    expected = read(data, "output").values()

    def start(side: str) -> Any:
        command = [sys.executable, __file__, "--child", side, str(files[side]), str(THREADS), str(folder)]
        times = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        outputs = np.load(folder / "outputs.npz").values()
        if max(distance(*pair) for pair in zip(outputs, expected, strict=True)) > TOLERANCE:
            sys.exit(f"the result of {side} is wrong")
        return times

    turns = [{side: start(side) for side in files} for _ in range(rounds + 1)][1:]  # The first warms the caches.
    return {side: {key: statistics.median(turn[side][key] for turn in turns) for key in turns[0][side]}
            for side in files}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", type=Path)
    parser.add_argument("--rounds", type=positive, default=9, help="default: %(default)s")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the medians to this file")
    args = parser.parse_args()
    if not (args.case / "test_data_set_0").is_dir():
        parser.error(f"{args.case} has no test_data_set_0")
    with tempfile.TemporaryDirectory() as folder:
        rows = race(args.case, args.rounds, Path(folder))
    for side, row in rows.items():
        print(f"{side:10} {row['start_ms']:8.1f} ms to load and run once, after an import of {row['import_ms']:.1f} ms")
    rival = min(rows["ort"]["start_ms"], rows["ort_saved"]["start_ms"])
    print(f"tenlo starts {rival / rows['tenlo']['start_ms']:.2f}x as fast as the faster of the two")
    if args.json:
        args.json.write_text(json.dumps(rows, indent=1) + "\n")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        child(*sys.argv[2:])
    else:
        main()
