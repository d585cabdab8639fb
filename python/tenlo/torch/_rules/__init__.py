"""The table that says what each ATen op is in the DSL."""

from typing import Any

import torch

from tenlo.torch._rules import gradients, indexing, layers, pointwise, reductions, views
from tenlo.torch._rules.rule import Check, Checks, Op, Rule, is_float

__all__ = ["RULES", "Check", "Checks", "Op", "is_float", "rule_for"]

RULES: dict[str, Rule] = {
    name: rule
    for module in (pointwise, views, indexing, reductions, layers, gradients)
    for name, rule in module.RULES.items()
}
"""By an overload's name, such as "max.dim". An op's name alone stands for these overloads:"""
_PLAIN_OVERLOADS = {"default", "Tensor", "Scalar", "Tensor_Tensor", "Tensor_Scalar"}


def rule_for(op: Any) -> Rule | None:
    if op is torch.ops.prims.convert_element_type.default:  # of a float that Dynamo made an input
        return RULES["_to_copy"]
    if getattr(op, "namespace", None) != "aten":
        return None
    name, _, overload = op.__name__.partition(".")
    return RULES.get(op.__name__) or (RULES.get(name) if overload in _PLAIN_OVERLOADS else None)
