"""The comparison with peers, in bench/peers. Nothing here depends on how long a call takes."""

from pathlib import Path
from typing import Any

import compare
import numpy as np
import onnx
import pytest
from process import started

MODEL = '<ir_version: 8, opset_import: ["": 18]> g (float[4] x) => (float[4] y) {y = Neg(x)}'


def write_case(folder: Path, factor: float) -> Path:
    data, x = folder / "test_data_set_0", np.arange(4, dtype=np.float32)
    data.mkdir(parents=True)
    onnx.save(onnx.parser.parse_model(MODEL), folder / "model.onnx")
    onnx.save_tensor(onnx.numpy_helper.from_array(x), data / "input_0.pb")
    onnx.save_tensor(onnx.numpy_helper.from_array(x * factor), data / "output_0.pb")
    return folder


def test_a_race_times_every_side_and_checks_its_result(tmp_path: Path) -> None:
    with started("tenlo", 1) as ours, started("ort", 1) as theirs:
        sides = {"tenlo": ours, "ort": theirs}
        result = compare.race(sides, write_case(tmp_path / "right", -1), rounds=2, seconds=0)
        assert {name: len(times) for name, times in result.microseconds.items()} == {
            "tenlo": 2,
            "ort": 2,
        }
        with pytest.raises(SystemExit, match="tenlo is wrong on halved"):
            compare.race(sides, write_case(tmp_path / "halved", -0.5), rounds=1, seconds=0)
        with pytest.raises(SystemExit, match="tenlo failed on absent"):
            compare.race(sides, tmp_path / "absent", rounds=1, seconds=0)


def test_the_summary_is_against_the_fastest_peer(capsys: Any) -> None:
    def race(ort: float, jax: float) -> compare.Race:
        return compare.Race({"tenlo": [2, 2, 9], "ort": [ort] * 3, "jax": [jax] * 3}, {}, 0)

    compare.print_summary({"resnet18": race(1, 50), "mlp": race(50, 2), "gemv": race(32, 50)})
    assert capsys.readouterr().out.splitlines()[3:] == [
        "| Whole model: `resnet18` | 0.50 |",
        "| Median of 3 workloads | 1.00 |",
        "| Geometric mean | 2.00 |",
        "| Lowest: `resnet18` | 0.50 |",
    ]
