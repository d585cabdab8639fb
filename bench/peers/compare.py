"""Prints tenlo's speed-up over the fastest peer, workload by workload.

    python compare.py WORKLOADS --tenlo PATH [NAME...] [--peers ort,jax] [--rounds 7] [--threads 2]

One pass over all peers finds each workload's fastest. Then tenlo and that peer run in turn, and the speed-up
is the median of the rounds' ratios. Exits with 1 if any run is missing or wrong.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

# Peers are called from Python, and here that call costs more than the work.
NOT_IN_MEAN = {"deep_wide_b1"}
# These take half a minute to start, so one process times all of a round's workloads.
SLOW_TO_START = {"inductor", "autotune"}

Row = dict[str, Any]


def run(side: str, names: list[str], args: argparse.Namespace, cached: bool = False) -> dict[str, Row]:
    command: list[Any]
    if side == "tenlo":
        command = [args.tenlo, "bench", *(args.workloads / name for name in names)]
        command += [] if cached else ["--no-cache"]
    else:
        command = [sys.executable, Path(__file__).with_name("peers.py"), args.workloads, *names,
                   "--peers", side, "--seconds", 0.5]
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "rows.json")
        subprocess.run(list(map(str, [*command, "--threads", args.threads, "--json", report])),
                       stdout=subprocess.DEVNULL, check=False)
        rows = json.loads(report.read_text()) if report.exists() else []
    good = {row["workload"]: row for row in rows
            if (row["peer"], row["status"], row.get("threads")) == (side, "ok", args.threads)}
    if failed := [name for name in names if name not in good]:
        sys.exit(f"{side}: missing or wrong on {', '.join(failed)}")
    return good


def fastest_peers(peers: list[str], args: argparse.Namespace) -> dict[str, str]:
    if len(peers) == 1:
        return dict.fromkeys(args.names, peers[0])
    survey = {}
    for peer in peers:
        print(f"timing {peer}", file=sys.stderr)
        survey[peer] = run(peer, args.names, args)
    return {name: min((survey[peer][name]["median_us"], peer) for peer in peers)[1] for name in args.names}


def duel(peer: str, names: list[str], args: argparse.Namespace) -> dict[str, Row]:
    rounds = [{side: run(side, names, args) for side in ("tenlo", peer)} for _ in range(args.rounds)]
    table = {}
    for name in names:
        row: Row = {key: {side: statistics.median(r[side][name][key] for r in rounds) for side in ("tenlo", peer)}
                    for key in ("median_us", "compile_s")}
        speedup = statistics.median(r[peer][name]["median_us"] / r["tenlo"][name]["median_us"] for r in rounds)
        table[name] = row | {"fastest": peer, "speedup": speedup}
        print(f"{name:22} tenlo {row['median_us']['tenlo']:11.2f} us  {peer:>8} {row['median_us'][peer]:11.2f} us"
              f"  {speedup:6.2f}x  compile {row['compile_s']['tenlo']:.3f} s", flush=True)
    return table


def check_arguments(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    if unknown := [name for name in args.names if not (args.workloads / name / "model.onnx").exists()]:
        parser.error(f"not in {args.workloads}: {', '.join(unknown)}")
    if not args.tenlo.is_file():
        parser.error(f"there is no program {args.tenlo}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    args.tenlo = args.tenlo.absolute()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all in WORKLOADS")
    parser.add_argument("--tenlo", type=Path, required=True)
    parser.add_argument("--peers", default="eager,inductor,autotune,ort,jax")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--json", type=Path)
    args = parser.parse_intermixed_args()
    args.names = args.names or sorted(path.parent.name for path in args.workloads.glob("*/model.onnx"))
    if not args.names:
        parser.error(f"no workloads in {args.workloads}; run workloads.py first")
    check_arguments(parser, args)

    fastest = fastest_peers(args.peers.split(","), args)
    table: dict[str, Row] = {}
    for peer in dict.fromkeys(fastest.values()):
        names = [name for name in args.names if fastest[name] == peer]
        for batch in [names] if peer in SLOW_TO_START else [[name] for name in names]:
            table |= duel(peer, batch, args)

    if args.json:
        args.json.write_text(json.dumps(table, indent=1) + "\n")
    if counted := [row["speedup"] for name, row in table.items() if name not in NOT_IN_MEAN]:
        print(f"geometric mean {statistics.geometric_mean(counted):.2f}x over {len(counted)} workloads,"
              f" lowest {min(counted):.2f}x")


if __name__ == "__main__":
    main()
