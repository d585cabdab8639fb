"""Compiling a module for inference, with its parameters as constants."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.utils import _pytree

from tenlo import ArgumentError, DTypeError, Error, Graph, Options, ShapeError, UnsupportedError
from tenlo._program import c_options
from tenlo.torch import _composites, _decompositions
from tenlo.torch._lower import Lowering
from tenlo.torch._partition import Partition

Function = Callable[..., Any]


class _Wrapper(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, function: Function):
        super().__init__()
        self.function = function

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(*inputs)


def _export(module: Function, examples: Sequence[Any]) -> tuple[Any, dict[Node, torch.Tensor]]:
    """The exported program in core ATen, and the values of its frozen placeholders."""
    if isinstance(examples, torch.Tensor) or not all(isinstance(x, torch.Tensor) for x in examples):
        raise ArgumentError("example_inputs must be a sequence of tensors")
    module = module if isinstance(module, torch.nn.Module) else _Wrapper(module)
    with torch.no_grad():
        # The copies are dense, and distinct even if one tensor was given twice.
        copies = tuple(x.detach().clone() for x in examples)
        with _composites.Repairing():
            exported = torch.export.export(module, copies)
        exported = exported.run_decompositions(_decompositions.for_export())
    for result in exported.graph_signature.output_specs:
        if result.kind != OutputKind.USER_OUTPUT:
            raise UnsupportedError(
                f"the module changes {result.target} in place: call eval() if it is training, or"
                ' use torch.compile(module, backend="tenlo")'
            )
    stored = exported.state_dict | exported.constants
    places = zip(
        exported.graph.find_nodes(op="placeholder"),
        exported.graph_signature.input_specs,
        strict=True,
    )
    return exported, {n: stored[s.target] for n, s in places if s.kind != InputKind.USER_INPUT}


def _guarded(function: Function, examples: Sequence[torch.Tensor], structure: Any) -> Function:
    """Makes the checks that a lone program would, since PyTorch's ops take any input."""
    kinds = [(x.shape, x.dtype, x.detach().clone().stride()) for x in examples]

    def conform(k: int, x: Any) -> torch.Tensor:
        shape, dtype, strides = kinds[k]
        if not isinstance(x, torch.Tensor) or x.dtype != dtype:
            raise DTypeError(f"input {k} is {getattr(x, 'dtype', type(x))}, but must be {dtype}")
        if x.shape != shape:
            raise ShapeError(f"input {k} has the shape {[*x.shape]}, but must have {[*shape]}")
        x = x.detach() if x.requires_grad else x
        return x if x.stride() == strides else x.new_empty_strided(shape, strides).copy_(x)

    def call(*inputs: torch.Tensor) -> Any:
        if len(inputs) != len(kinds):
            raise ArgumentError(f"the program takes {len(kinds)} arguments, but got {len(inputs)}")
        return structure.unflatten(function(*map(conform, range(len(inputs)), inputs)))

    return call


def compile(
    module: Function, example_inputs: Sequence[torch.Tensor], **options: Unpack[Options]
) -> Function:
    """Compiles a module or a function for inputs of the examples' shapes, types and devices.

    Parameters and buffers are frozen: their present values are copied, and later changes have no
    effect. The results have no gradient. Ops that tenlo lacks run in PyTorch; see `fallbacks`.
    """
    c_options(options)
    exported, frozen = _export(module, example_inputs)
    parts = Partition(exported.graph_module, frozen, options)
    structure = exported.call_spec.out_spec
    flat_tuple = _pytree.tree_structure((0,) * structure.num_leaves)
    if parts.is_one_call and (structure.is_leaf() or structure == flat_tuple):
        return parts.function(unwraps=structure.is_leaf())
    return _guarded(parts.function(), example_inputs, structure)


def lower(module: Function, example_inputs: Sequence[torch.Tensor]) -> Graph:
    """The module as one graph with row-major outputs, to print or compile. Parameters are frozen.

    Raises UnsupportedError for an op that tenlo lacks.
    """
    exported, frozen = _export(module, example_inputs)
    lowering = Lowering(frozen)
    for node in exported.graph.nodes:
        if node.op == "placeholder" and node not in frozen:
            lowering.value(node)
        elif node.op == "call_function" and node.users:
            try:
                lowering.add(node)
            except Error as error:
                raise UnsupportedError(f"{node.target}: {error}") from None
    for k, result in enumerate(exported.graph.output_node().args[0]):
        if not isinstance(result, Node):
            raise UnsupportedError(f"output {k} is {result!r}, not a tensor")
        lowering.output(f"output_{k}", result, keep_strides=False)
    return lowering.graph
