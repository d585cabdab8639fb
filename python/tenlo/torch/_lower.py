"""Turns the nodes of a functional ATen graph into a tenlo graph, by the table of rules."""

import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import sympy
import torch
from torch.fx import Node
from torch.fx.node import map_aggregate, map_arg

import tenlo
from tenlo import Graph, Tensor, UnsupportedError, _capi
from tenlo._graph import Extent
from tenlo.torch import _layout, _preconditions
from tenlo.torch._rules import Checks, Op, is_float, rule_for

SIGNS = "+-"
"""tenlo's symbols are never negative, so one that may be is the difference of two: +n and -n."""

_LARGEST_SIZE = 2**48

# By the names of SymPy's classes, and of PyTorch's additions to them.
_SIZE_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Max": tenlo.maximum,
    "Min": tenlo.minimum,
}
# These take and give doubles, as Python's floats are.
_FLOAT_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "ToFloat": lambda x: x,
    "IntTrueDiv": operator.truediv,
    "FloatTrueDiv": operator.truediv,
    "FloatPow": operator.pow,
    "OpaqueUnaryFn_sqrt": tenlo.sqrt,
}


def traced(node: Node) -> Any:
    """The fake tensor, symbolic number or sequence that stood for a node's value."""
    return node.meta.get("val")


def is_view(node: Node) -> bool:
    source = node.args[0] if node.target is operator.getitem else node
    return bool(getattr(source.target, "is_view", False))


def tensors_in(value: Any) -> list[torch.Tensor]:
    items = value if isinstance(value, list | tuple) else [value]
    return [item for item in items if isinstance(item, torch.Tensor)]


def device_of(node: Node) -> torch.device:
    """The one device of the tensors that a node takes and gives, if tenlo can use them all."""
    if not tensors_in(traced(node)):
        raise UnsupportedError("its result is not a tensor")
    tensors = [x for each in (node, *node.all_input_nodes) for x in tensors_in(traced(each))]
    for x in tensors:
        _capi.dtype_code(x.dtype)
        if x.layout != torch.strided or x.is_nested or x.is_neg():
            raise UnsupportedError("a tensor is sparse, nested or a negated view")
    devices = {x.device for x in tensors}
    if len(devices) > 1 or tensors[0].device.type not in ("cpu", "cuda"):
        raise UnsupportedError(f"its tensors are on {' and '.join(sorted(map(str, devices)))}")
    return devices.pop()


def _has_doubtful_strides(node: Node) -> bool:
    """Whether it is, or views, a new tensor that seems to overlap itself. Tracing gives a scatter
    into an expanded tensor strides of 0, although its elements differ."""
    while is_view(node):
        node = node.args[0]
    return node.op != "placeholder" and any(map(_layout.overlaps, tensors_in(traced(node))))


def meets_precondition(node: Node) -> bool:
    return _preconditions.holds(node.target, *map_arg((node.args, node.kwargs), traced))


def _domain(term: Any) -> Iterator[Any]:
    """The conditions under which tenlo gives a symbolic number the value that Python does. Python's
    integers never wrap, and its arithmetic raises where C's gives 0 or NaN."""
    for part in sympy.postorder_traversal(term):
        kind = type(part).__name__
        if kind.endswith(("Div", "Mod")):
            yield sympy.Ne(part.args[1], 0)
        elif kind in ("FloatPow", "OpaqueUnaryFn_sqrt"):
            yield part.args[0] > 0
        if part.is_integer and part.free_symbols:
            yield abs(part) <= _LARGEST_SIZE


