"""What a new user tries first. scripts/check-wheel runs it, beside matmul.tl and model.onnx."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import tenlo

x = np.arange(-6, 6, dtype=np.float32).reshape(4, 3)
w = np.array([[1, -1], [2, -2], [3, -3]], np.float32)
np.save("x.npy", x)
np.save("w.npy", w)


def command(line: str) -> None:
    subprocess.run([f"{sys.prefix}/bin/tenlo", *line.split()], check=True)


command("run matmul.tl --input a=x.npy --input b=w.npy --out formula")
np.testing.assert_array_equal(np.load("formula/output_0.npy"), x @ w)

command("run model.onnx --input x=x.npy --out model")
np.testing.assert_array_equal(np.load("model/output_0.npy"), np.maximum(x @ w, 0))

command("bench matmul.tl --dim m=8 --dim k=8 --dim n=8 --seconds 0.05 --json bench.json")
assert json.loads(Path("bench.json").read_text())

(y,) = tenlo.InferenceSession("model.onnx").run(None, {"x": x})
np.testing.assert_array_equal(y, np.maximum(x @ w, 0))

# The system may have these libraries, but neither this process nor the command may use them.
program = Path(tenlo.__file__).parent / "bin/tenlo"
traced = subprocess.check_output([program], env={"LD_TRACE_LOADED_OBJECTS": "1"}, text=True)
for listing in (Path("/proc/self/maps").read_text(), traced):
    files = {Path(path).resolve() for path in re.findall(r"/\S+", listing)}
    ours = {file for file in files if file.is_relative_to(Path(sys.prefix).resolve())}
    assert any(file.name.startswith("libtenlo") for file in ours), files
    for file in files - ours:
        assert not re.match("lib(LLVM|protobuf|mpi|.*blas)", file.name), file
print("A formula, a model and a session gave the right results.")
