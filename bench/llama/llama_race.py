"""Races examples/llama against llama.cpp. scripts/compare-llama prepares both, and starts this."""

import argparse
import os
import re
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

FORMATS = ["f16", "q8_0", "q4_0", "q4_k_m"]
MIB = 1 << 20
CACHE_BYTES = 512 * 30 * 2 * 192 * 4  # the example's, for 512 tokens of SmolLM2-135M


@dataclass
class Run:
    output: str
    peak_bytes: int

    def figure(self, name: str) -> float:
        return statistics.median(map(float, re.findall(rf"{name}: ([\d.]+)", self.output)))


def run(*command: object) -> Run:
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"error: this failed: {' '.join(words)}")
    return Run(output, usage.ru_maxrss * 1024)


def print_row(name: str, ours: float, theirs: float, remark: str, digits: int = 1) -> None:
    print(f"  {name:24}{ours:10.{digits}f}{theirs:10.{digits}f}   {remark}", flush=True)


def race(sides: list[list[object]], model: Path, text: Path, rounds: int) -> bool:
    """Returns whether the two sides' results agree."""
    print(f"\n{model.name:26}{'tenlo':>10}{'llama.cpp':>10}", flush=True)
    turns: list[list[Run]] = [[], []]
    for turn in range(rounds):
        for side in turn % 2, 1 - turn % 2:
            turns[side].append(run(*sides[side], model, "time"))
    for part in "decoding", "prompt":
        ours, theirs = ([each.figure(part) for each in runs] for runs in turns)
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        remark = f"{statistics.median(ratios):.2f}x (from {min(ratios):.2f} to {max(ratios):.2f})"
        print_row(f"{part}, tokens/s", statistics.median(ours), statistics.median(theirs), remark)

    peaks = [max(each.peak_bytes for each in runs) for runs in turns]
    bare = [run(*side, model.with_name("tiny.gguf"), "time").peak_bytes for side in sides]
    above = [peak - least for peak, least in zip(peaks, bare, strict=True)]
    share = above[0] / (model.stat().st_size + CACHE_BYTES)
    print_row("peak, MiB", peaks[0] / MIB, peaks[1] / MIB, "")
    print_row("above a tiny model's", above[0] / MIB, above[1] / MIB,
              f"tenlo's is {share:.2f}x its file and cache")  # fmt: skip

    a, b = (run(*side, model, "perplexity", text).figure("perplexity") for side in sides)
    print_row("perplexity", a, b, f"{a / b - 1:+.2%}", digits=3)
    return abs(a / b - 1) <= 0.01


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "example", "folder", "text":
        parser.add_argument(name, type=Path)
    parser.add_argument("formats", nargs="*", default=["q8_0", "q4_0"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_intermixed_args()
    if not set(given.formats) <= set(FORMATS):
        parser.error(f"the formats are {', '.join(FORMATS)}")
    if min(given.threads, given.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")

    sides = [[program, "-t", given.threads] for program in (given.example, given.folder / "rival")]
    models = [given.folder / f"{name}.gguf" for name in given.formats]
    ours, theirs = (run(*side, models[0], "tokens", given.text).output for side in sides)
    if ours != theirs:
        sys.exit("error: the two sides cut the text into different tokens")
    agreements = [race(sides, model, given.text, given.rounds) for model in models]
    if not all(agreements):
        sys.exit("error: a perplexity differs from llama.cpp's by more than 1%")


if __name__ == "__main__":
    main()
