"""The record of what was left to PyTorch."""

import threading
from collections import Counter
from typing import NamedTuple


class Fallback(NamedTuple):
    op: str
    reason: str
    nodes: int
    """How many nodes of the compiled graphs it concerns."""


_lock = threading.Lock()
_counts: Counter[tuple[str, str]] = Counter()


def record(op: str, reason: str) -> None:
    with _lock:
        _counts[op, reason] += 1


def fallbacks(*, clear: bool = False) -> list[Fallback]:
    """The ops that this process's compiles have left to PyTorch. `clear` then forgets them."""
    with _lock:
        found = [Fallback(op, reason, nodes) for (op, reason), nodes in sorted(_counts.items())]
        if clear:
            _counts.clear()
    return found
