"""torch.compile(backend="tenlo") behaves as eager mode does."""

import copy
import math
from collections.abc import Callable
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn
from torch._dynamo.utils import counters
from torch.testing import assert_close

import tenlo.torch


def compiled(function: Any, **keywords: Any) -> Any:
    return torch.compile(function, backend="tenlo", fullgraph=True, **keywords)


def check(function: Callable[..., Any], *inputs: Any, left: tuple[str, ...] = ()) -> None:
    """Compares results with their strides, and the inputs afterwards."""
    ours, theirs = copy.deepcopy(inputs), copy.deepcopy(inputs)
    assert_close(compiled(function)(*ours), function(*theirs), check_stride=True, equal_nan=True)
    assert_close(ours, theirs, equal_nan=True)
    assert tuple(each.op for each in tenlo.torch.fallbacks()) == left


def test_in_place_ops_change_inputs_and_their_views() -> None:
    def function(x: Any, y: Any) -> Any:
        x[1:, ::2].mul_(2)
        x[0] = y[0]
        y.t().add_(1).relu_()
        return x + y, torch.empty(4, 6).copy_(y), torch.empty_like(y.t()).fill_(2)

    check(function, randn(4, 6), randn(4, 6))


def test_inputs_that_alias_each_other() -> None:
    def function(a: Any, b: Any) -> Any:
        a.add_(1)
        return a * b

    x, y = torch.arange(6.0), torch.arange(6.0)
    assert_close(compiled(function)(x[:4], x[2:]), function(y[:4], y[2:]))
    assert_close(x, y)


def test_results_alias_as_in_eager_mode() -> None:
    def function(x: Any) -> Any:
        y = x * 2
        return x[1], y, y.t()[1:], x.clone()

    x = randn(3, 4)
    row, y, part, clone = compiled(function)(x)
    row.zero_()
    part.fill_(7)
    assert not x[1].any() and clone[1].all()
    assert (y[:, 1:] == 7).all() and (y[:, 0] != 7).all()


def test_inputs_that_are_not_contiguous() -> None:
    inputs = randn(6, 4).t(), randn(9, 12)[1::2, ::2], randn(6).expand(4, 6)
    check(lambda a, b, c: (a * 2, (b + c).sum(0), a @ b.t()), *inputs)
    image = randn(2, 8, 6, 6).contiguous(memory_format=torch.channels_last)
    check(lambda x, w: F.max_pool2d(F.conv2d(x, w), 2), image, randn(4, 8, 1, 1))


def test_type_promotion() -> None:
    def function(n: Any, half: Any, flag: Any, scalar: Any) -> Any:
        small = n.to(torch.uint8)
        floats = n / 2, n * 0.5, half * 1e-6 * 1e6, half + n, half * scalar, n > 1.5, n.sqrt()
        return *floats, flag + flag, flag + 1, small - 3, small + n, n << 2, n >> 1, flag.sum()

    n = torch.arange(5, dtype=torch.int32)
    half = torch.tensor([64, 128, 256, 512, 1024], dtype=torch.float16)
    check(function, n, half, n > 2, torch.tensor(0.1, dtype=torch.float64))


def test_overloads_that_only_decompositions_use() -> None:
    aten = torch.ops.aten
    check(
        lambda n: aten.div.Scalar_mode(aten.alias(n), 3, rounding_mode="floor"), torch.arange(-4, 4)
    )


def test_where_onnx_and_pytorch_disagree() -> None:
    def function(x: Any, q: Any, mask: Any) -> Any:
        attended = F.scaled_dot_product_attention(q, q, q, mask)
        return x.sign(), x.clamp(min=0), x.argmax(), x.max(), x**0.5, attended

    x = torch.tensor([1, float("inf"), float("nan"), -float("inf")])
    check(function, x, randn(1, 2, 4, 8), torch.ones(4, 4, dtype=torch.bool).tril(-1))


def test_booleans_accumulate_without_wrapping() -> None:
    def function(seen: Any, i: Any) -> Any:
        hits = i == 0
        scattered = seen.scatter_add(0, i, hits), seen.scatter_reduce(0, i, hits, "sum")
        return *scattered, seen.index_add(0, i, hits), seen.index_put((i,), hits, accumulate=True)

    check(function, torch.zeros(2, dtype=torch.bool), torch.zeros(256, dtype=torch.long))


def test_statistics_of_large_and_small_floats() -> None:
    def function(x: Any) -> Any:
        return (x * 2e19).std(), (x * 1e19).var(), torch.std_mean(x * 1e-25)[0] * 1e25

    check(function, torch.linspace(-1, 1, 100))


