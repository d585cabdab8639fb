"""ask_onnxruntime.py WRITE_CASES TEXT: rewrites the outputs in a text as ONNX Runtime computes them.

A model of an opset that the runtime lacks goes to the reference evaluator of ONNX.
It needs the packages onnx and onnxruntime. The tests read the text, and do not run this.
"""

import importlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

# Loaded by name, so that checking this file's types does not need the packages.
onnx: Any = importlib.import_module("onnx")
runtime: Any = importlib.import_module("onnxruntime")
reference: Any = importlib.import_module("onnx.reference")

NEWEST_OPSET_OF_THE_RUNTIME = 24


def run(case: Path) -> dict[str, Any]:
    model = onnx.load(case / "model.onnx")
    model.ir_version = 11
    model.opset_import.add(domain="com.microsoft", version=1)
    for port in model.graph.output:
        port.type.tensor_type.ClearField("shape")
    inputs = map(onnx.load_tensor, case.glob("test_data_set_0/input_*.pb"))
    feed = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in inputs}
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    if model.opset_import[0].version > NEWEST_OPSET_OF_THE_RUNTIME:
        session = reference.ReferenceEvaluator(model)
    else:
        session = runtime.InferenceSession(model.SerializeToString(), options)
    results = session.run(None, feed)
    return {port.name: result for port, result in zip(model.graph.output, results, strict=True)}


def spelled(array: Any) -> str:
    elements = array.view(np.uint16) if array.dtype == np.float16 else array
    form = "{:.6g}" if elements.dtype.kind == "f" else "{}"
    shape = ",".join(map(str, array.shape))
    return " ".join([f"[{shape}]", *map(form.format, elements.flat)])


def rewritten(text: str, cases: Path) -> Iterator[str]:
    results: dict[str, Any] = {}
    for line in text.splitlines():
        match line.split():
            case ["case", name, *_]:
                results = run(cases / name)
            case ["output", name, dtype, *_]:
                line = f"output {name} {dtype.partition('[')[0]}{spelled(results[name])}"
        yield line + "\n"


def main() -> None:
    write_cases, path = sys.argv[1], Path(sys.argv[2])
    # The random inputs of a case depend on how many values come before, which one pass settles.
    for _ in range(2):
        text = path.read_text()
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([write_cases, folder], input=text, text=True, check=True)
            path.write_text("".join(rewritten(text, Path(folder))))


if __name__ == "__main__":
    main()
