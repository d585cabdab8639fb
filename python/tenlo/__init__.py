"""tenlo, a tensor-expression compiler. Describe a computation, compile it, run it:

    graph = tenlo.Graph()
    x = graph.input("x", "float32", ["batch", 784])
    graph.output("y", tenlo.relu(x @ weights))
    scores = graph.compile()(pixels)

`tenlo.torch` compiles PyTorch modules. Only it needs PyTorch.
"""

import importlib
from typing import TYPE_CHECKING

from tenlo import _capi, _ops
from tenlo._control import Iteration, branch, computed_extent, loop
from tenlo._debug import ProfileRow, find_difference, find_nan, profile
from tenlo._errors import (
    ArgumentError,
    DeviceError,
    DTypeError,
    Error,
    FileError,
    OutOfMemoryError,
    OutOfRangeError,
    ShapeError,
    UnsupportedError,
)
from tenlo._grad import grad, stop_grad, with_grad
from tenlo._graph import Graph, Tensor
from tenlo._onnx import load_onnx
from tenlo._ops import *  # noqa: F403
from tenlo._program import Options, Port, Program, load_program
from tenlo._session import InferenceSession, NodeArg
from tenlo._session_options import (
    ExecutionMode,
    GraphOptimizationLevel,
    SessionOptions,
    get_available_providers,
)

__version__ = _capi.text("version")
__all__ = [
    "ArgumentError",
    "DTypeError",
    "DeviceError",
    "Error",
    "ExecutionMode",
    "FileError",
    "Graph",
    "GraphOptimizationLevel",
    "InferenceSession",
    "Iteration",
    "NodeArg",
    "Options",
    "OutOfMemoryError",
    "OutOfRangeError",
    "Port",
    "ProfileRow",
    "Program",
    "SessionOptions",
    "ShapeError",
    "Tensor",
    "UnsupportedError",
    "branch",
    "computed_extent",
    "find_difference",
    "find_nan",
    "get_available_providers",
    "grad",
    "load_onnx",
    "load_program",
    "loop",
    "profile",
    "stop_grad",
    "with_grad",
]
__all__ += _ops.__all__

if TYPE_CHECKING:
    from tenlo import torch as torch
else:

    def __getattr__(name: str) -> object:
        if name == "torch":
            return importlib.import_module("tenlo.torch")
        raise AttributeError(f"module 'tenlo' has no attribute {name!r}")