def test_scans_keep_a_double() -> None:
    inputs = torch.full((120_000,), 220 / 24000), torch.tensor([1e30, 1e30, 1e-30])
    check(lambda steps, factors: (steps.cumsum(0), factors.cumprod(0)), *inputs)


def test_a_convolution_keeps_zeros_exact_unless_it_may_approximate() -> None:
    mask, weight = torch.ones(1, 16, 32, 32), torch.ones(16, 16, 3, 3)
    mask[:, :, 5:14, 5:14] = 0
    expected = F.conv2d(mask, weight, padding=1)
    assert torch.equal(compiled(F.conv2d)(mask, weight, padding=1), expected)
    fast = compiled(F.conv2d, options={"approximate": True})
    assert_close(fast(mask, weight, padding=1), expected, rtol=0, atol=1e-3)


def test_dropout_that_is_off_returns_its_input() -> None:
    def function(x: Any) -> Any:
        y = x * 2
        F.dropout(y, training=False).add_(1)
        return y

    check(function, x := randn(4))
    assert_close(tenlo.torch.compile(function, [x])(x), function(x))


def test_dropout_that_is_off_may_end_a_branch() -> None:
    def function(x: Any) -> Any:
        return torch.cond(x.sum() > 0, lambda y: F.dropout(y, training=False), lambda y: -y, (x,))

    x = torch.ones(3)
    assert_close(compiled(function)(x), x)
    assert_close(tenlo.torch.compile(function, [x])(-x), x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.int64])
def test_tensors_at_any_alignment(dtype: torch.dtype) -> None:
    """As in a mapped file of weights, whose header may have any length."""
    x = torch.frombuffer(bytearray(1 + 12 * dtype.itemsize), dtype=dtype, offset=1).view(3, 4)
    x.copy_(torch.arange(12).view(3, 4))
    assert_close(compiled(lambda x: x.t() * 2)(x), x.t() * 2)
    assert_close(tenlo.torch.compile(lambda y: x + y, [x])(x), x * 2)
    compiled(lambda x: x.add_(1))(x)
    assert_close(x, torch.arange(1, 13, dtype=dtype).view(3, 4))


def test_attention_gives_zeros_where_all_scores_overflow() -> None:
    q, k, v = torch.ones(1, 2, 16, 8), torch.full((1, 2, 20, 8), -1e10), torch.rand(1, 2, 20, 8)
    q[0, 1, 3] = 1e30
    attend = torch.nn.functional.scaled_dot_product_attention
    assert not attend(q, k, v)[0, 1, 3].any()
    assert_close(compiled(lambda *x: attend(*x))(q, k, v), attend(q, k, v))


@pytest.mark.parametrize(
    "write",
    [
        lambda cache, positions, new: cache.index_copy_(2, positions, new),
        lambda cache, positions, new: cache.__setitem__((..., positions, slice(None)), new),
    ],
)
def test_a_static_cache_at_any_length(write: Any) -> None:
    def step(cache: Any, positions: Any, new: Any) -> Any:
        write(cache, positions, new)
        return cache * 2

    for length in 5, 7, 1:
        check(step, randn(1, 2, 30, 8), torch.arange(length) + 3, randn(1, 2, length, 8))


def test_changed_parameters_are_seen() -> None:
    model, x = nn.Linear(8, 4), randn(3, 8)
    fast = compiled(model)
    with torch.no_grad():
        fast(x)
        model.weight.data.mul_(2)
        assert_close(fast(x), model(x))
        model.bias = nn.Parameter(randn(4))
        assert_close(fast(x), model(x))


def test_inference_mode_and_autocast() -> None:
    model, x = nn.Sequential(nn.Linear(8, 4), nn.ReLU(inplace=True)), randn(2, 3, 8)
    with torch.inference_mode():
        assert_close(compiled(model)(x), model(x))
        with torch.autocast("cpu", torch.bfloat16):
            assert_close(compiled(model)(x), model(x), rtol=2e-2, atol=2e-2)
    assert not tenlo.torch.fallbacks()


def test_dynamic_shapes_compile_once() -> None:
    def function(x: Any, table: Any, image: Any, weight: Any) -> Any:
        batch, length, _ = x.shape
        y = (x + table[:length]).view(batch, length, 2, 4).transpose(1, 2)
        y = F.scaled_dot_product_attention(y, y, y, is_causal=True).transpose(1, 2).flatten(2)
        pooled = F.max_pool2d(F.conv2d(image, weight, stride=2, padding=1), 2).flatten(1)
        return torch.cat([y[:, 1:], x], 1).mean(1), y[:, -1] / length, torch.arange(length), pooled

    fast, table, weight = compiled(function), randn(40, 8), randn(4, 3, 3, 3)
    counters.clear()
    # PyTorch itself guards on the parity of the pooled height.
    for batch, length in (3, 17), (5, 9), (2, 29):
        x, image = randn(batch, length, 8), randn(batch, 3, length + 1, 12)
        torch._dynamo.mark_dynamic(x, [0, 1])
        torch._dynamo.mark_dynamic(image, [0, 2])
        assert_close(fast(x, table, image, weight), function(x, table, image, weight))
    assert counters["stats"]["unique_graphs"] == 1
    assert not tenlo.torch.fallbacks()