class Lowering:
    """A tenlo graph in the making. A node that is used but was not added becomes an input."""

    def __init__(self, constants: Mapping[Node, torch.Tensor]):
        self.graph = Graph()
        self.values: dict[Node, Any] = {}
        self.checks = Checks()
        self._constants = constants

    def add(self, node: Node) -> None:
        if node.target is operator.getitem:
            self.values[node] = self.values[node.args[0]][node.args[1]]
            return
        rule = rule_for(node.target)
        if rule is None:
            raise UnsupportedError("tenlo has no rule for it")
        device_of(node)
        if not meets_precondition(node):
            raise UnsupportedError("eager mode may refuse its shapes, types or numbers")
        expected = traced(node)
        like = tensors_in(expected)
        op = Op(self.graph, [self._shape(x) for x in like], like[0].dtype, node, self.checks)
        arguments = _preconditions.in_schema_order(node.target, node.args, node.kwargs)
        result = rule(op, *map_aggregate(arguments, self._argument))
        results = [result] if isinstance(result, Tensor) else result
        fitted = [
            self._fit(x, s, y.dtype) for x, s, y in zip(results, op.shapes, like, strict=True)
        ]
        if isinstance(expected, torch.Tensor):
            self.values[node] = fitted[0]
        else:  # a backward op gives None for a gradient that nothing needs
            self.values[node] = [None if y is None else fitted.pop(0) for y in expected]

    def value(self, node: Node) -> Any:
        if node in self._constants and node not in self.values:
            self.values[node] = self.graph.constant(self._constants[node], node.name)
        elif node not in self.values:
            x = traced(node)
            if not isinstance(x, torch.Tensor):
                raise UnsupportedError(f"an argument is a {type(x).__name__}")
            strides = self._strides(node)
            self.values[node] = self.graph.input(node.name, x.dtype, self._shape(x), strides)
        return self.values[node]

    def output(self, name: str, node: Node, keep_strides: bool = True) -> None:
        """Views that PyTorch takes of it later count on the strides that it was traced with."""
        self.graph.output(name, self.value(node))
        if keep_strides and (strides := self._strides(node)):
            which = self.graph._count("output") - 1
            self.graph._call("set_output_strides", None, "iE", which, strides)

    def _argument(self, argument: Any) -> Any:
        if not isinstance(argument, Node):
            return argument
        if isinstance(traced(argument), (*_layout.SYMBOLIC, int)):
            return self._size(traced(argument))
        return self.value(argument)

    def _shape(self, x: torch.Tensor) -> list[Extent]:
        return [self._size(size) for size in x.shape]

    def _strides(self, node: Node) -> list[Extent] | None:
        """None is row-major."""
        x = traced(node)
        if _layout.is_row_major(x) or _has_doubtful_strides(node):
            return None
        return [self._size(step) for step in x.stride()]

    def _size(self, size: Any) -> Any:
        term = _layout.expression(size)
        if isinstance(term, int):
            return term
        if any(not symbol.name.startswith("s") for symbol in term.free_symbols):
            raise UnsupportedError("a size or a number depends on a tensor's data")
        known = size.node.shape_env
        # Each condition becomes a guard. A backward graph may come too late to add any.
        if not known.frozen and not all(map(known.evaluate_expr, _domain(term))):
            raise UnsupportedError("a symbolic number is above 2^48, or divides by zero")
        ranges = known.var_to_range
        return self._term(term, {s for s in term.free_symbols if ranges[s].lower < 0})

    def _term(self, term: Any, signed: set[Any]) -> Any:
        kind = type(term).__name__
        if term.is_Integer:
            return int(term)
        if term.is_Float:
            return float(term)
        if term in signed:
            above, below = (self.graph.symbol(sign + term.name) for sign in SIGNS)
            return above - below
        if term.is_Symbol:
            return self.graph.symbol(term.name)
        if kind in ("Pow", "PowByNatural") and term.args[1].is_Integer and term.args[1] > 0:
            return functools.reduce(
                operator.mul, [self._term(term.args[0], signed)] * int(term.args[1])
            )
        if kind not in _SIZE_FUNCTIONS | _FLOAT_FUNCTIONS:
            raise UnsupportedError(f"a symbolic number uses {kind}")
        operands = [self._term(each, signed) for each in term.args]
        if kind in _FLOAT_FUNCTIONS or any(map(is_float, operands)):
            operands = [self.graph._operand(x).astype("float64") for x in operands]
        if kind in _FLOAT_FUNCTIONS:
            return _FLOAT_FUNCTIONS[kind](*operands)
        return functools.reduce(_SIZE_FUNCTIONS[kind], operands)

    def _fit(self, x: Tensor, shape: list[Extent], dtype: torch.dtype) -> Tensor:
        """Gives a result the type and the very extents that PyTorch found, since its guards can
        make sizes equal that tenlo cannot prove so."""
        if x.dtype != str(dtype).removeprefix("torch."):
            x = x.astype(dtype)
        if x.ndim != len(shape):
            return x.reshape(shape)
        extent = self.graph._extent
        pairs = [(extent(a), extent(b)) for a, b in zip(x.shape, shape, strict=True)]
        if all(a == b for a, b in pairs):
            return x
        if any(a != b and min(a, b) >= 0 for a, b in pairs):
            raise UnsupportedError(f"tenlo gives {x}, but PyTorch the shape {shape}")
        position = [self.graph.index("i", size) for size in shape]
        return tenlo.compute(position, x[tuple(position)])
