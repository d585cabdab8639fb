"""Times tenlo's Python package against ONNX Runtime: one process, the same arrays, two threads, in turn.

    python race.py FOLDER [NAME...] [--memory] [--option KEY]... [--tolerance T] [--json FILE]

Each case is compiled once, with its sizes symbolic. A row is one data set. `ort` is tenlo's speed over
ONNX Runtime's, and `fixed` over its own with every size fixed. Exits with 1 if a case is refused or wrong.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from case import THREADS, Feed, data_sets, read, session
from timing import positive, ratio, take_turns

import tenlo

Row = dict[str, Any]


def distance(got: np.ndarray, want: np.ndarray) -> float:
    """The RMS of the difference, over that of what is wanted. Integers, infinities and NaN must match."""
    if got.shape != want.shape or got.dtype != want.dtype:
        return math.inf
    if want.dtype.kind in "iub":
        return 0.0 if np.array_equal(got, want) else math.inf
    if not (finite := np.isfinite(got) & np.isfinite(want)).all():
        if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
            return math.inf
        got, want = got[finite], want[finite]
    # Not by np.linalg.norm, whose BLAS leaves threads spinning.
    difference, size = (math.sqrt(np.square(x, dtype=float).sum()) for x in (got - want, want))
    return difference / (size + 1e-30)


def judge(data: Path, feed: Feed, result: Any, tolerance: float) -> tuple[float, float]:
    """The error and its limit. Rounding to integers magnifies the last bits, so a quantised model is held to
    its float original, and may be a third further from that than ONNX Runtime is."""
    got = list(result) if isinstance(result, tuple) else [result]
    want, reference = list(read(data, "output").values()), data.with_name("reference")
    if len(got) != len(want):
        return math.inf, tolerance
    if not reference.exists():
        return max(map(distance, got, want)), tolerance
    truth = session(data.parents[1] / reference.read_text() / "model.onnx").run(None, feed)[0]
    return distance(got[0], truth), 1.33 * distance(want[0], truth) + tolerance


def sizes_of(model: Path, feed: Feed) -> dict[str, int]:
    ports = [port for port in onnx.load(model, load_external_data=False).graph.input if port.name in feed]
    return {dim.dim_param: feed[port.name].shape[axis] for port in ports
            for axis, dim in enumerate(port.type.tensor_type.shape.dim) if dim.dim_param}


def peak_mib(data: Path, options: list[str]) -> Any:
    command = [sys.executable, str(Path(__file__).with_name("memory.py")), str(data), str(THREADS), *options]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def race(folder: Path, args: argparse.Namespace, fixed: bool = False, memory: bool = False) -> Iterator[Row]:
    """A row for each data set, or a last one that says why tenlo refused."""
    model = folder / "model.onnx"
    options: dict[str, Any] = dict.fromkeys(args.option, True) | {"threads": THREADS}
    try:
        start = time.perf_counter()
        program = tenlo.load_onnx(model).compile(**options)
        compile_s, rival = time.perf_counter() - start, session(model)
        for number, data in enumerate(data_sets(folder)):
            feed = read(data, "input")
            sides: dict[str, Callable[[], object]] = {"tenlo": partial(program, *feed.values()),
                                                      "ort": partial(rival.run, None, feed)}
            error, limit = judge(data, feed, sides["tenlo"](), args.tolerance)
            if fixed and (sizes := sizes_of(model, feed)):
                sides["fixed"] = partial(tenlo.load_onnx(model, sizes).compile(**options), *feed.values())
            times = take_turns(sides, args.rounds, args.seconds)
            row: Row = {"case": folder.name, "set": number, "status": "ok" if error <= limit else "wrong",
                        "error": error, "compile_s": compile_s, "ms": 1e3 * statistics.median(times["tenlo"]),
                        "ort_ms": 1e3 * statistics.median(times["ort"])}
            row |= {side: ratio(times[side], times["tenlo"]) for side in sides if side != "tenlo"}
            yield row | ({"peak_mib": peak_mib(data, args.option)} if memory else {})
    except tenlo.Error as refusal:
        yield {"case": folder.name, "status": "refused", "reason": str(refusal)}


def describe(row: Row) -> str:
    if row["status"] == "refused":
        return f"{row['case']:28}   refused: {row['reason'][:110]}"
    peaks = "".join(f"  {side} {mib:.1f} MiB" for side, mib in row.get("peak_mib", {}).items())
    return (f"{row['case']:28} {row['set']} {row['status']:5} {row['ms']:9.3f} ms  ort {row['ort']:6.3f}x"
            f"  fixed {row.get('fixed', 1):5.2f}x  error {row['error']:.0e}  compile {row['compile_s']:.2f} s{peaks}")


def parser_of(description: str | None, rounds: int, seconds: float, tolerance: float) -> argparse.ArgumentParser:
    """The arguments that `race` and `finish` read."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--option", action="append", default=[], metavar="KEY", help="a compile option to turn on")
    parser.add_argument("--tolerance", type=float, default=tolerance, help="default: %(default)s")
    parser.add_argument("--rounds", type=positive, default=rounds, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=seconds, help="how long a side is timed in a round")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the rows to this file")
    return parser


def finish(rows: list[Row], args: argparse.Namespace) -> None:
    if args.json:
        args.json.write_text(json.dumps(rows, indent=1) + "\n")
    if bad := sum(row["status"] != "ok" for row in rows):
        sys.exit(f"{bad} of {len(rows)} rows are wrong or refused, and are left out of the summary")


def main() -> None:
    parser = parser_of(__doc__, rounds=5, seconds=0.1, tolerance=1e-4)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all in FOLDER")
    parser.add_argument("--memory", action="store_true", help="add each side's peak, in a process of its own")
    args = parser.parse_intermixed_args()
    names = args.names or sorted(path.parent.name for path in args.folder.glob("*/model.onnx"))
    if not names:
        parser.error(f"no cases in {args.folder}")
    if unknown := [name for name in names if not data_sets(args.folder / name)]:
        parser.error(f"not in {args.folder}: {', '.join(unknown)}")
    rows = []
    for name in names:
        for row in race(args.folder / name, args, fixed=True, memory=args.memory):
            rows.append(row)
            print(describe(row), flush=True)
    if right := [row for row in rows if row["status"] == "ok"]:
        worst = min(right, key=lambda row: row["ort"])
        print(f"\ngeometric mean of {len(right)} rows: {statistics.geometric_mean(row['ort'] for row in right):.3f}x")
        print(f"worst: {worst['case']} {worst['set']}, {worst['ort']:.3f}x", flush=True)
    finish(rows, args)


if __name__ == "__main__":
    main()
