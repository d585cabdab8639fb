"""Races a training step under torch.compile's tenlo backend against eager mode and Inductor.

A step is the forward pass, the backward pass and an update by SGD.
"""

import argparse
import copy
import statistics
import time
import timeit
from collections.abc import Callable
from typing import Any

import torch
import workloads

import tenlo.torch

NAMES = ("mlp", "resnet18", "bert_layer")
BACKENDS = ("tenlo", None, "inductor")
# Rounding flips a few ReLUs, so eager mode's own gradients of ResNet-18 are 4e-3 from those in f64.
TOLERANCE = 2e-2


def trainer(backend: str | None, model: Any, inputs: list[Any]) -> Callable[[], None]:
    # Dynamo keeps one list of compiled versions for a function, so each has its own.
    scope = {"model": model}
    exec("def loss(*inputs): return model(*inputs).square().mean()", scope)
    loss = torch.compile(scope["loss"], backend=backend, dynamic=False) if backend else scope["loss"]
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)

    def step() -> None:
        optimizer.zero_grad()
        loss(*inputs).backward()
        optimizer.step()

    return step


def race(name: str, rounds: int) -> list[list[float]]:
    """The milliseconds of each backend in each round."""
    model, inputs = workloads.build(name)
    model.train().requires_grad_()
    twins = [copy.deepcopy(model) for _ in BACKENDS]
    steps = [trainer(backend, twin, inputs) for backend, twin in zip(BACKENDS, twins, strict=True)]
    for step in steps:
        step()
    ours, theirs = (torch.cat([p.grad.flatten() for p in twin.parameters()]) for twin in twins[:2])
    if not (ours - theirs).norm() <= TOLERANCE * theirs.norm():
        raise RuntimeError(f"the gradients of {name} differ from eager mode's")
    if left := tenlo.torch.fallbacks():
        raise RuntimeError(f"ops were left to PyTorch: {left}")
    times: list[list[float]] = [[] for _ in steps]
    for _ in range(rounds):
        for step, found in zip(steps, times, strict=True):
            time.sleep(0.3)  # until the other's threads have stopped spinning
            step()
            found.append(timeit.timeit(step, number=3) / 3 * 1e3)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    print("| Step, ms | tenlo | PyTorch eager | Inductor | Speed-up |\n|---|--:|--:|--:|--:|")
    for name in options.names:
        times = race(name, options.rounds)
        ratio = statistics.median(min(peers) / ours for ours, *peers in zip(*times, strict=True))
        cells = " | ".join(f"{statistics.median(each):.1f}" for each in times)
        print(f"| `{name}` | {cells} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
