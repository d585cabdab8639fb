"""PyTorch modules on tenlo. `torch.compile(module, backend="tenlo")` needs no import of this."""

from tenlo.torch._export import compile, lower
from tenlo.torch._fallbacks import Fallback, fallbacks

__all__ = ["Fallback", "compile", "fallbacks", "lower"]