def test_dynamic_strides_and_numbers() -> None:
    fast = compiled(lambda x, n, scale: x.t() * n + scale, dynamic=True)
    for x, n, scale in (randn(5, 9)[:, :4], 3, 0.5), (randn(7, 11)[:, :6], -4, 1.5):
        assert_close(fast(x, n, scale), x.t() * n + scale)


def test_floats_made_of_dynamic_sizes() -> None:
    def function(x: Any, scale: float) -> Any:
        n = x.shape[1]
        scaled = x / n**0.5, x * (1 / math.sqrt(n)), x.long() * (n / 2), x.double() + (n * 0.1 + n)
        return *scaled, x > n / 9, x * scale, x.var(1), x.clamp(max=1 / n)

    fast = compiled(function, dynamic=True)
    for x, scale in (randn(3, 10) * 3, 0.5), (randn(4, 13) * 3, 0.7):
        assert_close(fast(x, scale), function(x, scale))
    assert not tenlo.torch.fallbacks()


def test_attention_with_symbolic_groups_of_heads() -> None:
    def function(q: Any, k: Any) -> Any:
        scale = 1 / q.shape[2]
        return F.scaled_dot_product_attention(q, k, k, is_causal=True, scale=scale, enable_gqa=True)

    fast = compiled(function, dynamic=True)
    for heads, shared in (6, 3), (12, 4):
        q, k = randn(2, heads, 5, 8), randn(2, shared, 7, 8)
        assert_close(fast(q, k), function(q, k))
    assert not tenlo.torch.fallbacks()


def test_gradients_of_attention_and_group_norm() -> None:
    def function(x: Any) -> Any:
        y = F.group_norm(x, 2)
        return F.scaled_dot_product_attention(y, x, x, is_causal=True).square().sum()

    x = randn(2, 4, 5, 8).requires_grad_()
    ours, theirs = (torch.autograd.grad(f(x), x) for f in (compiled(function), function))
    assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


def test_group_norm_with_symbolic_sizes() -> None:
    fast = compiled(lambda x, gain: F.group_norm(x, 2, gain, -gain), dynamic=True)
    for channels in 6, 8:
        x, gain = randn(3, channels, 5, 7), randn(channels)
        assert_close(fast(x, gain), F.group_norm(x, 2, gain, -gain))
    assert not tenlo.torch.fallbacks()


def test_attention_over_a_growing_cache() -> None:
    def function(q: Any, k: Any, v: Any) -> Any:
        return F.scaled_dot_product_attention(q, torch.cat([k, q], 2), torch.cat([v, q], 2))

    fast = compiled(function)
    for length in 5, 6:
        q, k, v = randn(1, 2, 1, 8), randn(1, 2, length, 8), randn(1, 2, length, 8)
        torch._dynamo.mark_dynamic(k, 2)
        torch._dynamo.mark_dynamic(v, 2)
        assert_close(fast(q, k, v), function(q, k, v))
    assert not tenlo.torch.fallbacks()
    with pytest.raises(RuntimeError, match="keys and values differ in number"):
        fast(q, k, v[:, :, 1:].contiguous())


def test_dynamic_sizes_that_count_from_the_end() -> None:
    def function(x: Any, y: Any) -> Any:
        n = y.shape[0]
        changed = x.clone()
        changed[-n:] = y
        return x[-n:] + y, x[:-n] * 2, x[-n] + y, F.pad(x, (n - 6, -n)), changed, x.roll(n)

    fast = compiled(function, dynamic=True)
    for x, y in (randn(19), randn(4)), (randn(23), randn(7)), (randn(17), randn(5)):
        assert_close(fast(x, y), function(x, y))
    assert not tenlo.torch.fallbacks()


def test_as_strided_sees_the_storage_of_eager_mode() -> None:
    def function(x: Any) -> Any:
        x[1:3] = 0
        return x.as_strided((2,), (1,), 5) + 1, (x * 2).as_strided((2, 2), (1, 2), 1) + 1

    assert_close(compiled(function)(torch.arange(12.0)[4:]), function(torch.arange(12.0)[4:]))


