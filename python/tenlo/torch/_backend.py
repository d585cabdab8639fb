"""The backend of torch.compile. AOTAutograd removes mutation, and derives the backward graph."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.utils import GmWrapper, flatten_graph_inputs
from torch._functorch._aot_autograd.schemas import OutputType
from torch._functorch.aot_autograd import aot_module_simplified, make_boxed_func
from torch._guards import TracingContext
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import GraphModule

from tenlo import ArgumentError, Options
from tenlo._program import c_options
from tenlo.torch import _composites, _decompositions, _fallbacks, _saved
from tenlo.torch._partition import Partition

# They choose among Inductor's settings, which tenlo does not have, so all give the same code.
_MODES = ("default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


def _needs_no_wrapper(module: GraphModule, inputs: Sequence[Any]) -> bool:
    """Whether AOTAutograd would only pass on the arguments and results of this inference graph."""
    facts = getattr(TracingContext.try_get(), "fw_metadata", None)
    return (
        facts is not None
        and len(module.graph.find_nodes(op="placeholder")) == len(facts.input_info) == len(inputs)
        and len(module.graph.output_node().args[0]) == len(facts.output_info)
        and all(type(x) in (torch.Tensor, torch.nn.Parameter) for x in inputs)
        and not any(x.mutates_data or x.mutates_metadata for x in facts.input_info)
        and all(
            y.output_type in (OutputType.non_alias, OutputType.unsafe_view_alias)
            and y.raw_type.__name__ in ("Tensor", "FunctionalTensor")
            for y in facts.output_info
        )
        and facts.grad_enabled_mutation is None
    )


def backend(
    module: GraphModule,
    inputs: Sequence[Any],
    *,
    options: Options | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    if mode not in (None, *_MODES):
        raise ArgumentError(f"there is no mode {mode!r}; the modes are {', '.join(_MODES)}")
    c_options(options or {})
    if any(isinstance(x, list | tuple | dict) for x in inputs):  # as compiled autograd passes
        flat_backend = functools.partial(backend, options=options)
        boxed: Callable[..., Any] = flatten_graph_inputs(module, inputs, flat_backend)
        return boxed
    _composites.repair(module)
    direct: list[Callable[..., Any]] = []

    def partition(graph: GraphModule, trains: bool) -> Partition:
        with unset_fake_temporarily():
            return Partition(graph, {}, options or {}, trains)

    def compile_training(graph: GraphModule, _: Sequence[Any]) -> Any:
        return make_boxed_func(partition(graph, trains=True).function())

    def compile_backward(graph: GraphModule, examples: Sequence[Any]) -> Any:
        # It is compiled and run inside backward(), which Dynamo may be watching.
        return torch.compiler.disable(torch.compiler.disable(compile_training)(graph, examples))

    def compile_inference(graph: GraphModule, _: Sequence[Any]) -> Any:
        parts = partition(graph, trains=False)
        function = parts.function()
        if parts.is_one_call and _needs_no_wrapper(graph, inputs):
            direct.append(function)
        return make_boxed_func(function)

    try:
        wrapped: Callable[..., Any] = aot_module_simplified(
            module,
            inputs,
            fw_compiler=compile_training,
            bw_compiler=compile_backward,
            inference_compiler=compile_inference,
            partition_fn=_saved.split,
            decompositions=_decompositions.after_autograd(),
        )
    except IndexError as error:
        # Tracing met a bad index. Dynamo would wrap the error, where eager mode raises it plain.
        _fallbacks.record("a whole graph", str(error).splitlines()[0])
        wrapped = module.forward
    # AOTAutograd takes the arguments of a GmWrapper in a list.
    return direct[0] if direct and not isinstance(module, GmWrapper) else wrapped
