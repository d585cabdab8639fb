"""What a forward graph hands to its backward graph."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node

from tenlo.torch import _layout
from tenlo.torch._lower import traced

_CLONE = torch.ops.aten.clone.default
_FEWEST_CHANNELS = 8


def _shape_of(node: Node) -> tuple[Any, ...]:
    x = traced(node)
    return tuple(map(_layout.expression, x.shape)) if isinstance(x, torch.Tensor) else ()


def _image_shapes(forward: GraphModule) -> set[tuple[Any, ...]]:
    """Of the tensors around 2-D convolutions, which tenlo keeps with their channels last."""
    convolutions = forward.graph.find_nodes(
        op="call_function", target=torch.ops.aten.convolution.default
    )
    shapes = {_shape_of(x) for node in convolutions for x in (node, node.args[0])}
    return {s for s in shapes if len(s) == 4 and isinstance(s[1], int) and s[1] >= _FEWEST_CHANNELS}


def _copy_after(node: Node, value: torch.Tensor, layout: torch.memory_format, place: Node) -> Node:
    with node.graph.inserting_before(place):
        copy = node.graph.call_function(_CLONE, (node,), {"memory_format": layout})
    copy.meta = node.meta | {"val": value}
    return copy


def split(
    joint: GraphModule, inputs: Sequence[Any], *, num_fwd_outputs: int, **settings: Any
) -> tuple[GraphModule, GraphModule]:
    """The two graphs. Images pass between them channels-last, which spares both a transposition."""
    forward, backward = min_cut_rematerialization_partition(
        joint, inputs, num_fwd_outputs=num_fwd_outputs, **settings
    )
    shapes, end = _image_shapes(forward), forward.graph.output_node()
    results = list(end.args[0])
    arguments = {node.name: node for node in backward.graph.find_nodes(op="placeholder")}
    start = next(node for node in backward.graph.nodes if node.op != "placeholder")
    for position, saved in enumerate(results):
        x = traced(saved) if position >= num_fwd_outputs else None
        if (
            not isinstance(x, torch.Tensor)
            or saved.op != "call_function"
            or saved in results[:num_fwd_outputs]
            or _shape_of(saved) not in shapes
            or not x.is_cpu
            or not _layout.is_row_major(x)
        ):
            continue
        turned = x.clone(memory_format=torch.channels_last)
        results[position] = _copy_after(saved, turned, torch.channels_last, end)
        # An op that is left to PyTorch gets the strides that it was traced with.
        argument = arguments[saved.name]
        as_traced = _copy_after(argument, x, torch.contiguous_format, start)
        argument.replace_all_uses_with(as_traced)
        as_traced.args, argument.meta = (argument,), argument.meta | {"val": turned}
    end.args = (tuple(results),)
    forward.recompile()
    backward.recompile()
    return forward, backward
