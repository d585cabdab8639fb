"""tenlo in one process with PyTorch, JAX and ONNX Runtime."""

import subprocess
import sys

import pytest

# Each uses its library's compiler or kernels, not only its import.
USES = {
    "tenlo": """
import tenlo
graph = tenlo.Graph()
graph.output("y", graph.input("x", "float32", [3]) * 2)
program = graph.compile()
assert program(ones).sum() == 6
""",
    "torch": """
import torch
assert (torch.ones(3, 3) @ torch.ones(3)).sum() == 9
""",
    "jax": """
import jax
assert jax.jit(lambda x: (x * 2).sum())(ones) == 6
""",
    "onnxruntime": """
import onnx, onnxruntime
text = '<ir_version: 8, opset_import: ["": 18]> g (float[3] x) => (float[3] y) {y = Add(x, x)}'
session = onnxruntime.InferenceSession(onnx.parser.parse_model(text).SerializeToString())
assert session.run(None, {"x": ones})[0].sum() == 6
""",
}
EXCHANGE = """
y = program(torch.ones(3))
assert isinstance(y, torch.Tensor) and y.sum() == 6
z = program(jax.numpy.ones(3))
assert z.sum() == 6 and jax.dlpack.from_dlpack(z).unsafe_buffer_pointer() == z.ctypes.data
assert program(ones * 2, out=y) is y and y.sum() == 12
"""


def run(code: str) -> None:
    start = "import numpy\nones = numpy.ones(3, 'float32')\n"
    subprocess.run([sys.executable, "-c", start + code], check=True)


@pytest.mark.parametrize("order", [list(USES), list(USES)[::-1]], ids=["first", "last"])
def test_import_order(order: list[str]) -> None:
    run("".join(USES[name] for name in order) + USES["tenlo"] + EXCHANGE)


def test_the_package_needs_no_pytorch() -> None:
    run(USES["tenlo"] + "import sys\nassert 'torch' not in sys.modules")
