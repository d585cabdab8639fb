"""Builds small ONNX graphs with random inputs."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from case import Feed
from onnx import helper, numpy_helper

Size = int | tuple[str, int]
"""A number, or a symbol with its value in the data set."""
Fill = Callable[[np.random.Generator, list[int]], np.ndarray]


def normal(rng: np.random.Generator, shape: list[int]) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def value(size: Size) -> int:
    return size[1] if isinstance(size, tuple) else size


class Builder:
    """b.Relu(x) adds a node, and so on for every operator. No array is filled before `save`."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: dict[str, Sequence[Size]] = {}
        self._arrays: dict[str, tuple[Fill, list[int]]] = {}

    def _array(self, prefix: str, fill: Fill, shape: Sequence[Size]) -> str:
        name = f"{prefix}{sum(other.startswith(prefix) for other in self._arrays)}"
        self._arrays[name] = fill, list(map(value, shape))
        return name

    def input(self, *shape: Size, fill: Fill = normal) -> str:
        name = self._array("x", fill, shape)
        self.inputs[name] = shape
        return name

    def constant(self, array: Any) -> str:
        return self._array("c", lambda *_: np.asarray(array), ())

    def ints(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def weight(self, *shape: int, scale: float = 0.05, fill: Fill = normal) -> str:
        return self._array("c", lambda rng, sizes: fill(rng, sizes) * scale, shape)

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        def add(*inputs: str, outputs: int = 1, **attributes: Any) -> Any:
            names = [f"t{len(self.nodes)}_{k}" for k in range(outputs)]
            self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
            return names[0] if outputs == 1 else names
        return add

    def save(self, path: Path, outputs: str | Sequence[str]) -> list[Feed]:
        """Writes the model, and returns its one data set."""
        rng = np.random.default_rng(0)
        arrays = {name: np.asarray(fill(rng, shape)) for name, (fill, shape) in self._arrays.items()}
        feed = {name: arrays.pop(name) for name in self.inputs}
        inputs = [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(feed[name].dtype),
                                                [size[0] if isinstance(size, tuple) else size for size in shape])
                  for name, shape in self.inputs.items()]
        results = map(helper.make_empty_tensor_value_info, [outputs] if isinstance(outputs, str) else outputs)
        graph = helper.make_graph(self.nodes, path.parent.name, inputs, list(results),
                                  [numpy_helper.from_array(array, name) for name, array in arrays.items()])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
        onnx.save(onnx.shape_inference.infer_shapes(model), path)
        return [feed]
