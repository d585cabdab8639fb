"""Times calls that take turns in one process."""

import statistics
import time
from collections.abc import Callable, Mapping

Times = dict[str, list[float]]
"""The seconds of each side's call, in each round."""


def turn(run: Callable[[], object], seconds: float) -> float:
    run()
    times: list[float] = []
    total = 0.0
    while len(times) < 2 or total < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
        total += times[-1]
    time.sleep(0.005)  # until this side's threads have stopped spinning
    return statistics.median(times)


def take_turns(sides: Mapping[str, Callable[[], object]], rounds: int, seconds: float) -> Times:
    turns = [{side: turn(run, seconds) for side, run in sides.items()} for _ in range(rounds)]
    return {side: [each[side] for each in turns] for side in sides}


def ratio(above: list[float], below: list[float]) -> float:
    return statistics.median(a / b for a, b in zip(above, below, strict=True))


def positive(text: str) -> int:
    """A type for argparse."""
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number