def test_as_strided_sees_the_gaps_of_eager_mode() -> None:
    def function(x: Any) -> Any:
        x[0] = -1
        return x.as_strided((4,), (2,), 6) + 1

    x, y = (torch.arange(32.0).view(4, 8)[:, ::2] for _ in range(2))
    assert_close(compiled(function)(x), function(y))


def test_scatters_into_an_expanded_tensor() -> None:
    def function(x: Any, y: Any) -> Any:
        ours, theirs = x.slice_scatter(y, 0, 0, 1), x.diagonal_scatter(y[0, :3])
        return ours, theirs * 2, ours.view(torch.int32) + 1, theirs.t() + 1

    x, y = randn(4).expand(3, 4), randn(1, 4)
    assert_close(compiled(function)(x, y), function(x, y))


def test_missing_ops_run_in_pytorch() -> None:
    def function(x: Any) -> Any:
        y = x.exp()
        return y.t().cummax(1).values.t() * 2 + y, torch.fft.rfft(y).real + 1

    ours, theirs = compiled(function)(x := randn(4, 6)), function(x)
    assert_close(ours, theirs)
    found = tenlo.torch.fallbacks(clear=True)
    assert tenlo.torch.Fallback("aten.cummax.default", "tenlo has no rule for it", 1) in found
    assert not tenlo.torch.fallbacks()


def test_sizes_that_depend_on_data() -> None:
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        x = randn(9)
        assert_close(compiled(lambda x: x[x > 0].sum() + x)(x), x[x > 0].sum() + x)


def test_bad_data_raises() -> None:
    fast, table = compiled(lambda table, i: F.embedding(i, table) + (7 // i)[:, None]), randn(3, 2)
    fast(table, torch.tensor([1, 2]))
    with pytest.raises(IndexError, match="index 3 is out of range"):
        fast(table, torch.tensor([1, 3]))
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        fast(table, torch.tensor([1, 0]))


def losses(model: Any, step: Any, batches: Any) -> Any:
    torch.manual_seed(1)
    optimizer, found = torch.optim.SGD(model.parameters(), 0.1), []
    for x, labels in batches:
        optimizer.zero_grad()
        loss = step(model, x, labels)
        loss.backward()
        optimizer.step()
        found.append(loss.detach())
    return torch.stack(found)


def train(model: Any, batches: Any) -> Any:
    def step(model: Any, x: Any, labels: Any) -> Any:
        return F.cross_entropy(model(x), labels)

    twin = copy.deepcopy(model)
    ours = losses(model, compiled(step), batches)
    assert_close(ours, losses(twin, step, batches), rtol=1e-4, atol=1e-5)
    assert_close(model.state_dict(), twin.state_dict(), rtol=1e-4, atol=1e-5)
    return ours


def test_an_mlp_trains_to_the_same_losses() -> None:
    layers = nn.Linear(8, 32), nn.LayerNorm(32), nn.GELU(), nn.Linear(32, 3)
    x = randn(20, 8)
    labels = x[:, :3].argmax(1)
    found = train(nn.Sequential(*layers), [(x, labels)] * 20 + [(x[:7], labels[:7])] * 2)
    assert found[19] < found[0] / 2
    assert not tenlo.torch.fallbacks()


def test_training_with_buffers_dropout_and_fallbacks() -> None:
    features = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    model = nn.Sequential(*features, nn.Dropout(), nn.Linear(16, 3))
    train(model, [(randn(5, 2, 6, 6), torch.arange(5) % 3)] * 3)
    left = [each.op for each in tenlo.torch.fallbacks()]
    assert left == ["aten.native_dropout.default"]


def test_compiled_autograd() -> None:
    weight, x = randn(3, 2, requires_grad=True), randn(4, 3)
    (expected,) = torch.autograd.grad((x @ weight).sin().sum(), weight)
    counters.clear()
    with torch._dynamo.config.patch(compiled_autograd=True):
        torch.compile(lambda: (x @ weight).sin().sum().backward(), backend="tenlo")()
    assert counters["compiled_autograd"]["captures"] == 1
    assert_close(weight.grad, expected)


def test_options() -> None:
    assert_close(compiled(torch.tanh, options={"device": "reference"})(x := randn(3)), x.tanh())
    torch.compiler.reset()
    with pytest.raises(Exception, match="there is no option 'fast'"):
        compiled(torch.tanh, options={"fast": True})(x)


def test_modes() -> None:
    for mode in torch._inductor.list_mode_options():
        assert_close(compiled(torch.tanh, mode=mode)(x := randn(3)), x.tanh())
    with pytest.raises(Exception, match="there is no mode 'fastest'"):
        compiled(torch.tanh, mode="fastest")(x)
