"""write_suite.py FOLDER: writes the node tests of the `onnx` package as cases for `tenlo check`.

Tests of other domains than ONNX's own are left out, and so are those whose ports are not all
tensors of numbers, since a case cannot hold their data.
"""

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases


def has_numeric_ports(model: onnx.ModelProto) -> bool:
    return all(
        port.type.HasField("tensor_type")
        and port.type.tensor_type.elem_type != onnx.TensorProto.STRING
        for port in [*model.graph.input, *model.graph.output]
    )


def write_tensors(folder: Path, stem: str, ports: Any, values: Any) -> None:
    for k, (port, value) in enumerate(zip(ports, values, strict=True)):
        is_tensor = isinstance(value, onnx.TensorProto)
        tensor = value if is_tensor else onnx.numpy_helper.from_array(np.asarray(value))
        tensor.name = port.name
        onnx.save_tensor(tensor, folder / f"{stem}_{k}.pb")


def write_case(folder: Path, model: onnx.ModelProto, data_sets: Any) -> None:
    folder.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    for number, (inputs, outputs) in enumerate(data_sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        write_tensors(data, "input", model.graph.input, inputs)
        write_tensors(data, "output", model.graph.output, outputs)


def main() -> None:
    warnings.simplefilter("ignore", RuntimeWarning)  # the tests overflow on purpose
    for test in collect_testcases():
        is_standard = all(opset.domain == "" for opset in test.model.opset_import)
        if is_standard and has_numeric_ports(test.model):
            write_case(Path(sys.argv[1], test.name), test.model, test.data_sets)


if __name__ == "__main__":
    main()
