"""torch.compile(backend="tenlo") raises where eager mode raises, and agrees where it does not."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from torch import arange, randn, tensor
from torch.testing import assert_close

import tenlo.torch

Function = Callable[..., Any]
BYTES = arange(-2, 3, dtype=torch.int8)
MULTIPLIER = 6364136223846793005


def count_errors(function: Function, calls: Iterable[tuple[Any, ...]]) -> int:
    """Holds each call to eager mode's result or kind of error. The second makes symbols of what
    has changed."""
    fast, errors = torch.compile(function, backend="tenlo", fullgraph=True), 0
    for arguments in calls:
        try:
            expected = function(*arguments)
        except Exception as error:
            errors += 1
            with pytest.raises(type(error)):
                fast(*arguments)
        else:
            assert_close(fast(*arguments), expected)
    return errors


def assigned(x: Any, key: Any, value: Any) -> Any:
    x = x.clone()
    x[key] = value
    return x


def flags(*shape: int) -> Any:
    return torch.ones(shape, dtype=torch.bool)


@pytest.mark.parametrize("function", [lambda x, k: x[k] + 1, lambda x, k: assigned(x, k, 1.0)])
def test_a_dynamic_position(function: Function) -> None:
    assert count_errors(function, [(randn(4, 3), k) for k in (1, 2, 4, -4, 9, 3)]) == 2


@pytest.mark.parametrize(
    ("function", "errors"),
    [
        (lambda x, i: x.index_add(0, i, x[:2]), 3),
        (lambda x, i: x.index_copy(0, i, x[:2]), 3),
        (lambda x, i: x.index_fill(0, i, 7), 2),
        (lambda x, i: x.index_select(0, i), 3),
        (lambda x, i: x[0].gather(0, i), 3),
        (lambda x, i: x[0].scatter(0, i, 7), 3),
        (lambda x, i: x[i], 2),
        (lambda x, i: assigned(x, i, x[0]), 2),
        (lambda x, i: F.embedding(i, x), 3),
        (lambda x, i: F.one_hot(i, 4), 3),
        (lambda x, i: F.cross_entropy(x[:2], i), 3),
        (lambda x, i: F.max_unpool1d(x[None, :1, :2], i[None, None], 2), 3),
    ],
)
def test_indices_from_a_tensor(function: Function, errors: int) -> None:
    calls = [(randn(4, 4), tensor([1, k])) for k in (3, 4, -1, -5, 0)]
    assert count_errors(function, calls) == errors


@pytest.mark.parametrize(
    "function", [lambda x, i: F.embedding(i, x), lambda x, i: F.cross_entropy(x, i)]
)
def test_indices_of_the_wrong_type(function: Function) -> None:
    assert count_errors(function, [(randn(2, 2), arange(2, dtype=torch.int16))]) == 1


def test_the_shape_of_a_mask() -> None:
    shapes = [((3, 4), (3, 1)), ((5, 4), (5, 4)), ((5, 4), (4, 4)), ((6, 4), (6,)), ((6, 4), (1,))]
    calls = [(randn(x), flags(*mask)) for x, mask in shapes]
    assert count_errors(lambda x, mask: assigned(x, mask, 0.0), calls) == 3


def test_indices_that_do_not_broadcast() -> None:
    calls = [(randn(4, 4), (arange(3), arange(n)), 1.0) for n in (3, 2, 1)]
    assert count_errors(assigned, calls) == 1


@pytest.mark.parametrize(
    ("function", "errors"),
    [(lambda x, i, rows: x.index_copy(0, i, rows), 2), (assigned, 1)],
)
def test_the_shape_of_what_is_written(function: Function, errors: int) -> None:
    counts = [(2, 2), (3, 3), (4, 3), (3, 1)]
    calls = [(randn(5, 4), arange(indices), randn(rows, 4)) for indices, rows in counts]
    assert count_errors(function, calls) == errors


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x + n,
        lambda x, n: x + (n * MULTIPLIER + 1) % 1000,
        lambda x, n: x[(n * MULTIPLIER + 1) % 5] + 1,
        lambda x, n: x[: n // 2] + 1,
    ],
)
def test_python_integers_of_any_size(function: Function) -> None:
    numbers = 5, 7, 1_700_000_000_000_000_001, -(2**62), 2**63 - 1, 4
    assert count_errors(function, [(arange(5), n) for n in numbers]) == 0


def test_a_size_that_overflows_in_python() -> None:
    calls = [(arange(n),) for n in (3, 4, 70)]
    assert count_errors(lambda x: x + x.shape[0] ** 15 % 1000, calls) == 0


@pytest.mark.parametrize(
    ("function", "bad"),
    [
        (lambda x, n: x // n, 0),
        (lambda x, n: x**n, -1),
        (lambda x, n: x[:n].max(), 0),
        (lambda x, n: x.masked_fill(x > 0, n), 300),
        (lambda x, n: x.clamp(max=n), 300),
        (lambda x, n: torch.full_like(x, n), -129),
    ],
)
def test_a_dynamic_number_that_turns_bad(function: Function, bad: int) -> None:
    assert count_errors(function, [(BYTES, n) for n in (2, 3, bad, 4)]) == 1


@pytest.mark.parametrize(
    ("function", "calls", "message"),
    [
        (lambda x: x[3] + 1, [(randn(n),) for n in (5, 6, 3)], "out of bounds"),
        (lambda x, n: x + 7 // n, [(BYTES, n) for n in (2, 3, 0)], "by zero"),
    ],
)
def test_errors_that_dynamo_meets_first(function: Function, calls: Any, message: str) -> None:
    *good, bad = calls
    assert count_errors(function, good) == 0
    with pytest.raises(RuntimeError, match=message):
        torch.compile(function, backend="tenlo", fullgraph=True)(*bad)


def test_a_fill_value_that_overflows() -> None:
    calls = [(randn(4).half(), value) for value in (-1e9, -math.inf, -1e4)]
    assert count_errors(lambda x, value: x.masked_fill(x > 0, value), calls) == 1


def test_probabilities_outside_0_to_1() -> None:
    calls = [(tensor([0.5, p]), tensor([1.0, t])) for p, t in [(1.0, 0), (1.5, 0), (0.5, -1)]]
    assert count_errors(F.binary_cross_entropy, calls) == 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x > 0).argmax(),
        lambda x: x.long().std(),
        lambda x: F.layer_norm(x, (4,), x.double()),
    ],
)
def test_types_that_an_op_lacks(function: Function) -> None:
    assert count_errors(function, [(randn(4),)]) == 1


def test_an_exported_module_raises_too() -> None:
    fast = tenlo.torch.compile(lambda i: F.one_hot(i, 3), [arange(3)])
    assert_close(fast(arange(3)), torch.eye(3, dtype=torch.long))
    with pytest.raises(RuntimeError, match="^the index 3 is out of range for axis 0, of size 3"):
        fast(arange(3) + 1)


def test_a_lowered_graph_raises_too() -> None:
    x, i = randn(2, 3), tensor([[0], [2]])
    program = tenlo.torch.lower(lambda x, i: x.gather(1, i), [x, i]).compile()
    assert_close(program(x, i), x.gather(1, i))
    with pytest.raises(tenlo.OutOfRangeError, match="index -2 is out of range for axis 1"):
        program(x, -i)
