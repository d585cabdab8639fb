"""Functions that PyTorch traces as something other than what eager mode runs, and their repairs.

They are gone by the time there is an ATen graph, so they are replaced before it is traced.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx import GraphModule
from torch.overrides import TorchFunctionMode


def _one_hot(tensor: torch.Tensor, num_classes: int = -1) -> torch.Tensor:
    """The traced one gives a row of zeros for a class out of range."""
    if num_classes == -1 or tensor.dtype != torch.int64:
        return F.one_hot(tensor, num_classes)
    classes = torch.arange(num_classes, device=tensor.device)
    checked = classes.gather(0, tensor.flatten()).view(tensor.shape)
    return F.one_hot(checked, num_classes)


def _dropout(
    input: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> torch.Tensor:
    """The traced one returns a copy when it is off, which an in-place op would then change."""
    is_off = 0 <= p <= 1 and (p == 0 or not training)
    return input if is_off else F.dropout(input, p, training, inplace)


def _lstm(*arguments: Any, **keywords: Any) -> Any:
    """The traced one gives its final states an axis too many, unless the batch is 1."""
    output, hidden, cell = torch.lstm(*arguments, **keywords)
    return output, hidden.flatten(1, -2), cell.flatten(1, -2)


Repairs = dict[Any, Callable[..., Any]]

# A subgraph, such as a branch of torch.cond, may not return its input, so its dropout stays.
_IN_SUBGRAPHS: Repairs = {F.one_hot: _one_hot, torch.lstm: _lstm}
_AT_TOP_LEVEL: Repairs = _IN_SUBGRAPHS | {
    F.dropout: _dropout,
    torch.dropout: lambda input, p, train: _dropout(input, p, train),
}


def repair(module: torch.nn.Module) -> None:
    """Changes a graph of Dynamo's in place."""
    for part in module.modules():
        if isinstance(part, GraphModule):
            repairs = _AT_TOP_LEVEL if part is module else _IN_SUBGRAPHS
            for node in part.graph.nodes:
                node.target = repairs.get(node.target, node.target)
            part.recompile()


class Repairing(TorchFunctionMode):  # type: ignore[misc, unused-ignore]
    """Does the same while torch.export traces, which it does with Dynamo only in subgraphs."""

    def __torch_function__(
        self, function: Any, _: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        repairs = _IN_SUBGRAPHS if torch.compiler.is_dynamo_compiling() else _AT_TOP_LEVEL
        return repairs.get(function, function)(*arguments, **keywords or {})
