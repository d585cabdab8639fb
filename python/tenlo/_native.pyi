from collections.abc import Callable, Sequence
from typing import Any

class Runner:
    """Runs the tl_program at `address`, which `owner` keeps alive, without holding the GIL.

    `allocate(shape, strides, dtypes[k])` makes output k, and `error(status, message)` an exception.
    Where `dtypes[k]` is an int, output k is that input instead.
    The result is a tuple, unless `unwraps` is set and there is one output. A size of -1 is unknown.
    """

    def __new__(
        cls,
        address: int,
        owner: object,
        error: Callable[[int, str], Exception],
        on_gpu: bool,
        allocate: Callable[..., Any],
        dtypes: tuple[Any, ...],
        unwraps: bool,
        retry: Callable[..., Any] | None,
    ) -> Runner: ...
    def __call__(self, *inputs_then_sizes: Any) -> Any:
        """A call that fails is handed to `retry`, if there is one."""

    def run(
        self,
        inputs: tuple[Any, ...],
        sizes: tuple[int, ...],
        outputs: Sequence[Any] | None,
        stream: int | None,
        /,
    ) -> Any: ...
