"""Races a training step under torch.compile's tenlo backend against eager mode and Inductor.

A step is the forward pass, the backward pass and an update by SGD.
"""

import argparse
import copy
import multiprocessing
import re
import statistics
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import workloads

import tenlo.torch

NAMES = ("mlp", "resnet18", "bert_layer")
BACKENDS = ("tenlo", None, "inductor")
# Rounding flips a few ReLUs, so eager mode's own gradients of ResNet-18 are 4e-3 from those in f64.
TOLERANCE = 2e-2


def build(name: str, batch: int) -> tuple[Any, list[Any]]:
    model, inputs = workloads.build(name)
    return model.train().requires_grad_(), [torch.randn(batch * len(x), *x.shape[1:]) for x in inputs]


def forward_pass(backend: str | None, model: Any, inputs: list[Any]) -> Callable[[], Any]:
    # Dynamo keeps one list of compiled versions for a function, so each has its own.
    scope = {"model": model}
    exec("def loss(*inputs): return model(*inputs).square().mean()", scope)
    loss = torch.compile(scope["loss"], backend=backend, dynamic=False) if backend else scope["loss"]
    return lambda: loss(*inputs)


def trainer(backend: str | None, model: Any, inputs: list[Any]) -> Callable[[], None]:
    loss, optimizer = forward_pass(backend, model, inputs), torch.optim.SGD(model.parameters(), lr=1e-6)

    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def race(name: str, options: argparse.Namespace) -> list[list[float]]:
    """The milliseconds in each round: of each backend's step, and then of tenlo's forward pass alone."""
    torch.compiler.reset()  # or Dynamo would reach its limit of versions, and run the rest eagerly
    model, inputs = build(name, options.batch)
    twins = [copy.deepcopy(model) for _ in BACKENDS]
    calls = [trainer(backend, twin, inputs) for backend, twin in zip(BACKENDS, twins, strict=True)]
    calls.append(torch.no_grad()(forward_pass("tenlo", model, inputs)))
    for call in calls:
        call()
    ours, theirs = (torch.cat([p.grad.flatten() for p in twin.parameters()]) for twin in twins[:2])
    if not (ours - theirs).norm() <= TOLERANCE * theirs.norm():
        raise RuntimeError(f"the gradients of {name} differ from eager mode's")
    if left := tenlo.torch.fallbacks():
        raise RuntimeError(f"ops were left to PyTorch: {left}")
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(options.rounds):
        for call, found in zip(calls, times, strict=True):
            time.sleep(0.3)  # until the other's threads have stopped spinning
            call()
            found.append(statistics.median(timeit.repeat(call, number=1, repeat=5)) * 1e3)
    return times


def resident_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def peak_mib(name: str, backend: str | None, options: argparse.Namespace) -> tuple[float, float]:
    """Of a process during warm steps: above what it had with the model built and its compiler started, and in all."""
    torch.set_num_threads(options.threads)
    trainer(backend, workloads.mlp(4), [torch.randn(2, 4)])()
    step = trainer(backend, *build(name, options.batch))
    before = resident_mib("VmRSS")
    step()
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    for _ in range(5):
        step()
    return resident_mib("VmHWM") - before, resident_mib("VmHWM")


def print_times(options: argparse.Namespace) -> None:
    print("| Step, ms | tenlo | PyTorch eager | Inductor | Speed-up | tenlo's step over its forward pass |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in options.names:
        *steps, forward = race(name, options)
        speedup = statistics.median(min(peers) / ours for ours, *peers in zip(*steps, strict=True))
        cost = statistics.median(step / alone for step, alone in zip(steps[0], forward, strict=True))
        cells = " | ".join(f"{statistics.median(each):.1f}" for each in steps)
        print(f"| `{name}` | {cells} | {speedup:.2f} | {cost:.2f} |", flush=True)


def print_memory(options: argparse.Namespace) -> None:
    print("| Peak MiB of a step, and of the process | tenlo | PyTorch eager | Inductor |\n|---|--:|--:|--:|")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as processes:
        for name in options.names:
            peaks = (processes.apply(peak_mib, (name, backend, options)) for backend in BACKENDS)
            print(f"| `{name}` | {' | '.join(f'{step:.0f}, {whole:.0f}' for step, whole in peaks)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--batch", type=int, default=1, help="multiplies the first axis of the input")
    parser.add_argument("--memory", action="store_true", help="measure memory instead of time")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    (print_memory if options.memory else print_times)(options)


if __name__ == "__main__":
    main()
