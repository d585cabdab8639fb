#!/usr/bin/env python3
"""Fits the polynomials of the inline maths functions. Needs NumPy.

    scripts/fit_math.py > lowering/legalize/math_tables.h

Each polynomial minimises the largest relative error of the function that it serves.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Function = Callable[[float], float]

SAMPLES = 2000
LAWSON_ROUNDS = 300
F64_BITS = 30  # few enough that every linear algebra library finds the same ones
LN2 = math.log(2)


@dataclass(frozen=True)
class Fit:
    """A polynomial P that approximates `target` on `interval`."""

    name: str
    use: str
    interval: tuple[float, float]
    terms: int
    target: Function
    weight: Function  # turns an error in P into a relative error of the final result
    bits: int = 24  # that each coefficient keeps
    fixed: tuple[float, ...] = ()  # the lowest coefficients, where they must be exact


def odd_tail(name: str, function: Function, limit: float, terms: int) -> Fit:
    """An odd function whose slope at zero is one."""
    return Fit(
        name,
        f"{name}(x) = x + x^3 P(x^2)",
        (0, limit * limit),
        terms,
        lambda z: (function(math.sqrt(z)) / math.sqrt(z) - 1) / z,
        lambda z: z**1.5 / function(math.sqrt(z)),
    )


def tail(name: str, function: Function, interval: tuple[float, float], terms: int) -> Fit:
    """A function that leaves zero with slope one."""
    return Fit(
        name,
        f"{name}(x) = x + x^2 P(x)",
        interval,
        terms,
        lambda x: (function(x) - x) / (x * x),
        lambda x: x * x / abs(function(x)),
    )


def in_double(
    name: str, use: str, interval: tuple[float, float], terms: int, target: Function
) -> Fit:
    """A factor of a result that is computed in f64."""
    return Fit(name, use, interval, terms, target, lambda x: 1 / target(x), F64_BITS)


FITS = [
    Fit("exp", "exp(x) = P(x)", (-LN2, LN2), 8, math.exp, lambda x: math.exp(-x), fixed=(1, 1)),
    tail("expm1", math.expm1, (-LN2 / 2, LN2 / 2), 5),
    tail("log1p", math.log1p, (math.sqrt(0.5) - 1, math.sqrt(2) - 1), 8),
    odd_tail("sinh", math.sinh, 1, 3),
    odd_tail("asin", math.asin, 0.5, 5),
    odd_tail("atan", math.atan, 1, 8),
    Fit(
        "erf",
        "erf(x) = 1 - exp(-(x + x P(x)))",
        (0, 4),
        8,
        lambda x: -math.log(math.erfc(x)) / x - 1,
        # The floor keeps the far end close enough for erf to reach exactly 1.
        lambda x: x * max(math.erfc(x), 1e-7) / math.erf(x),
    ),
    in_double(
        "erfc",
        "erfc(x) = exp(-x^2) t P(t), where t = 1 / (x + 2.5)",
        (1 / 13, 1 / 2.5),
        10,
        lambda t: math.erfc(1 / t - 2.5) * math.exp((1 / t - 2.5) ** 2) / t,
    ),
    in_double("exp2", "2^x = P(x)", (-0.5, 0.5), 7, lambda x: math.pow(2, x)),
    Fit(
        "log2",
        "log2((1 + s) / (1 - s)) = s P(s^2)",
        (0, (3 - 2 * math.sqrt(2)) ** 2),
        5,
        lambda z: 2 * math.atanh(math.sqrt(z)) / math.sqrt(z) / LN2,
        lambda z: LN2 / 2,
        F64_BITS,
        fixed=(2 / LN2,),  # pow multiplies this error by a hundred
    ),
    in_double(
        "sinpi",
        "sin(pi x) = x P(x^2)",
        (0, 0.251),
        5,
        lambda z: math.sin(math.pi * math.sqrt(z)) / math.sqrt(z),
    ),
]


def minimax(matrix: Vector, wanted: Vector) -> Vector:
    """Lawson's algorithm: least squares, reweighted until the largest residuals are level."""
    scale = np.abs(matrix).max(axis=0)
    matrix = matrix / scale
    emphasis = np.ones_like(wanted)
    solution = np.zeros_like(scale)
    for _ in range(LAWSON_ROUNDS):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(matrix * root[:, None], wanted * root, rcond=None)[0]
        emphasis = emphasis * np.abs(matrix @ solution - wanted)
        emphasis = emphasis / emphasis.max() + 1e-12
    return np.asarray(solution / scale, dtype=np.float64)


def keep_bits(value: float, bits: int) -> float:
    fraction, exponent = math.frexp(value)
    return math.ldexp(round(math.ldexp(fraction, bits)), exponent - bits)


def solve(fit: Fit) -> tuple[list[float], float]:
    """The coefficients, lowest first, and their error. Each is rounded before the rest are fit."""
    low, high = fit.interval
    points = low + (high - low) * (1 - np.cos(np.pi * (np.arange(SAMPLES) + 0.5) / SAMPLES)) / 2
    weights = np.array([fit.weight(x) for x in points])
    wanted = np.array([fit.target(x) for x in points]) * weights
    matrix = np.vander(points, fit.terms, increasing=True) * weights[:, None]
    found = [float(value) for value in fit.fixed]
    while len(found) < fit.terms:
        rest = wanted - matrix[:, : len(found)] @ np.array(found)
        found.append(keep_bits(minimax(matrix[:, len(found) :], rest)[0], fit.bits))
    return found, float(np.abs(matrix @ np.array(found) - wanted).max())


def inverse_pi_pieces(piece_bits: int, count: int) -> list[float]:
    """1 / pi as a sum. All but the last piece are short enough for exact products with an f32."""
    precision = 400
    one = 1 << precision

    def arccot(n: int) -> int:
        terms = (one // pow(n, k) // k for k in range(1, precision, 2))
        return sum(-term if i % 2 else term for i, term in enumerate(terms))

    rest = one * one // (16 * arccot(5) - 4 * arccot(239))
    pieces = []
    for i in range(1, count):
        below = rest % (one >> (piece_bits * i))
        pieces.append((rest - below) / one)
        rest = below
    return [*pieces, rest / one]


def print_table(name: str, comment: str, values: Sequence[float]) -> None:
    print(f"\n/* {comment} */\nstatic const double {name}[] = {{")
    for value in values:
        digits, exponent = value.hex().split("p")
        print(f"    {digits.rstrip('0').rstrip('.')}p{exponent},")
    print("};")


def main() -> None:
    print("/* Written by scripts/fit_math.py. Coefficients start from the constant term. */")
    print("#ifndef TL_LOWERING_MATH_TABLES_H\n#define TL_LOWERING_MATH_TABLES_H")
    print("\n/* clang-format off */")
    for fit in FITS:
        coefficients, error = solve(fit)
        print_table(f"{fit.name}_terms", f"{fit.use}; relative error {error:.1e}", coefficients)
    print_table(
        "inverse_pi", "1 / pi, as a sum of 28-bit pieces and a rest", inverse_pi_pieces(28, 6)
    )
    print("\n/* clang-format on */\n\n#endif")


if __name__ == "__main__":
    main()
