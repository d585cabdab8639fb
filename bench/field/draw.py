"""Races random single operators and short chains against ONNX Runtime, as race.py does but briefly.

    python draw.py [--count 500] [--seeds 7 20-29] [--write DIR] [--json FILE]

A seed always gives the same graph, and an odd one has symbolic sizes, shown as ?N. graphs.py draws them.
A ratio above 1 means that tenlo is faster. Exits with 1 if a graph is refused or wrong.
"""

import statistics
import tempfile
from functools import partial
from pathlib import Path

from case import write
from graphs import draw
from race import Row, finish, parser_of, race
from timing import positive

SHORTEST_MS = 0.05  # Below this, the call from Python is much of the time.


def seeds(text: str) -> range:
    first, _, last = text.partition("-")
    if not (chosen := range(int(first), int(last or first) + 1)):
        raise ValueError(text)
    return chosen


def describe(row: Row) -> str:
    start = f"seed {row['seed']:<5}"
    if row["status"] == "refused":
        return f"{start} refused  {row['graph']}: {row['reason']}"
    if row["status"] == "wrong":
        return f"{start} wrong by {row['error']:.0e}  {row['graph']}"
    return f"{start} {row['ort']:6.3f}x  tenlo {1e3 * row['ms']:8.1f} us  ort {1e3 * row['ort_ms']:8.1f} us  {row['graph']}"


def print_summary(rows: list[Row], worst: int) -> None:
    if slow := sorted((row for row in rows if row["ms"] > SHORTEST_MS), key=lambda row: row["ort"])[:worst]:
        print(f"\nThe worst of those that take tenlo over {1e3 * SHORTEST_MS:.0f} us", *map(describe, slow), sep="\n")
    print()
    for label, part in (("fixed", [row for row in rows if not row["symbolic"]]),
                        ("symbolic", [row for row in rows if row["symbolic"]]), ("all", rows)):
        if ratios := [row["ort"] for row in part]:
            print(f"{label:8} {len(ratios):4} graphs: median {statistics.median(ratios):.3f}x,"
                  f" geometric mean {statistics.geometric_mean(ratios):.3f}x", flush=True)


def main() -> None:
    # The tolerance leaves room for ONNX Runtime's own error in long f32 sums.
    parser = parser_of(__doc__, rounds=3, seconds=0.01, tolerance=1e-3)
    parser.add_argument("--count", type=positive, default=500, help="race the seeds from 0 (default: %(default)s)")
    parser.add_argument("--seeds", type=seeds, nargs="+", metavar="N[-M]", help="race these instead, and print each")
    parser.add_argument("--worst", type=positive, default=20, help="how many to list (default: %(default)s)")
    parser.add_argument("--write", type=Path, metavar="DIR", help="keep each graph as the case DIR/seed_N")
    args = parser.parse_args()
    rows = []
    for seed in [seed for span in args.seeds for seed in span] if args.seeds else range(args.count):
        graph = draw(seed)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(args.write or scratch, f"seed_{seed}")
            write(folder, partial(graph.b.save, outputs=graph.outputs))
            (row,) = race(folder, args)
        rows.append(row | {"seed": seed, "symbolic": graph.symbolic, "graph": graph.description})
        if args.seeds or row["status"] != "ok":
            print(describe(rows[-1]), flush=True)
    print_summary([row for row in rows if row["status"] == "ok"], args.worst)
    finish(rows, args)


if __name__ == "__main__":
    main()
