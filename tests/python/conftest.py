"""Each test starts with no compiled graphs, no fallbacks and the same random numbers."""

import sys

import pytest


@pytest.fixture(autouse=True)
def fresh_pytorch() -> None:
    if "tenlo.torch" in sys.modules:
        import torch

        import tenlo.torch

        torch.compiler.reset()
        torch.manual_seed(0)
        tenlo.torch.fallbacks(clear=True)
