"""Times PyTorch's fused attention on the GPU, at the sizes of `tenlo bench fused`."""

import statistics
import time

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

HEADS, TOKENS, DEPTH = 16, 8192, 128
CALLS, BATCHES = 4, 9
BURST_SECONDS = 0.05


def seconds_per_call(inputs: list[torch.Tensor], is_causal: bool) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call, unused-ignore]
    start.record()
    for _ in range(CALLS):
        torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=is_causal)
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1000 / CALLS


def median_seconds(inputs: list[torch.Tensor], is_causal: bool) -> float:
    """In short turns with rests between, as tenlo's benchmarks take them."""
    samples = []
    for _ in range(BATCHES):
        time.sleep(BURST_SECONDS)
        end = time.monotonic() + BURST_SECONDS
        while time.monotonic() < end:
            samples.append(seconds_per_call(inputs, is_causal))
    return statistics.median(samples)


def main() -> None:
    shape = (1, HEADS, TOKENS, DEPTH)
    inputs = [torch.rand(shape, device="cuda").sub(0.5).mul(s).bfloat16() for s in (8, 2, 2)]
    print("PyTorch", torch.__version__)
    for backend in SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION:
        for is_causal in False, True:
            with sdpa_kernel(backend):
                seconds = median_seconds(inputs, is_causal)
            flops = (2 if is_causal else 4) * HEADS * TOKENS**2 * DEPTH
            name = "causal" if is_causal else "attention"
            print(f"{name} {backend.name}: {seconds * 1e6:.0f} us, {flops / seconds / 1e12:.0f} TFLOP/s")


if __name__ == "__main__":
    main()
