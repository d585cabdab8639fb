"""Times PyTorch's fused attention and cuDNN's convolution, at the sizes of `tenlo bench fused`."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import conv2d, scaled_dot_product_attention

TOKENS, DEPTH = 8192, 128
IMAGES, SIDE, CHANNELS = 64, 28, 256
CALLS, BATCHES = 4, 9
BURST_SECONDS = 0.05


def seconds_per_call(call: Callable[[], object]) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call, unused-ignore]
    start.record()
    for _ in range(CALLS):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1000 / CALLS


def report(name: str, flops: int, call: Callable[[], object]) -> None:
    """In short turns with rests between, as tenlo's benchmarks take them."""
    try:
        call()
    except RuntimeError as refusal:  # a backend may lack a shape
        print(f"{name}: {refusal}")
        return
    samples = []
    for _ in range(BATCHES):
        time.sleep(BURST_SECONDS)
        end = time.monotonic() + BURST_SECONDS
        while time.monotonic() < end:
            samples.append(seconds_per_call(call))
    seconds = statistics.median(samples)
    print(f"{name}: {seconds * 1e6:.0f} us, {flops / seconds / 1e12:.1f} TFLOP/s")


def random(scale: float, *shape: int) -> torch.Tensor:
    return torch.rand(shape, device="cuda").sub(0.5).mul(scale).bfloat16()


def main() -> None:
    print("PyTorch", torch.__version__)
    for name, heads, queries in ("attention", 16, TOKENS), ("causal", 16, TOKENS), ("decoding", 32, 1):
        q = random(8, 1, heads, queries, DEPTH)
        k, v = (random(2, 1, heads, TOKENS, DEPTH) for _ in range(2))
        flops = (2 if name == "causal" else 4) * heads * queries * TOKENS * DEPTH
        attend = partial(scaled_dot_product_attention, q, k, v, is_causal=name == "causal")
        for backend in SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION:
            with sdpa_kernel(backend):
                report(f"{name} {backend.name}", flops, attend)

    torch.backends.cudnn.benchmark = True
    image = random(2, IMAGES, SIDE, SIDE, CHANNELS).permute(0, 3, 1, 2)
    filters = random(0.1, CHANNELS, 3, 3, CHANNELS).permute(0, 3, 1, 2)
    report("conv CUDNN", 2 * IMAGES * SIDE**2 * filters.numel(), partial(conv2d, image, filters, padding=1))


if __name__ == "__main__":
    main()
