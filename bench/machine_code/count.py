"""Compiles products, convolutions and attention for a GPU, and counts what is in their machine code."""

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Problem:
    name: str
    formula: str


@dataclass(frozen=True)
class Kernel:
    instruction: str
    registers: int
    spilled_bytes: int
    main_loop: int


def products() -> Iterator[Problem]:
    shapes = [(side, side, side) for side in (256, 1024, 4096, 8192)] + [
        (3000, 2999, 3001), (1000, 1000, 1000), (16, 4096, 11008), (128, 4096, 4096),
        (512, 4096, 4096), (8192, 1024, 4096), (64, 16384, 64), (50000, 64, 256),
        ("m", 768, 3072), ("m", 4096, 4096), ("m", 1024, 50264),
    ]  # fmt: skip
    for (m, k, n), layout in itertools.product(shapes, ("NN", "NT", "TN", "TT")):
        dtype = "bf16" if layout[0] == "N" else "f16"
        a, at = (f"{m}, {k}", "i, k") if layout[0] == "N" else (f"{k}, {m}", "k, i")
        b, bt = (f"{k}, {n}", "k, j") if layout[1] == "N" else (f"{n}, {k}", "j, k")
        yield Problem(
            f"gemm {dtype} {m}x{k}x{n}:{layout}",
            f"input a: {dtype}[{a}]; input b: {dtype}[{b}]; output c[i, j] = sum(k) a[{at}] * b[{bt}]",
        )
    for m, k, n in shapes[::3] + shapes[-1:]:
        yield Problem(
            f"gemm u8 by i8 {m}x{k}x{n}:NT",
            f"input a: u8[{m}, {k}]; input b: i8[{n}, {k}]\n"
            "output c[i, j] = sum(k) i32(a[i, k]) * i32(b[j, k])",
        )


def convolutions() -> Iterator[Problem]:
    layers = [(224, 3, 64, 7, 2), (56, 64, 64, 3, 1), (56, 64, 256, 1, 1), (56, 128, 128, 3, 2),
              (28, 128, 128, 3, 1), (14, 256, 256, 3, 1), (7, 512, 512, 3, 1), (64, 320, 320, 3, 1),
              (35, 48, 64, 5, 1), (17, 100, 60, 3, 1)]  # fmt: skip
    for (side, channels, filters, window, stride), batch in itertools.product(layers, (1, 32, "b")):
        out, pad = (side - 1) // stride + 1, window // 2
        yield Problem(
            f"conv {batch}x{channels}x{side}x{side}, {filters} of {window}x{window}, stride {stride}",
            f"input image: bf16[{batch}, {channels}, {side}, {side}]\n"
            f"input w: bf16[{filters}, {channels}, {window}, {window}]\n"
            f"output o[n, f, y < {out}, x < {out}] = sum(c, r, s) "
            f"image[n, c, {stride} * y + r - {pad}, {stride} * x + s - {pad}] * w[f, c, r, s]",
        )


def attentions() -> Iterator[Problem]:
    lengths = [(1024, 1024, False), (8192, 8192, False), (8192, 8192, True), (1000, 1000, True),
               (77, 4096, False), ("t", "t", False), ("t", "t", True), ("t", "s", False),
               (1, 8192, False), (1, "s", False)]  # fmt: skip
    for (queries, keys, causal), head in itertools.product(lengths, (64, 128, 256)):
        score = "(sum(d) f32(q[h, i, d]) * f32(k[h, j, d])) * 0.1"
        yield Problem(
            f"{'causal' if causal else 'attention'} {queries}x{keys}x{head}",
            f"input q: bf16[16, {queries}, {head}]\n"
            f"input k: bf16[16, {keys}, {head}]; input v: bf16[16, {keys}, {head}]\n"
            f"score[h, i, j] = {f'if j <= i then {score} else -inf' if causal else score}\n"
            "peak[h, i] = max(j) score[h, i, j]\n"
            "e[h, i, j] = exp(score[h, i, j] - peak[h, i])\n"
            "total[h, i] = sum(j) e[h, i, j]\n"
            "output y[h, i, d] = sum(j) bf16(e[h, i, j] / total[h, i]) * v[h, j, d]",
        )


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command[0]} failed: {done.stderr}")
    return done.stdout + done.stderr


def main_loop_length(sass: str, first_product: int) -> int:
    """The instructions of the innermost loop around the first matrix instruction."""
    for branch in re.compile(r"BRA.*`\((\S+)\)").finditer(sass, first_product):
        start = sass.find(branch[1] + ":")
        if start < first_product:
            return sass.count(";", start, branch.end()) + 1
    return 0


def read_kernels(log: str, sass: str) -> Iterator[Kernel]:
    usage = r"properties for (\w+)\s+\d+ bytes stack frame, (\d+) bytes spill stores.*?Used (\d+) reg"
    for name, spilled, registers in sorted(re.findall(usage, log, re.DOTALL)):
        code = sass.split(f"\n.text.{name}:")[1].split("\n.text.")[0]
        product = re.search(r"\b[HI]G?MMA\.\w+", code)
        loop = main_loop_length(code, product.start()) if product else 0
        yield Kernel(product[0] if product else "", int(registers), int(spilled), loop)


def inspect(tenlo: str, arch: str, problem: Problem) -> tuple[list[Kernel], int]:
    """The problem's kernels, and the number of C75xx lines that they drew."""
    with tempfile.TemporaryDirectory() as folder:
        formula, ptx, cubin = (Path(folder, f"problem.{kind}") for kind in ("tl", "ptx", "cubin"))
        formula.write_text(problem.formula)
        ptx.write_text(run(tenlo, "emit", formula, "--stage", "ptx", "--arch", arch))
        log = run("ptxas", "-v", f"-arch={arch}", ptx, "-o", cubin)
        kernels = list(read_kernels(log, run("nvdisasm", "-c", cubin)))
    if not kernels:
        sys.exit(f"ptxas named no kernel of {problem.name}: {log}")
    return kernels, log.count("(C75")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tenlo", help="the tenlo program")
    parser.add_argument("names", nargs="*", help="only the problems whose names hold one of these")
    parser.add_argument("--arch", default="sm_90a")
    args = parser.parse_intermixed_args()
    problems = [
        problem
        for problem in (*products(), *convolutions(), *attentions())
        if any(name in problem.name for name in args.names or [""])
    ]
    if not problems:
        parser.error("no problem has such a name")

    print("| Problem | Instruction | Main loop | Registers | Spilled bytes | C75xx |")
    print("|---|---|--:|--:|--:|--:|")
    count = spills = complaints = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(lambda problem: inspect(args.tenlo, args.arch, problem), problems)
        for problem, (kernels, lines) in zip(problems, results, strict=True):
            for at, k in enumerate(kernels):
                name, drawn = ("", "") if at else (problem.name, lines)
                cells = name, k.instruction, k.main_loop or "", k.registers, k.spilled_bytes, drawn
                print("|", " | ".join(map(str, cells)), "|", flush=True)
            count += len(kernels)
            spills += sum(k.spilled_bytes > 0 for k in kernels)
            complaints += lines
    print(f"\n{len(problems)} problems, {count} kernels: {spills} spill, and {complaints} C75xx lines")
    sys.exit(bool(spills or complaints))


if __name__ == "__main__":
    main()
