"""Splits a functional ATen graph into tenlo programs, and the ops between them that PyTorch runs.

Views and sizes float: a program works out again those that it needs, and PyTorch makes those that
it needs. So a view is never copied, and aliases what it would in eager mode.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from tenlo import Error, Options, UnsupportedError
from tenlo.torch import _fallbacks, _layout
from tenlo.torch._call import compile_call
from tenlo.torch._lower import (
    SIGNS,
    Lowering,
    device_of,
    is_view,
    meets_precondition,
    tensors_in,
    traced,
)


def _is_size(node: Node) -> bool:
    """Arithmetic on sizes, or a look at one."""
    is_op = isinstance(node.target, torch._ops.OperatorBase | torch._ops.OpOverloadPacket)
    return (
        isinstance(traced(node), (*_layout.SYMBOLIC, int, float))
        and node.target is not operator.getitem
        and (not is_op or node.target.__name__.startswith("sym_"))
    )


def _prune(graph: torch.fx.Graph) -> None:
    """Removes what is unused, and assertions about types, which tracing has already checked."""
    assertion = torch.ops.aten._assert_tensor_metadata.default
    for node in graph.find_nodes(op="call_function", target=assertion):
        graph.erase_node(node)
    graph.eliminate_dead_code()


def _has_spare_storage(node: Node) -> bool:
    """Whether a new tensor starts inside its storage or has gaps, as a scatter into a slice may."""
    results = () if is_view(node) else tensors_in(traced(node))
    return any(
        _layout.expression(x.storage_offset()) != 0 or not _layout.is_dense(x)
        for x in results
        if x.layout == torch.strided
    )


def _refused(calls: Sequence[Node]) -> set[Node]:
    """Tries each node, and records why it must be left to PyTorch."""
    for node in calls:  # first, since its guards can make two symbols one
        meets_precondition(node)
    refused: set[Node] = set()
    trial = Lowering({})
    sees_storage = any("as_strided" in str(node.target) for node in calls)
    for node in calls:
        if node.target is operator.getitem:
            if node.args[0] in refused:
                refused.add(node)
            continue
        try:
            if sees_storage and _has_spare_storage(node):
                raise UnsupportedError("as_strided may count on its place in its storage")
            trial.add(node)
            for user in node.users:
                if user.target is operator.getitem:
                    trial.add(user)
        except Error as error:
            refused.add(node)
            trial = Lowering({})
            if not is_view(node):
                _fallbacks.record(str(node.target), str(error))
    return refused


class Partition:
    """Builds the graph that PyTorch runs, in which each program is one call."""

    def __init__(
        self,
        module: GraphModule,
        frozen: Mapping[Node, torch.Tensor],
        options: Options,
        trains: bool = False,
    ):
        _prune(module.graph)
        self._nodes: list[Node] = list(module.graph.nodes)
        self._order = {node: k for k, node in enumerate(self._nodes)}
        self._options, self._trains = options, trains
        self._attributes = dict(frozen) | {
            node: operator.attrgetter(node.target)(module)
            for node in self._nodes
            if node.op == "get_attr"
        }
        self._constants = {n: x for n, x in self._attributes.items() if isinstance(x, torch.Tensor)}
        self._arguments = [n for n in self._nodes if n.op == "placeholder" and n not in frozen]
        self._results: list[Any] = list(self._nodes[-1].args[0])
        self._classify()

        self._outer = torch.fx.Graph()
        self._root: dict[str, Any] = {}
        self._made = {node: self._outer.placeholder(node.name) for node in self._arguments}
        self._pending: dict[Node, None] = {}
        self._whole: Callable[[bool], Callable[..., Any]] | None = None
        for node in self._nodes:
            if node in self._lowered:
                self._add_lowered(node)
            elif node in self._left or node.op == "output":
                self._make(node)

    @property
    def is_one_call(self) -> bool:
        """A program takes the graph's arguments, and gives its results."""
        return self._whole is not None and not self._left

    def function(self, unwraps: bool = False) -> Callable[..., Any]:
        """It returns a sequence, unless `unwraps` is set, which needs is_one_call."""
        if self._whole and self.is_one_call:
            return self._whole(unwraps)
        forward: Callable[..., Any] = GraphModule(self._root, self._outer).forward
        return forward

    def _classify(self) -> None:
        calls = [node for node in self._nodes if node.op == "call_function"]
        self._sizes = set(filter(_is_size, calls))
        self._left = _refused([node for node in calls if node not in self._sizes])
        taken = set(calls) - self._sizes - self._left
        self._views = set(filter(is_view, taken))
        self._lowered = taken - self._views
        self._in_pytorch = self._left | {self._nodes[-1]}
        for node in reversed(calls):
            if node in self._lowered or self._in_pytorch.isdisjoint(node.users):
                continue
            if node in self._views and self._can_replace_base(node):
                self._views.remove(node)
                self._lowered.add(node)
            else:
                self._in_pytorch.add(node)

    def _can_replace_base(self, view: Node) -> bool:
        """A view of all of a tensor that nothing else uses can be written in its stead."""
        base = view
        while base in self._views:
            base = base.args[0]
            if len(base.users) > 1 or not isinstance(traced(base), torch.Tensor):
                return False
        return (
            base in self._lowered
            and isinstance(traced(view), torch.Tensor)
            and _layout.is_dense(traced(view))
            and _layout.have_same_count(traced(view), traced(base))
        )

    def _add_lowered(self, node: Node) -> None:
        if node.target is operator.getitem:
            return
        if self._pending and device_of(node) != device_of(next(iter(self._pending))):
            self._flush()
        parts = [user for user in node.users if user.target is operator.getitem]
        self._pending.update(dict.fromkeys([node, *parts]))

    def _make(self, node: Node) -> Node:
        """The node of the outer graph that has this one's value."""
        if node in self._pending:
            self._flush()
        if node in self._made:
            return self._made[node]
        if node in self._attributes:
            value = self._attributes[node]
            self._root[node.name] = value.detach().clone() if node in self._constants else value
            self._made[node] = self._outer.get_attr(node.name)
        else:
            self._made[node] = self._outer.node_copy(node, self._make)
        return self._made[node]

    def _escapes(self, node: Node) -> bool:
        return any(
            user in self._in_pytorch
            or (user in self._lowered and user not in self._pending)
            or (user in self._views and self._escapes(user))
            for user in node.users
        )

    def _is_returned(self, node: Node) -> bool:
        return any(
            user.op == "output" or (user in self._views and self._is_returned(user))
            for user in node.users
        )

    def _needs(self) -> tuple[list[Node], list[Node]]:
        """The pending nodes with the views that they read, and the tensors that they start from."""
        inside, inputs, work = set(self._pending), set(), list(self._pending)
        while work:
            for source in work.pop().all_input_nodes:
                if source in self._views and source not in inside:
                    inside.add(source)
                    work.append(source)
                elif source not in inside and source not in self._constants:
                    inputs.add(source)
        tensors = [node for node in inputs if tensors_in(traced(node))]
        return sorted(inside, key=self._order.__getitem__), sorted(
            tensors, key=self._order.__getitem__
        )

    def _flush(self) -> None:
        """Compiles the pending nodes into one program."""
        inside, inputs = self._needs()
        escaping = [node for node in self._pending if self._escapes(node)]
        outputs = list(dict.fromkeys([*(n for n in self._results if n in escaping), *escaping]))
        device = device_of(next(iter(self._pending)))
        self._pending = {}
        lowering = Lowering(self._constants)
        for node in inputs:
            lowering.value(node)
        for node in inside:
            lowering.add(node)
        for k, node in enumerate(outputs):
            lowering.output(f"output_{k}", node)
        recycled = {k for k, node in enumerate(outputs) if self._trains and self._is_returned(node)}
        symbols, make_call = compile_call(lowering, device, self._options, recycled)
        call = make_call(False)

        def tenlo_program(*arguments: Any) -> Any:
            return call(*arguments)

        arguments = (*map(self._make, inputs), *map(self._size_of, symbols))
        results = self._outer.call_function(tenlo_program, arguments)
        for k, node in enumerate(outputs):
            self._made[node] = self._outer.call_function(operator.getitem, (results, k))
        if not symbols and inputs == self._arguments and outputs == self._results:
            self._whole = make_call

    def _size_of(self, symbol: str) -> Node | int:
        """Where a symbol's value comes from; -1 leaves the program to work it out."""
        if symbol[0] in SIGNS and isinstance(source := self._size_of(symbol[1:]), Node):
            sign = 1 if symbol[0] == "+" else -1
            signed = self._outer.call_function(operator.mul, (source, sign))
            return self._outer.call_function(max, (signed, 0))
        for node in self._arguments:
            value = traced(node)
            if isinstance(value, torch.SymInt) and str(_layout.expression(value)) == symbol:
                return self._made[node]
            if isinstance(value, torch.Tensor) and value.layout == torch.strided:
                for method in ("size", "stride"):
                    sizes: Sequence[Any] = getattr(value, method)()
                    for axis, size in enumerate(sizes):
                        if str(_layout.expression(size)) == symbol:
                            return self._outer.call_method(method, (self._made[node], axis))
        return -1
