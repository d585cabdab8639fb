"""Times appending one token to a cache, in place and as a copy, at two capacities, in turn.

    python append.py [--capacities 100 10000] [--width 1024]

Each way is one program, whose capacity is symbolic. Outputs are passed in. Exits with 1 if a result is wrong.
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from case import THREADS
from timing import positive, ratio, take_turns

import tenlo


def compile_append(width: int, in_place: bool) -> tenlo.Program:
    graph = tenlo.Graph()
    cache = graph.input("cache", "float32", ["capacity", width])
    token, length = graph.input("token", "float32", [width]), graph.input("length", "int64", [])
    d = graph.index("d", width)
    graph.output("longer", tenlo.scatter(cache, [d], [length, d], token[d]), in_place=cache if in_place else None)
    return graph.compile(threads=THREADS)


def checked_call(program: tenlo.Program, capacity: int, width: int, in_place: bool) -> Callable[[], object]:
    rng, length = np.random.default_rng(0), capacity // 2
    cache, token = rng.standard_normal((capacity, width), np.float32), rng.standard_normal(width, np.float32)
    out, want = cache if in_place else np.zeros_like(cache), cache.copy()
    want[length] = token
    call = partial(program, cache, token, np.array(length), out=out)
    call()
    if not np.array_equal(out, want):
        sys.exit(f"the result is wrong at capacity {capacity}, with in_place={in_place}")
    return call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--capacities", type=positive, nargs=2, default=[100, 10000], metavar="TOKENS")
    parser.add_argument("--width", type=positive, default=1024, help="f32 elements in a token")
    parser.add_argument("--rounds", type=positive, default=9)
    parser.add_argument("--seconds", type=float, default=0.05, help="how long a side is timed in a round")
    args = parser.parse_args()
    (small, large), ways = args.capacities, {"in place": True, "copy": False}
    programs = {way: compile_append(args.width, in_place) for way, in_place in ways.items()}
    times = take_turns({f"{way} {capacity}": checked_call(programs[way], capacity, args.width, ways[way])
                        for way in ways for capacity in args.capacities}, args.rounds, args.seconds)

    print(f"{'capacity':16}{small:12,}   {large:12,}   {'ratio':>12}")
    for way in ways:
        a, b = times[f"{way} {small}"], times[f"{way} {large}"]
        print(f"{way:16}{1e6 * statistics.median(a):12.2f} us{1e6 * statistics.median(b):12.2f} us{ratio(b, a):11.2f}x")
    print(f"{'copy / in place':16}"
          + "  ".join(f"{ratio(times[f'copy {n}'], times[f'in place {n}']):12.2f}x" for n in args.capacities))


if __name__ == "__main__":
    main()
