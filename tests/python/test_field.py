"""The races in bench/field. Nothing here depends on how long a call takes."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

FIELD = Path(__file__).resolve().parents[2] / "bench" / "field"
BRIEFLY = "--rounds=1", "--seconds=0"


def run(script: str, *arguments: object, status: int = 0) -> str:
    command = [sys.executable, str(FIELD / script), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def test_drawn_graphs_are_right_and_repeatable(tmp_path: Path) -> None:
    report = tmp_path / "rows.json"
    output = run("draw.py", "--seeds", "0-5", "--write", tmp_path, "--json", report, *BRIEFLY)
    assert "6 graphs: median" in output
    rows = json.loads(report.read_text())
    assert [(row["status"], "?" in row["graph"]) for row in rows] == [("ok", False), ("ok", True)] * 3

    run("draw.py", "--seeds", 3, "--write", tmp_path / "again", *BRIEFLY)
    for file in "seed_3/model.onnx", "seed_3/test_data_set_0/input_0.pb":
        assert (tmp_path / file).read_bytes() == (tmp_path / "again" / file).read_bytes()


def test_a_race_ends_with_a_summary(tmp_path: Path) -> None:
    run("cliffs.py", tmp_path, "symbolic_tile")
    row, _, mean, worst = run("race.py", tmp_path, "--memory", *BRIEFLY).splitlines()
    assert row.split()[:3] == ["symbolic_tile", "0", "ok"] and row.count("MiB") == 2
    assert mean.startswith("geometric mean of 1 rows") and worst.startswith("worst: symbolic_tile 0")


@pytest.mark.parametrize("change", [1, np.nan])
def test_one_wrong_element_fails_a_race(tmp_path: Path, change: float) -> None:
    run("cliffs.py", tmp_path, "symbolic_tile")
    path = tmp_path / "symbolic_tile/test_data_set_0/output_0.pb"
    expected = onnx.numpy_helper.to_array(onnx.load_tensor(path)).copy()
    expected[-1, -1] += change
    onnx.save_tensor(onnx.numpy_helper.from_array(expected), path)
    assert run("race.py", tmp_path, *BRIEFLY, status=1).split()[:3] == ["symbolic_tile", "0", "wrong"]


def test_stencils_are_right() -> None:
    for module in "halide", "cv2":
        pytest.importorskip(module)
    names = "gauss5", "resize_up", "nbody"
    rows = run("stencils.py", *names, "--size", 64, 96, "--bodies=50", *BRIEFLY).splitlines()
    assert [row.split()[:2] for row in rows[1:4]] == [[name, "ok"] for name in names]


def test_appending_is_right() -> None:
    assert "copy / in place" in run("append.py", "--width=8", *BRIEFLY)


def test_starts_are_timed_and_checked(tmp_path: Path) -> None:
    run("cliffs.py", tmp_path, "symbolic_tile")
    *rows, summary = run("start.py", tmp_path / "symbolic_tile", "--rounds=1").splitlines()
    assert [row.split()[0] for row in rows] == ["tenlo", "ort", "ort_saved"]
    assert summary.startswith("tenlo starts")
