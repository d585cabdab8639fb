"""Programs in files and in pickles."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tenlo

WEIGHTS = np.arange(12, dtype=np.float32).reshape(4, 3)
X = np.arange(20, dtype=np.float32).reshape(5, 4)


def layer(**options):
    graph = tenlo.Graph()
    graph.output("y", graph.input("x", "float32", ["n", 4]) @ WEIGHTS)
    return graph.compile(**options)


def test_a_file_and_its_bytes_load(tmp_path: Path) -> None:
    program, path = layer(), tmp_path / "layer.tenlo"
    program.save(path)
    for source in path, str(path), path.read_bytes():
        loaded = tenlo.load_program(source, threads=1)
        assert loaded.symbols == ("n",) and loaded.inputs() == program.inputs()
        np.testing.assert_array_equal(loaded({"x": X}), X @ WEIGHTS)


def test_a_pickle_runs_in_another_process() -> None:
    script = "import pickle, sys; f, x = pickle.load(sys.stdin.buffer); print(f(x).sum())"
    printed = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps((layer(), X)))
    assert float(printed) == (X @ WEIGHTS).sum()


def test_a_pickle_names_only_the_public_function() -> None:
    assert pickle.dumps(layer(), 0).startswith(b"ctenlo\nload_program\n")


def test_an_output_stays_in_place() -> None:
    graph = tenlo.Graph()
    step, total = graph.input("step", "float32", [4]), graph.input("total", "float32", [4])
    graph.output("next", total + step, in_place=total)
    program, state = pickle.loads(pickle.dumps(graph.compile())), np.ones(4, np.float32)
    assert program(X[0], state) is state
    np.testing.assert_array_equal(state, X[0] + 1)


def test_a_copy_is_the_program_itself() -> None:
    program = layer(device="reference")
    assert copy.copy(program) is program and copy.deepcopy([program])[0] is program


def test_refusals(tmp_path: Path) -> None:
    with pytest.raises(tenlo.UnsupportedError, match="interpreter"):
        pickle.dumps(layer(device="reference"))
    with pytest.raises(tenlo.FileError, match="absent.tenlo"):
        tenlo.load_program(tmp_path / "absent.tenlo")
    damaged = bytearray(pickle.dumps(layer()))
    damaged[len(damaged) // 2] ^= 1
    with pytest.raises(tenlo.FileError, match="checksum"):
        pickle.loads(damaged)
