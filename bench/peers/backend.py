"""Races torch.compile's tenlo backend against Inductor without freezing (Linux only).

    python backend.py speed [NAME...] [--inductor-cache DIR]
    python backend.py cold [NAME...]

speed  times calls in one process, in alternating rounds, after checking both against eager mode.
cold   times the first result in fresh processes with empty caches: from the process's start, and
       from the call of torch.compile, which leaves out importing torch and making the module.
       Dynamo's "eager" backend, which compiles nothing, shows what no backend can beat.
"""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

from process import TOLERANCE, environment

BACKENDS = ("tenlo", "inductor")
FLOOR = "eager"
ROUND_SECONDS = 0.1


def compiled(backend: str, model: Any, inputs: list[Any]) -> Callable[[], Any]:
    import torch

    torch.set_grad_enabled(False)
    fast = torch.compile(model, backend=backend, fullgraph=True, dynamic=False)
    return functools.partial(fast, *inputs)


def check(backend: str, result: Any, expected: Any) -> None:
    import torch

    pairs = zip(result, expected, strict=True) if isinstance(result, tuple) else [(result, expected)]
    for x, y in pairs:
        scale = y.square().mean().sqrt().item()
        torch.testing.assert_close(x, y, rtol=TOLERANCE, atol=TOLERANCE * scale)
    if backend == "tenlo":
        import tenlo.torch

        if left := tenlo.torch.fallbacks():
            raise RuntimeError(f"ops were left to PyTorch: {left}")
    elif backend == "inductor":
        from torch._inductor import cpu_vec_isa

        if not cpu_vec_isa.pick_vec_isa():
            raise RuntimeError("Inductor's vector ISA probe failed; it would emit scalar code")


def time_calls(name: str, rounds: int) -> list[float]:
    """The median microseconds of each backend."""
    import torch
    import workloads

    torch.compiler.reset()
    calls = []
    for backend in BACKENDS:
        model, inputs = workloads.build(name)
        # Dynamo keeps one list of compiled versions for a function, so each has its own.
        scope = {"model": model}
        exec("def forward(*inputs): return model(*inputs)", scope)
        calls.append(compiled(backend, scope["forward"], inputs))
        check(backend, calls[-1](), model(*inputs))
    counts = [max(3, int(ROUND_SECONDS * 3 / timeit.timeit(call, number=3))) for call in calls]
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, count, found in zip(calls, counts, times, strict=True):
            time.sleep(0.3)  # until the other's threads have stopped spinning
            timeit.timeit(call, number=count // 3)
            found.append(timeit.timeit(call, number=count) / count * 1e6)
    return [statistics.median(found) for found in times]


def first_result(backend: str, name: str) -> None:
    import workloads

    model, inputs = workloads.build(name)
    start = time.monotonic()
    result = compiled(backend, model, inputs)()
    end = time.monotonic()
    check(backend, result, model(*inputs))
    print(json.dumps([start, end]))


def report(label: str, unit: str, times: list[float], ratios: list[float]) -> None:
    ratios.append(times[1] / times[0])
    shown = "".join(f"{b:>10}{t:12.2f} {unit}" for b, t in zip(BACKENDS, times, strict=True))
    print(f"{label:36}{shown}{ratios[-1]:8.2f}x", flush=True)


def cold(names: list[str], args: argparse.Namespace) -> None:
    def seconds(backend: str, name: str) -> tuple[float, float]:
        with tempfile.TemporaryDirectory() as cache:
            born = time.monotonic()
            output = subprocess.check_output(
                [sys.executable, __file__, "cold", name, "--worker", backend],
                env=environment(args.threads, cache))
        start, end = json.loads(output.splitlines()[-1])
        return end - born, end - start

    ratios: dict[str, list[float]] = {"process start": [], "torch.compile": []}
    bounds: dict[str, list[float]] = {origin: [] for origin in ratios}
    for name in names:
        rounds = [[seconds(backend, name) for backend in (*BACKENDS, FLOOR)] for _ in range(args.rounds or 1)]
        for k, origin in enumerate(ratios):
            ours, theirs, floor = (statistics.median(t[k] for t in times) for times in zip(*rounds, strict=True))
            report(f"{name}, {origin}", "s", [ours, theirs], ratios[origin])
            bounds[origin].append(theirs / floor)
    for origin, found in ratios.items():
        print(f"geometric mean from {origin}: {statistics.geometric_mean(found):.2f}x, "
              f"and {statistics.geometric_mean(bounds[origin]):.2f}x for a backend that compiles nothing")


def speed(names: list[str], args: argparse.Namespace) -> None:
    if not args.worker:
        with tempfile.TemporaryDirectory() as scratch:
            cache = (args.inductor_cache or Path(scratch)).resolve()
            cache.mkdir(parents=True, exist_ok=True)
            sys.exit(subprocess.call([sys.executable, *sys.argv, "--worker", "both"],
                                     env=environment(args.threads, str(cache))))
    ratios: list[float] = []
    for name in names:
        report(name, "us", time_calls(name, args.rounds or 5), ratios)
    print(f"geometric mean: {statistics.geometric_mean(ratios):.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["speed", "cold"])
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all of workloads.py")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, help="default: 5 for speed, and 1 for cold")
    parser.add_argument("--inductor-cache", type=Path, help="keeps Inductor's code between runs of speed")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    args = parser.parse_intermixed_args()
    if args.worker in (*BACKENDS, FLOOR):
        first_result(args.worker, args.names[0])
        return

    import workloads

    if unknown := [name for name in args.names if name not in workloads.WORKLOADS]:
        parser.error(f"unknown workload {', '.join(unknown)}; choose from {', '.join(workloads.WORKLOADS)}")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:args.threads])
    (speed if args.what == "speed" else cold)(args.names or list(workloads.WORKLOADS), args)


if __name__ == "__main__":
    main()
