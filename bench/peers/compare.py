"""Prints tenlo's speed-up over the fastest peer on each workload, as a Markdown table.

    python compare.py WORKLOADS [NAME...] [--peers ort,jax] [--rounds 7] [--threads 2]

All sides are called from Python, and take turns in each round. The speed-up over a peer is the median of the
rounds' ratios, and the table has the lowest. Exits with 1 if a side fails or is wrong.
"""

import argparse
import contextlib
import json
import os
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

import chart
from process import Side, started

PEERS = {"eager": "PyTorch eager", "inductor": "Inductor", "autotune": "Inductor, autotuned",
         "ort": "ONNX Runtime", "openvino": "OpenVINO", "jax": "JAX"}
WHOLE_MODELS = ("minilm", "resnet18")
QUIET_LOAD = 0.2


class Race(NamedTuple):
    microseconds: dict[str, list[float]]
    """Of each side, in each round."""
    compile_s: dict[str, float]
    foreign_load: float

    def fastest_peer(self) -> tuple[float, str]:
        """tenlo's speed-up over it, and its name."""
        ours = self.microseconds["tenlo"]
        return min((statistics.median(b / a for a, b in zip(ours, theirs, strict=True)), peer)
                   for peer, theirs in self.microseconds.items() if peer != "tenlo")


def race(sides: dict[str, Side], folder: Path, rounds: int, seconds: float) -> Race:
    compile_s = {name: side.compile(folder) for name, side in sides.items()}
    turns = [{name: side.time(seconds) for name, side in sides.items()} for _ in range(rounds)]
    for side in sides.values():
        side.check()
    load = statistics.mean(load for turn in turns for _, load in turn.values())
    return Race({name: [turn[name][0] for turn in turns] for name in sides}, compile_s, load)


def figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}"


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_race(name: str, result: Race) -> None:
    speedup, peer = result.fastest_peer()
    times = (figure(statistics.median(times)) for times in result.microseconds.values())
    print_row(f"`{name}`", *times, PEERS[peer], f"{speedup:.2f}", f"{result.compile_s['tenlo'] * 1e3:,.0f}")


def print_summary(races: dict[str, Race]) -> None:
    speedups = {name: result.fastest_peer()[0] for name, result in races.items()}
    lowest = min(speedups, key=speedups.__getitem__)
    rows = {f"Whole model: `{name}`": speedups[name] for name in WHOLE_MODELS if name in speedups}
    rows[f"Median of {len(speedups)} workloads"] = statistics.median(speedups.values())
    rows["Geometric mean"] = statistics.geometric_mean(speedups.values())
    rows[f"Lowest: `{lowest}`"] = speedups[lowest]
    print("\n| Under default settings | Speed-up over the fastest peer |\n|---|--:|")
    for label, speedup in rows.items():
        print_row(label, f"{speedup:.2f}")
    if busy := [name for name, result in races.items() if result.foreign_load > QUIET_LOAD]:
        print(f"warning: other programs kept the machine busy during {', '.join(busy)}", file=sys.stderr)


def check_arguments(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    """Also confines this process, and so those that it starts, to as many CPUs as there are threads."""
    cpus = sorted(os.sched_getaffinity(0))
    if unknown := [name for name in args.names if not (args.workloads / name / "model.onnx").exists()]:
        parser.error(f"not in {args.workloads}: {', '.join(unknown)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not 1 <= args.threads <= len(cpus):
        parser.error(f"--threads must be between 1 and {len(cpus)}")
    os.sched_setaffinity(0, cpus[:args.threads])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all in WORKLOADS")
    parser.add_argument("--peers", default=",".join(PEERS), help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.3, help="how long a side is timed in a round")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--json", type=Path, help="write every round's times to this file")
    parser.add_argument("--chart", type=Path, help="draw the speed-ups in this SVG file")
    args = parser.parse_intermixed_args()
    args.names = args.names or sorted(path.parent.name for path in args.workloads.glob("*/model.onnx"))
    peers = list(dict.fromkeys(args.peers.split(",")))
    if not args.names:
        parser.error(f"no workloads in {args.workloads}; run workloads.py first")
    if unknown := [peer for peer in peers if peer not in PEERS]:
        parser.error(f"unknown peer {', '.join(unknown)}; choose from {', '.join(PEERS)}")
    check_arguments(parser, args)

    print_row("Workload", "tenlo, us", *(f"{PEERS[peer]}, us" for peer in peers),
              "Fastest peer", "Speed-up", "To first result, ms")
    print(f"|---|--:|{'--:|' * len(peers)}---|--:|--:|")
    races: dict[str, Race] = {}
    with contextlib.ExitStack() as stack:
        sides = {side: stack.enter_context(started(side, args.threads)) for side in ("tenlo", *peers)}
        for name in args.names:
            races[name] = race(sides, args.workloads / name, args.rounds, args.seconds)
            print_race(name, races[name])
    print_summary(races)
    if args.json:
        args.json.write_text(json.dumps({name: each._asdict() for name, each in races.items()}, indent=1) + "\n")
    if args.chart:
        speedups = {name: each.fastest_peer()[0] for name, each in races.items()}
        chart.draw(args.chart, speedups, [PEERS[peer] for peer in peers], args.threads)


if __name__ == "__main__":
    main()
