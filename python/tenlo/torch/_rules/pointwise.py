"""Ops on one element at a time, with PyTorch's type promotion."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

import tenlo
from tenlo import Tensor
from tenlo.torch._rules.rule import INFINITY, Op, Rule, fixed


def _promoting(function: Callable[..., Tensor]) -> Rule:
    return lambda op, *operands: function(*map(op.promote, operands))


def _logical(function: Callable[..., Tensor]) -> Rule:
    return lambda op, *operands: function(*(op.convert(x, torch.bool) for x in operands))


def _bitwise(function: Callable[..., Tensor]) -> Rule:
    return lambda op, *operands: function(*map(op.convert, operands))


def _comparison(function: Callable[[Tensor, Tensor], Tensor]) -> Rule:
    def stand_in(argument: Any) -> Any:
        """Has the argument's say in type promotion, without its symbols."""
        value = argument.meta["val"] if isinstance(argument, torch.fx.Node) else argument
        if isinstance(value, torch.Tensor):
            return torch.empty([0] * min(value.ndim, 1), dtype=value.dtype)
        return {torch.SymInt: 0, torch.SymFloat: 0.0}.get(type(value), value)

    def rule(op: Op, a: Tensor, b: Any) -> Tensor:
        common = torch.result_type(*map(stand_in, op.node.args))
        return function(op.convert(a, common), op.convert(b, common))

    return rule


def _divisor(op: Op, x: Any) -> Tensor:
    divisor = op.promote(x)
    if not op.dtype.is_floating_point and (isinstance(x, Tensor) or x == 0):
        op.fail_if(divisor.expand(op.shape) == 0, RuntimeError, "ZeroDivisionError")
    return divisor


def _divide(op: Op, a: Any, b: Any, rounding: str | None = None) -> Tensor:
    a, b = op.promote(a), _divisor(op, b)
    if rounding == "floor":
        return op.graph._build("floor_div", "tt", a, b)
    quotient = op.graph._build("div", "tt", a, b)
    return tenlo.trunc(op.convert(quotient)) if rounding == "trunc" else quotient


def _power(op: Op, base: Any, exponent: Any) -> Tensor:
    x = op.promote(base)
    if isinstance(exponent, float) and abs(exponent) == 0.5:
        return tenlo.sqrt(x) if exponent > 0 else tenlo.rsqrt(x)
    return x ** op.promote(exponent)


def _clamp(op: Op, x: Tensor, low: Any, high: Any) -> Tensor:
    x = op.promote(x)
    if low is not None:
        x = tenlo.maximum(x, op.promote(low))
    return x if high is None else tenlo.minimum(x, op.promote(high))


def _gelu(op: Op, x: Tensor, approximation: str) -> Tensor:
    x = op.promote(x)
    if approximation == "none":
        return tenlo.gelu(x)
    return 0.5 * x * (1 + tenlo.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def _elu(op: Op, x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    x = op.promote(x)
    return tenlo.where(x > 0, x * scale, tenlo.expm1(x * input_scale) * (alpha * scale))


def _sign(op: Op, x: Tensor) -> Tensor:
    """That of NaN is 0."""
    x = op.promote(x)
    return tenlo.where(tenlo.isnan(x) | (x == 0), 0, tenlo.sign(x))


def _isinf(op: Op, x: Tensor) -> Tensor:
    return abs(x) == INFINITY if "float" in x.dtype else op.convert(False).expand(op.shape)


def _with_numbers(function: Callable[..., Tensor]) -> Rule:
    return lambda op, x, *numbers: function(op.promote(x), *fixed(numbers))


_SAME_NAME = """
    sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp expm1 log log2 log10 log1p erf
    erfc lgamma sqrt rsqrt reciprocal floor ceil trunc round relu sigmoid hardsigmoid hardswish
    atan2 minimum maximum
"""

RULES: dict[str, Rule] = {
    **{name: _promoting(getattr(tenlo, name)) for name in _SAME_NAME.split()},
    **{name: _promoting(getattr(operator, name)) for name in ("abs", "neg", "mul")},
    **{name: _comparison(getattr(operator, name)) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "add": lambda op, a, b, alpha: op.promote(a) + op.scaled(b, alpha),
    "sub": lambda op, a, b, alpha: op.promote(a) - op.scaled(b, alpha),
    **dict.fromkeys(["div", "div.Tensor_mode", "div.Scalar_mode", "true_divide"], _divide),
    "floor_divide": lambda op, a, b: _divide(op, a, b, "floor"),
    "fmod": lambda op, a, b: tenlo.fmod(op.promote(a), _divisor(op, op.convert(b))),
    "remainder": lambda op, a, b: op.promote(a) % _divisor(op, op.convert(b)),
    "pow": _power,
    "exp2": lambda op, x: 2 ** op.promote(x),
    "sign": _sign,
    "isnan": lambda op, x: tenlo.isnan(x),
    "isinf": _isinf,
    "clamp": _clamp,
    "hardtanh": _clamp,
    "gelu": _gelu,
    "elu": _elu,
    "leaky_relu": _with_numbers(tenlo.leaky_relu),
    "softplus": _with_numbers(tenlo.softplus),
    "where.self": lambda op, condition, a, b: tenlo.where(
        op.convert(condition, torch.bool), op.convert(a), op.convert(b)
    ),
    "logical_and": _logical(operator.and_),
    "logical_or": _logical(operator.or_),
    "logical_xor": _logical(operator.xor),
    "logical_not": _logical(operator.invert),
    "bitwise_and": _bitwise(operator.and_),
    "bitwise_or": _bitwise(operator.or_),
    "bitwise_xor": _bitwise(operator.xor),
    "bitwise_not": _bitwise(operator.invert),
    "bitwise_left_shift": _bitwise(operator.lshift),
    "bitwise_right_shift": _bitwise(operator.rshift),
    "__lshift__": _bitwise(operator.lshift),
    "__rshift__": _bitwise(operator.rshift),
}
