"""The process in which one side is measured. process.py starts it.

    python worker.py SIDE THREADS

Each line of its input is a JSON list of a method of Worker and its arguments, and gets a JSON line in reply.
"""

import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx import parser as onnx_parser
from sides import SIDES, STARTUP, Arrays, Workload

STARTUP_MODEL = '<ir_version: 8, opset_import: ["": 18]> g (float[64] x) => (float[64] y) {y = Tanh(x)}'
CACHE_LINE = 64
BATCH_SECONDS = 2e-4


def buffer_of(x: np.ndarray) -> np.ndarray:
    """A copy of x from malloc, on a cache line boundary."""
    raw = np.frombuffer(bytearray(x.nbytes + CACHE_LINE), np.uint8)
    copy = raw[-raw.ctypes.data % CACHE_LINE:][:x.nbytes].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


def load(folder: Path, kind: str) -> Arrays:
    data = folder / "test_data_set_0"
    count = len(list(data.glob(f"{kind}_*.pb")))
    return [numpy_helper.to_array(onnx.load_tensor(data / f"{kind}_{k}.pb")) for k in range(count)]


def error(actual: np.ndarray, expected: np.ndarray) -> float:
    """Worst relative error; elements near zero are judged against the tensor's RMS."""
    if actual.shape != expected.shape:
        raise ValueError(f"output shape {actual.shape}, expected {expected.shape}")
    if not np.isfinite(actual).all():
        raise ValueError("output is not finite")
    return float(np.max(np.abs(actual - expected) / (np.abs(expected) + np.sqrt(np.mean(expected**2)))))


def median_seconds(call: Callable[[], Any], batch: int, seconds: float, at_least: int) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < at_least or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        times.append((time.perf_counter() - start) / batch)
    return statistics.median(times)


def foreign_cpu_seconds() -> float:
    """CPU time that other processes and the hypervisor have taken on this machine."""
    user, nice, system, _, _, irq, softirq, steal = map(int, Path("/proc/stat").read_text().split()[1:9])
    return (user + nice + system + irq + softirq + steal) / os.sysconf("SC_CLK_TCK") - time.process_time()


class Worker:
    def __init__(self, side: str, threads: int):
        self.side, self.threads = SIDES[side], threads
        with tempfile.NamedTemporaryFile(suffix=".onnx") as model:
            onnx.save(onnx_parser.parse_model(STARTUP_MODEL), model.name)
            x = np.ones(64, np.float32)
            self._compile(STARTUP, Path(model.name), [x], [np.tanh(x)])

    def compile(self, folder: str) -> float:
        """Seconds from the model to its first result."""
        case = Path(folder)
        return self._compile(case.name, case / "model.onnx", load(case, "input"), load(case, "output"))

    def time(self, seconds: float) -> tuple[float, float]:
        """The microseconds of a call after warm-up, and how many CPUs other programs kept busy."""
        start, foreign = time.perf_counter(), foreign_cpu_seconds()
        warm = median_seconds(self.call, 1, seconds / 3, 2)
        # Short calls are timed in batches, to keep the clock's own cost out.
        median = median_seconds(self.call, max(1, int(BATCH_SECONDS / warm)), seconds, 3)
        return median * 1e6, (foreign_cpu_seconds() - foreign) / (time.perf_counter() - start)

    def error(self) -> float:
        return max(error(a, e) for a, e in zip(self.arrays(self.call()), self.expected, strict=True))

    def _compile(self, name: str, model: Path, inputs: Arrays, expected: Arrays) -> float:
        outputs = [buffer_of(np.zeros_like(y)) for y in expected]
        prepare = self.side(Workload(name, model, list(map(buffer_of, inputs)), outputs, self.threads))
        start = time.perf_counter()
        call, arrays = prepare()
        call()
        seconds = time.perf_counter() - start
        self.call, self.arrays, self.expected = call, arrays, expected
        return seconds


def main() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints is no reply
    worker = Worker(sys.argv[1], int(sys.argv[2]))
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(worker, method)(*arguments)), file=replies, flush=True)


if __name__ == "__main__":
    main()
