"""Holds tenlo to ONNX Runtime on pretrained models, and times both. scripts/test-pretrained runs this.

Times are medians over rounds in which the two sides run in turn. Exits with 1 if any result is wrong.
"""

# mypy: disable-error-code="import-not-found"

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import models

DEFAULT_CASES = ["minilm.published", "resnet18.dynamo", "resnet18.script", "distilgpt2.dynamo", "distilgpt2.script"]
TOLERANCE = ["--rtol", "1e-3", "--atol", "1e-3"]

Timer = Callable[[], float]  # gives microseconds per run


def read_inputs(data: Path) -> list[Any]:
    import onnx

    count = len(list(data.glob("input_*.pb")))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(data / f"input_{k}.pb")) for k in range(count)]


def tenlo_timer(case: Path, data: Path, args: argparse.Namespace, dims: dict[str, int]) -> Timer:
    def measure() -> float:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "model.onnx").symlink_to(case / "model.onnx")
            for weights in case.glob("*.data"):
                Path(scratch, weights.name).symlink_to(weights)
            Path(scratch, "test_data_set_0").symlink_to(data)
            report = Path(scratch, "rows.json")
            command = [args.tenlo, "bench", scratch, "--threads", str(args.threads), "--json", report,
                       *(f"--dim={name}={size}" for name, size in dims.items())]
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
            [row] = json.loads(report.read_text())
            return float(row["median_us"])

    return measure


def runtime_timer(session: Any, inputs: list[Any]) -> Timer:
    feed = {port.name: array for port, array in zip(session.get_inputs(), inputs, strict=True)}

    def measure() -> float:
        session.run(None, feed)
        times: list[float] = []
        while len(times) < 5 or sum(times) < 1:
            start = time.perf_counter()
            session.run(None, feed)
            times.append(time.perf_counter() - start)
        return statistics.median(times) * 1e6

    return measure


def race(label: str, sides: dict[str, Timer], rounds: int) -> None:
    """Each later side's time is also given as a multiple of the first's."""
    times = [{side: measure() for side, measure in sides.items()} for _ in range(rounds)]
    first, *others = sides
    line = f"{label:38} {first} {statistics.median(t[first] for t in times) / 1000:7.2f} ms"
    for side in others:
        line += (f"   {side} {statistics.median(t[side] for t in times) / 1000:7.2f} ms"
                 f" {statistics.median(t[side] / t[first] for t in times):5.2f}x")
    print(line, flush=True)


def time_case(case: Path, args: argparse.Namespace) -> None:
    """On the first data set. A published model has three lengths of one text there, and gets all three."""
    session = models.session(case / "model.onnx", args.threads)
    for data in sorted(case.glob("test_data_set_*"))[: 3 if case.suffix == ".published" else 1]:
        inputs = read_inputs(data)
        dims = {name: size for port, array in zip(session.get_inputs(), inputs, strict=True)
                for name, size in zip(port.shape, array.shape, strict=True) if isinstance(name, str)}
        race(f"{case.name} {'x'.join(map(str, inputs[0].shape))}",
             {"symbolic": tenlo_timer(case, data, args, {}), "fixed": tenlo_timer(case, data, args, dims),
              "ort": runtime_timer(session, inputs)}, args.rounds)


def classifies(case: Path, example: Path) -> bool:
    """examples/classify.c must see in the portrait what PyTorch does: the bow tie."""
    from timm.data import ImageNetInfo

    labels, picture = case / "labels.txt", case / "portrait.ppm"
    labels.write_text("".join(f"{text}\n" for text in ImageNetInfo().label_descriptions()))
    models.portrait().save(picture)
    answer = subprocess.run([example, case / "model.onnx", labels, picture], stdout=subprocess.PIPE, text=True)
    print(answer.stdout, end="")
    return answer.returncode == 0 and "bow tie" in answer.stdout.splitlines()[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="CASE", help=f"all, or some of: {' '.join(models.CASES)}")
    parser.add_argument("--cases", type=Path, required=True, help="where cases are kept; absent ones are made")
    parser.add_argument("--build", type=Path, required=True, help="a folder with tenlo and examples/classify")
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_intermixed_args()
    args.tenlo = args.build / "tenlo"
    names = models.CASES if args.names == ["all"] else args.names or DEFAULT_CASES
    if unknown := [name for name in names if name not in models.CASES]:
        parser.error(f"no such case: {', '.join(unknown)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")

    cases = [args.cases.absolute() / name for name in names]
    for case in cases:
        if not case.exists():
            print(f"fetching and exporting {case.name}", flush=True)
            models.make_case(case.name, case)
    right = subprocess.run([args.tenlo, "check", *cases, *TOLERANCE, "--threads", str(args.threads)]).returncode == 0
    if resnets := [case for case in cases if case.stem == "resnet18"]:
        right &= classifies(resnets[0], args.build / "examples" / "classify")
    if not right:
        sys.exit("tenlo's results are wrong")
    for case in cases if args.time else []:
        time_case(case, args)


if __name__ == "__main__":
    main()
