"""Whole models compile with no fallback, and match eager mode."""

import os
from typing import Any

import pytest
import torch
import workloads

import tenlo.torch

pretrained = pytest.mark.skipif(
    not os.environ.get("TENLO_PRETRAINED"), reason="set TENLO_PRETRAINED=1 to download models"
)


def assert_matches(ours: Any, theirs: Any) -> None:
    pairs = zip(ours, theirs, strict=True) if isinstance(theirs, tuple) else [(ours, theirs)]
    for x, y in pairs:
        torch.testing.assert_close(x, y, rtol=1e-4, atol=1e-4 * y.square().mean().sqrt().item())
    assert not tenlo.torch.fallbacks()


def check_both_ways(model: Any, inputs: list[torch.Tensor]) -> None:
    with torch.no_grad():
        expected = model(*inputs)
        assert_matches(torch.compile(model, backend="tenlo", fullgraph=True)(*inputs), expected)
        assert_matches(tenlo.torch.compile(model, inputs)(*inputs), expected)


@pytest.mark.parametrize("name", workloads.WORKLOADS)
def test_workload(name: str) -> None:
    check_both_ways(*workloads.build(name))


@pretrained
def test_resnet18() -> None:
    import timm

    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    check_both_ways(model, [torch.randn(2, 3, 224, 224)])


@pretrained
def test_distilbert() -> None:
    import transformers

    name = "distilbert/distilbert-base-uncased"
    model = transformers.AutoModel.from_pretrained(name).eval().requires_grad_(False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def encode(ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return model(ids, mask).last_hidden_state

    def tokens(*texts: str) -> list[torch.Tensor]:
        batch = tokenizer(list(texts), padding=True, return_tensors="pt")
        return [batch["input_ids"], batch["attention_mask"]]

    inputs = tokens("A short one.", "A compiler turns tensor programs into machine code.")
    assert_matches(tenlo.torch.compile(encode, inputs)(*inputs), encode(*inputs))
    fast = torch.compile(encode, backend="tenlo", fullgraph=True, dynamic=True)
    for batch in inputs, tokens("Sizes", "may change", "from one call to the next."):
        assert_matches(fast(*batch), encode(*batch))


@pretrained
@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_distilgpt2_generates_the_same_tokens(cache: str) -> None:
    import transformers

    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    prompt = transformers.AutoTokenizer.from_pretrained(name)("A compiler is", return_tensors="pt")
    settings = {"max_new_tokens": 12, "do_sample": False, "cache_implementation": cache}
    expected = model.generate(**prompt, **settings)
    model.forward = torch.compile(model.forward, backend="tenlo", fullgraph=True)
    assert model.generate(**prompt, **settings).tolist() == expected.tolist()
    assert not tenlo.torch.fallbacks()
