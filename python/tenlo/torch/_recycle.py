"""The outputs of a training step, whose memory the next step uses again."""

import itertools
import math
import sys
from collections.abc import Container
from typing import Any

import torch

from tenlo._program import torch_allocator

_LEAST_BYTES = 128 << 10


def _may_drop_activations() -> bool:
    """As a checkpoint around the compiled function does."""
    return torch._C._autograd._top_saved_tensors_default_hooks(False) is not None


class Recycler:
    """Allocates a program's outputs on the CPU, and keeps the latest storage of each large one.

    A step frees its activations and gradients all at once, so malloc gives them back to the system,
    and faulting them in again would take a sixth of the next step.
    """

    def __init__(self, output_count: int, lasting: Container[int]):
        """Only the `lasting` outputs are kept. To keep one that dies sooner would add to the peak."""
        self._lasting = lasting
        self._allocate = torch_allocator("cpu")
        self._numbers = itertools.cycle(range(output_count))
        self._kept: dict[int, tuple[Any, Any]] = {}

    def __call__(self, shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype) -> Any:
        number, form = next(self._numbers), (shape, strides, dtype)
        # Taking it out keeps other threads from it.
        storage, its_form = self._kept.pop(number, (None, None))
        unshared = object()  # How many references one variable counts for is up to the interpreter.
        if (
            its_form == form
            and sys.getrefcount(storage) == sys.getrefcount(unshared)
            and torch._C._storage_Use_Count(storage._cdata) == 1
            and not storage.is_shared()
        ):
            output = self._allocate((0,), (1,), dtype).set_(storage, 0, shape, strides)
        else:
            del storage
            output = self._allocate(*form)
        is_large = math.prod(shape) * dtype.itemsize >= _LEAST_BYTES
        if is_large and number in self._lasting and not _may_drop_activations():
            self._kept[number] = output.untyped_storage(), form
        return output
