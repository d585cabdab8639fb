"""Starts the process of a side, and talks to it (Linux only)."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

TOLERANCE = 1e-4


def environment(threads: int, scratch: str) -> dict[str, str]:
    """The same for every side. Compilers keep their caches in `scratch`."""
    env = os.environ | {
        "OMP_NUM_THREADS": str(threads), "MKL_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1",
        "JAX_PLATFORMS": "cpu", "JAX_ENABLE_COMPILATION_CACHE": "0",
        "TORCHINDUCTOR_CACHE_DIR": scratch, "TMPDIR": scratch, "XDG_CACHE_HOME": scratch,
        # Otherwise glibc returns large results to the kernel, and calls measure page faults.
        "MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34), "MALLOC_ARENA_MAX": "1",
        # tenlo asks for huge pages for its own memory, so malloc does for everyone's.
        "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
    # Unless it is preloaded, conda's separate SLEEF is not found by Inductor's vector kernels.
    if (sleef := Path(sys.base_prefix, "lib", "libsleef.so")).exists():
        env["LD_PRELOAD"] = f"{sleef} {env.get('LD_PRELOAD', '')}"
    return env


class Side:
    """A running worker.py. It is stopped between requests, so its idle threads cannot spin."""

    def __init__(self, name: str, process: subprocess.Popen[str]):
        self._name, self._process, self._workload = name, process, ""

    def compile(self, folder: Path) -> float:
        self._workload = folder.name
        return float(self._ask("compile", str(folder)))

    def time(self, seconds: float) -> tuple[float, float]:
        microseconds, foreign_load = self._ask("time", seconds)
        return microseconds, foreign_load

    def check(self) -> None:
        if (error := self._ask("error")) > TOLERANCE:
            sys.exit(f"{self._name} is wrong on {self._workload}: its error is {error:.1e}")

    def _ask(self, *request: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        self._process.send_signal(signal.SIGCONT)
        print(json.dumps(request), file=self._process.stdin, flush=True)
        reply = self._process.stdout.readline()
        if not reply:
            sys.exit(f"{self._name} failed on {self._workload}, with exit status {self._process.wait()}")
        self._process.send_signal(signal.SIGSTOP)
        return json.loads(reply)


@contextlib.contextmanager
def started(side: str, threads: int) -> Iterator[Side]:
    command = [sys.executable, str(Path(__file__).with_name("worker.py")), side, str(threads)]
    with (tempfile.TemporaryDirectory() as scratch,
          subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                           env=environment(threads, scratch)) as process):
        try:
            yield Side(side, process)
        finally:
            process.send_signal(signal.SIGCONT)  # so that it sees the end of its input
