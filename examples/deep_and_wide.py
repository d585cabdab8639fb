"""Lowers DeepAndWide from its FX graph, and races it against PyTorch's own ways to run it."""

# Lint runs without PyTorch, whose types are then Any.
# mypy: allow-subclassing-any

import argparse
import re
import statistics
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import tenlo.torch

CALLS = 1000


class DeepAndWide(torch.nn.Module):
    def __init__(self, features: int):
        super().__init__()
        self.mu = torch.nn.Parameter(torch.randn(1, features))
        self.sigma = torch.nn.Parameter(torch.randn(1, features))
        self.fc = torch.nn.Linear(features + 1, 1)

    def forward(self, ad: torch.Tensor, user: torch.Tensor, wide: torch.Tensor) -> torch.Tensor:
        wide = torch.clamp((wide + self.mu) * self.sigma, 0.0, 10.0)
        dot = torch.bmm(ad, user.transpose(1, 2)).flatten(1)
        return self.fc(torch.cat([dot, wide], 1))


def cpu_name() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else "an unknown CPU"


def microseconds(function: Callable[..., Any], inputs: list[torch.Tensor]) -> float:
    names = dict(zip(("ad", "user", "wide"), inputs, strict=True), function=function)
    return timeit.timeit("function(ad, user, wide)", globals=names, number=CALLS) / CALLS * 1e6


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--no-inductor", action="store_true", help="it needs a C++ compiler")
    args = parser.parse_args(arguments)

    model = DeepAndWide(features=50).eval().requires_grad_(False)
    inputs = [torch.randn(args.batch, *shape) for shape in ((1, 32), (1, 32), (50,))]
    traced = torch.fx.symbolic_trace(model)
    print(f"== The FX graph{traced.code}")
    print(f"== Its kernels\n\n{tenlo.torch.lower(traced, inputs).emit('kernels')}")

    runners = {
        "tenlo": tenlo.torch.compile(traced, inputs),
        "eager": model,
        "TorchScript": torch.jit.freeze(torch.jit.trace(model, inputs)),
    }
    if not args.no_inductor:
        runners["Inductor"] = torch.compile(model)

    times: dict[str, list[float]] = {name: [] for name in runners}
    with torch.no_grad():
        for function in runners.values():
            torch.testing.assert_close(function(*inputs), model(*inputs))
            microseconds(function, inputs)  # TorchScript optimises during its first calls
        for _ in range(args.rounds):
            for name, function in runners.items():
                times[name].append(microseconds(function, inputs))

    print(f"== Batch {args.batch} on {cpu_name()}, {torch.get_num_threads()} threads\n")
    for name, rounds in times.items():
        median = statistics.median(rounds)
        ratio = median / statistics.median(times["tenlo"])
        print(f"{name:12}{median:8.2f} us per call{ratio:8.1f}x tenlo's time")


if __name__ == "__main__":
    main()
