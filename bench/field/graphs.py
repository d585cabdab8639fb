"""Draws an ONNX graph from a seed: one operator, or a chain of two to four.

The kinds of operator come first, each as likely as any other. Shapes and attributes are then drawn until they fit
each other and a budget of time, which is estimated from bytes and operations. Nothing here asks either runtime.
"""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from builder import Builder, Fill, Size, normal, value

T = TypeVar("T")
BYTES_PER_S, FLOPS_PER_S, LONGEST_S = 8e9, 8e10, 0.02

BATCHES = (1, 1, 1, 1, 2, 4, 8, 16, 32)
CHANNELS = (1, 3, 8, 16, 24, 32, 48, 64, 96, 128, 144, 192, 256, 320, 512, 960, 1024)
SIDES = (7, 13, 14, 20, 28, 32, 40, 56, 64, 80, 112, 128, 160, 224, 256, 300, 512, 640)
TOKENS = (1, 7, 16, 50, 64, 77, 128, 197, 256, 384, 512, 1024, 1500)
WIDTHS = (4, 10, 16, 64, 80, 128, 256, 384, 512, 576, 768, 1000, 1024, 1536, 2048, 3072, 4096)
HEADS, DEPTHS = (2, 4, 6, 8, 12, 16, 32), (32, 40, 64, 80, 128)
LENGTHS = (50, 100, 256, 500, 1000, 3000, 8400, 16000, 48000)
# The sizes of each axis, and the symbol that an exporter would leave it as.
LAYOUTS: dict[str, list[tuple[Sequence[int], str]]] = {
    "image": [(BATCHES, "batch"), (CHANNELS, ""), (SIDES, "h"), (SIDES, "w")],
    "signal": [(BATCHES, "batch"), (CHANNELS, ""), (LENGTHS, "length")],
    "volume": [((1, 2), "batch"), (CHANNELS, ""), ((4, 8, 16, 32), "depth"), (SIDES, "h"), (SIDES, "w")],
    "pixels": [(BATCHES, "batch"), (SIDES, "h"), (SIDES, "w"), (CHANNELS, "")],
    "tokens": [(BATCHES, "batch"), (TOKENS, "tokens"), (WIDTHS, "")],
    "heads": [(BATCHES, "batch"), (HEADS, ""), (TOKENS, "tokens"), (DEPTHS, "")],
    "scores": [(BATCHES, "batch"), (HEADS, ""), (TOKENS, "queries"), (TOKENS, "keys")],
    "rows": [(TOKENS + LENGTHS, "rows"), (WIDTHS, "")],
    "logits": [(BATCHES, "batch"), ((1000, 21843, 30522, 32000, 50257, 128256), "")],
}


class Unfit(Exception):
    """The operator does not apply to this shape, or the graph is too large."""


def need(condition: object) -> None:
    if not condition:
        raise Unfit


def fixed(size: Size) -> int:
    """For an axis that a weight depends on."""
    need(isinstance(size, int))
    return value(size)


def count(shape: Sequence[Size]) -> int:
    return math.prod(map(value, shape))


def show(shape: Sequence[Size]) -> str:
    return "[" + ",".join(f"?{size[1]}" if isinstance(size, tuple) else str(size) for size in shape) + "]"


def above_zero(rng: np.random.Generator, shape: list[int]) -> np.ndarray:
    return rng.random(shape, np.float32) + np.float32(0.5)


def below(limit: int) -> Fill:
    return lambda rng, shape: rng.integers(0, limit, shape)


class Chain:
    """A graph in the making, whose last value is `x`, of `shape`."""

    def __init__(self, rng: random.Random, symbolic: bool, budget: float):
        self.rng, self.symbolic, self.budget, self.b = rng, symbolic, budget, Builder()
        self.layout = self.pick(*LAYOUTS, "image", "image", "image", "tokens", "tokens")
        sizes = [self.pick(*choices) for choices, _ in LAYOUTS[self.layout]]
        names = [name for _, name in LAYOUTS[self.layout]]
        if "w" in names and self.chance(0.8):
            sizes[names.index("w")] = sizes[names.index("h")]
        only_first = self.chance(0.25)
        self.shape: list[Size] = [(name, size) if symbolic and name and not (axis and only_first) else size
                                  for axis, (name, size) in enumerate(zip(names, sizes, strict=True))]
        self.seconds, self.symbols, self.last = 0.0, 0, False
        self.exact = True  # Whether every runtime has the same bits in x, and so the same order of near ties.
        self.x, self.description = self.input(self.shape), show(self.shape)
        self.outputs = [self.x]

    def pick(self, *choices: T) -> T:
        return self.rng.choice(choices)

    def chance(self, probability: float = 0.5) -> bool:
        return self.rng.random() < probability

    def axis(self) -> int:
        """One that has more than one element."""
        need(axes := [axis for axis, size in enumerate(self.shape) if value(size) > 1])
        return self.pick(*axes)

    def size(self, number: int, *sources: Size) -> Size:
        """It is a new symbol if it derives from one."""
        need(number > 0)
        self.symbols += 1
        return (f"n{self.symbols}", number) if any(isinstance(size, tuple) for size in sources) else number

    def free_size(self, choices: Sequence[int]) -> Size:
        return self.size(self.pick(*choices), ("", 0) if self.symbolic else 0)

    def but(self, axis: int, *sizes: Size) -> list[Size]:
        return [*self.shape[:axis], *sizes, *self.shape[axis + 1:]]

    def spend(self, shape: Sequence[Size], flops: float = 0) -> None:
        self.seconds += 4 * count(shape) / BYTES_PER_S + flops / FLOPS_PER_S
        need(self.seconds <= self.budget)

    def input(self, shape: Sequence[Size], fill: Fill = normal) -> str:
        self.spend(shape)
        return self.b.input(*shape, fill=fill)

    def weight(self, *shape: int, fan_in: int = 1, fill: Fill = normal) -> str:
        self.spend(shape)
        return self.b.weight(*shape, scale=fan_in ** -0.5, fill=fill)

    def spatial(self) -> list[Size]:
        need(self.layout in ("image", "signal", "volume"))
        return self.shape[2:]

    def apply(self, operator: str, *operands: str, shape: Sequence[Size] | None = None, note: str = "",
              flops: float = 0, exact: bool = False, outputs: int = 1, **attributes: Any) -> None:
        """Adds operator(x, *operands). The chain goes on from the first result, and the others are outputs."""
        shape = list(self.shape if shape is None else shape)
        self.spend(shape, flops)
        made = getattr(self.b, operator)(self.x, *operands, outputs=outputs, **attributes)
        self.x, *others = [made] if outputs == 1 else made
        self.outputs = [self.x, *self.outputs[1:], *others]
        words = [note, *(f"{key}={setting}".replace(" ", "") for key, setting in attributes.items())]
        details = " ".join(filter(None, words))
        self.description += f" {operator}{f'({details})' if details else ''}{show(shape) if shape != self.shape else ''}"
        if len(shape) != len(self.shape):
            self.layout = ""
        self.shape, self.exact = shape, self.exact and exact


def unary(c: Chain) -> None:
    operator = c.pick("Relu", "Relu", "Sigmoid", "Tanh", "Erf", "Gelu", "HardSwish", "HardSigmoid", "LeakyRelu", "Elu",
                      "Softplus", "Mish", "Abs", "Neg", "Sin", "Cos", "Clip", "Pow", "Exp", "Sqrt", "Log", "Reciprocal")
    if operator in ("Exp", "Sqrt", "Log", "Reciprocal"):  # Only an input is known to be in their domain.
        need(not c.b.nodes)
        c.b = Builder()
        c.x = c.b.input(*c.shape, fill=above_zero)
    numbers = {"Clip": (0, 6), "Pow": (c.pick(2, 3),)}.get(operator, ())
    c.apply(operator, *(c.b.constant(np.float32(number)) for number in numbers), note=",".join(map(str, numbers)),
            exact=operator in ("Relu", "Abs", "Neg", "Clip"))


def partner(c: Chain) -> list[Size]:
    """A shape that broadcasts to x's."""
    shape = [size if c.chance() else 1 for size in c.shape]
    return shape[c.rng.randrange(len(shape)):]


def binary(c: Chain, shape: list[Size]) -> None:
    operator = c.pick("Add", "Add", "Mul", "Mul", "Sub", "Div", "Max", "Min", "PRelu")
    fill = above_zero if operator == "Div" else normal
    constant = shape != c.shape and all(isinstance(size, int) for size in shape) and c.chance()
    other = c.weight(*map(value, shape), fill=fill) if constant else c.input(shape, fill)
    c.apply(operator, other, note="constant" * constant + show(shape))


def where(c: Chain) -> None:
    shape, scalar = c.pick(c.shape, partner(c)), c.chance()
    kept, c.x = c.x, c.input(shape, lambda rng, sizes: rng.random(sizes) < 0.5)
    c.apply("Where", kept, c.b.constant(np.float32(-4)) if scalar else c.input(c.shape), exact=True,
            note=f"mask{show(shape)}{' scalar' * scalar}")


def cast(c: Chain) -> None:
    need(c.last and c.exact)
    c.apply("Cast", to=c.pick(6, 7, 9, 10, 11))  # i32, i64, bool, f16, f64


def reduce(c: Chain) -> None:
    rank, keep = len(c.shape), c.pick(0, 1)
    axes = c.pick([rank - 1], [c.axis()], [c.axis()], list(range(c.rng.randrange(rank), rank)), sorted({c.axis(), c.axis()}))
    shape = [1 if axis in axes else size for axis, size in enumerate(c.shape) if keep or axis not in axes]
    need(count(shape) < count(c.shape) and (shape or c.last))
    operator = "Reduce" + c.pick("Mean", "Mean", "Sum", "Sum", "Max", "Min", "L2", "SumSquare", "LogSumExp")
    c.apply(operator, c.b.ints(*axes), shape=shape, note=f"axes={show(axes)}", keepdims=keep)


def arg_extreme(c: Chain) -> None:
    need(c.last and c.exact)
    axis = c.axis()
    c.apply(c.pick("ArgMax", "ArgMax", "ArgMin"), shape=c.but(axis), axis=axis, keepdims=0)


def top_k(c: Chain) -> None:
    axis, k, exact = c.pick(len(c.shape) - 1, c.axis()), c.pick(1, 2, 5, 10, 50, 100, 300, 1000), c.exact
    need(k <= value(c.shape[axis]))
    c.apply("TopK", c.b.ints(k), shape=c.but(axis, k), flops=100 * count(c.shape), exact=True, outputs=2, axis=axis)
    if not exact:
        c.outputs.pop()


def cum_sum(c: Chain) -> None:
    axis = c.axis()
    c.apply("CumSum", c.b.constant(np.int64(axis)), note=f"axis={axis}")


def softmax(c: Chain) -> None:
    axis = c.pick(len(c.shape) - 1, c.axis())
    need(value(c.shape[axis]) > 1)
    c.apply(c.pick("Softmax", "Softmax", "LogSoftmax"), axis=axis)


def row_norm(c: Chain) -> None:
    need((width := fixed(c.shape[-1])) > 3)
    if c.chance(0.8):
        c.apply("LayerNormalization", c.weight(width), c.weight(width))
    else:
        c.apply("LpNormalization")


def channel_norm(c: Chain) -> None:
    need(count(c.spatial()) > 3)
    channels, operator = fixed(c.shape[1]), c.pick("Batch", "Instance", "Group")
    if operator == "Group":  # as PyTorch exports it
        groups, shape, layout, sizes = c.pick(4, 8, 32), c.shape, c.layout, c.b.Shape(c.x)
        need(channels % groups == 0)
        c.apply("Reshape", c.b.ints(0, groups, -1),
                shape=[shape[0], groups, c.size(count(shape[1:]) // groups, *shape[1:])])
        c.apply("InstanceNormalization", c.weight(groups), c.weight(groups))
        c.apply("Reshape", sizes, shape=shape)
        c.layout = layout
    else:
        moments = [c.weight(channels), c.weight(channels, fill=above_zero)] if operator == "Batch" else []
        c.apply(f"{operator}Normalization", c.weight(channels), c.weight(channels), *moments)


def mat_mul(c: Chain) -> None:
    need(len(c.shape) > 1)
    if c.chance(0.6):
        k, n = fixed(c.shape[-1]), c.pick(*WIDTHS)
        c.apply("MatMul", c.weight(k, n, fan_in=k), shape=[*c.shape[:-1], n], note="constant", flops=2 * count(c.shape) * n)
    else:
        other = [*c.shape[:-2], c.shape[-1], c.pick(c.free_size(TOKENS), c.pick(*DEPTHS))]
        c.apply("MatMul", c.input(other), shape=[*c.shape[:-1], other[-1]], note=show(other),
                flops=2 * count(c.shape) * value(other[-1]))


def gemm(c: Chain) -> None:
    need(len(c.shape) == 2)
    k, n, transposed = fixed(c.shape[1]), c.pick(*WIDTHS), c.pick(0, 1, 1)
    c.apply("Gemm", c.weight(*((n, k) if transposed else (k, n)), fan_in=k), c.weight(n), shape=[c.shape[0], n],
            flops=2 * count(c.shape) * n, transB=transposed)


def einsum(c: Chain) -> None:
    equation = c.pick("bhqd,bhkd->bhqk", "bqhd,bkhd->bhqk", "bhqk,bhkd->bhqd", "bchw,bqc->bqhw", "bhwc,hkc->bhwk",
                      "btd,dhk->bthk", "btd,bsd->bts", "btd,btd->bt", "btd,bt->bd", "ij,kj->ik", "bi,bj->bij", "ij,j->i")
    ours, theirs, result = equation.replace("->", ",").split(",")
    need(len(ours) == len(c.shape))
    sizes = {letter: c.pick(c.free_size(TOKENS), c.pick(*HEADS, *DEPTHS)) for letter in theirs}
    sizes |= zip(ours, c.shape, strict=True)
    other = [sizes[letter] for letter in theirs]
    c.apply("Einsum", c.input(other), shape=[sizes[letter] for letter in result], note=show(other),
            flops=2 * count(list(sizes.values())), equation=equation)


def window(c: Chain, kernel: list[int], stride: int, dilation: int = 1) -> tuple[list[Size], dict[str, Any]]:
    """The result's spatial sizes, and the attributes."""
    padded, rank = c.chance(0.8), len(kernel)
    pads = [dilation * (k - 1) // 2 * padded for k in kernel]
    sizes = [c.size((value(size) + 2 * pad - dilation * (k - 1) - 1) // stride + 1, size)
             for size, k, pad in zip(c.spatial(), kernel, pads, strict=True)]
    attributes = {"strides": [stride] * rank, "dilations": [dilation] * rank, "pads": pads * 2}
    used = {"strides": stride > 1, "dilations": dilation > 1, "pads": any(pads)}
    return sizes, {"kernel_shape": kernel} | {key: attributes[key] for key in attributes if used[key]}


def conv(c: Chain, kind: str) -> None:
    rank, channels, filters = len(c.spatial()), fixed(c.shape[1]), c.pick(*CHANNELS)
    groups = {"depthwise": channels, "grouped": c.pick(2, 4, 8, 32)}.get(kind, 1)
    filters = channels * c.pick(1, 1, 1, 2) if kind == "depthwise" else filters
    need(channels % groups == 0 and filters % groups == 0)
    kernel, stride, dilation = [c.pick(3, 3, 3, 5, 7)] * rank, c.pick(1, 1, 2), 1
    if kind == "pointwise":
        kernel, stride = [1] * rank, c.pick(1, 1, 1, 2)
    elif kind == "dense" and c.chance(0.15):  # patches
        stride = c.pick(2, 4, 16)
        kernel = [stride] * rank
    elif rank > 1 and c.chance(0.1):
        kernel[c.rng.randrange(rank)] = 1
    elif stride == 1 and c.chance(0.25):
        dilation = c.pick(2, 4, 6)
    sizes, attributes = window(c, kernel, stride, dilation)
    shape, fan_in = [c.shape[0], filters, *sizes], channels // groups * math.prod(kernel)
    c.apply("Conv", c.weight(filters, channels // groups, *kernel, fan_in=fan_in), *([c.weight(filters)] if c.chance(0.7) else []),
            shape=shape, flops=2 * count(shape) * fan_in, **attributes | ({"group": groups} if groups > 1 else {}))


def conv_transpose(c: Chain) -> None:
    rank, channels, filters = len(c.spatial()), fixed(c.shape[1]), c.pick(*CHANNELS)
    k, stride, pad = c.pick((2, 2, 0), (4, 2, 1), (3, 2, 1), (3, 1, 1), (16, 8, 4) if rank == 1 else (4, 4, 0))
    sizes = [c.size((value(size) - 1) * stride + k - 2 * pad, size) for size in c.spatial()]
    c.apply("ConvTranspose", c.weight(channels, filters, *[k] * rank, fan_in=channels), c.weight(filters),
            shape=[c.shape[0], filters, *sizes], flops=2 * count(c.shape) * filters * k ** rank,
            kernel_shape=[k] * rank, strides=[stride] * rank, pads=[pad] * 2 * rank)


def pool(c: Chain) -> None:
    rank, kind = len(c.spatial()), c.pick("Max", "Average")
    if c.chance(0.25):
        c.apply(f"Global{kind}Pool", shape=[*c.shape[:2], *[1] * rank])
    else:
        k, stride = c.pick((2, 2), (2, 2), (3, 2), (3, 2), (3, 1), (5, 1), (9, 1), (4, 4), (7, 7))
        sizes, attributes = window(c, [k] * rank, stride)
        shape = [*c.shape[:2], *sizes]
        c.apply(f"{kind}Pool", shape=shape, flops=8 * count(shape) * k ** rank, exact=kind == "Max", **attributes)


def resize(c: Chain) -> None:
    rank, scale = len(c.spatial()), c.pick(2, 2, 2, 4, 0.5, 1.5)
    mode = c.pick("nearest", "nearest", "linear", "linear", "cubic" if rank == 2 else "linear")
    attributes: dict[str, Any] = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    if mode != "nearest":
        attributes = {"coordinate_transformation_mode": c.pick("half_pixel", "half_pixel", "align_corners")}
    need(all(value(size) * scale % 1 == 0 for size in c.spatial()))
    shape = [*c.shape[:2], *(c.size(int(value(size) * scale), size) for size in c.spatial())]
    c.apply("Resize", "", c.b.constant(np.array([1, 1, *[scale] * rank], np.float32)), shape=shape,
            flops=50 * count(shape), mode=mode, **attributes)


def pad(c: Chain) -> None:
    axes = range(2, len(c.shape)) if c.layout in ("image", "volume") and c.chance(0.8) else [c.axis()]
    width, rank = c.pick(1, 1, 2, 3, 8), len(c.shape)
    before, after = c.pick((width, width), (width, width), (0, width), (width, 0))
    need(all(value(c.shape[axis]) > width for axis in axes))
    pads = [amount * (axis in axes) for amount in (before, after) for axis in range(rank)]
    shape = [c.size(value(size) + before + after, size) if axis in axes else size for axis, size in enumerate(c.shape)]
    c.apply("Pad", c.b.ints(*pads), shape=shape, note=show(pads), exact=True,
            mode=c.pick("constant", "constant", "reflect", "edge"))


def concat(c: Chain) -> None:
    axis, others = c.rng.randrange(len(c.shape)), c.pick(1, 1, 1, 2, 3, 7, 25)
    ours = c.shape[axis]
    theirs = c.pick(ours, ours, c.size(max(1, value(ours) // 2), ours), 1)
    c.apply("Concat", *(c.input(c.but(axis, theirs)) for _ in range(others)), exact=True, axis=axis,
            shape=c.but(axis, c.size(value(ours) + others * value(theirs), ours)),
            note=f"{others}x{show(c.but(axis, theirs))}")


def split(c: Chain) -> None:
    axis, parts = c.axis(), c.pick(2, 2, 3, 4, 8)
    need(value(size := c.shape[axis]) % parts == 0)
    c.apply("Split", shape=c.but(axis, c.size(value(size) // parts, size)), exact=True, outputs=parts, axis=axis,
            num_outputs=parts)


def slice_(c: Chain) -> None:
    axis, end = c.axis(), 2 ** 63 - 1
    half = value(size := c.shape[axis]) // 2
    start, stop, step = c.pick((0, half, 1), (half, end, 1), (1, end, 1), (0, -1, 1), (-1, end, 1), (0, end, 2),
                               (1, end, 2), (-1, -end, -1))
    c.apply("Slice", *map(c.b.ints, (start, stop, axis, step)), exact=True,
            shape=c.but(axis, c.size(len(range(value(size))[start:stop:step]), size)),
            note=f"axis={axis} {start}:{'' if abs(stop) == end else stop}:{step}")


def transpose(c: Chain) -> None:
    order = c.rng.sample(range(len(c.shape)), len(c.shape))
    if len(order) > 2 and c.chance(0.8):  # The batch mostly stays first.
        order = [0, *(axis for axis in order if axis)]
    need(order != sorted(order))
    c.apply("Transpose", shape=[c.shape[axis] for axis in order], exact=True, perm=order)
    c.layout = "image" if c.layout == "pixels" and order == [0, 3, 1, 2] else ""


def reshape(c: Chain) -> None:
    if c.chance():
        need(len(c.shape) > 2)
        kept = c.rng.randrange(1, len(c.shape) - 1)
        target, rest = [-1], [c.size(count(c.shape[kept:]), *c.shape[kept:])]
    else:
        kept, parts = len(c.shape) - 1, c.pick(*HEADS)
        need(kept < 4 and fixed(c.shape[-1]) % parts == 0)
        target = [parts, fixed(c.shape[-1]) // parts]
        rest = list(target)
    c.apply("Reshape", c.b.ints(*[0] * kept, *target), shape=[*c.shape[:kept], *rest], exact=True)


def shuffle_pixels(c: Chain) -> None:
    need(len(sides := c.spatial()) == 2)
    channels, block, scale = fixed(c.shape[1]), c.pick(2, 2, 4), c.pick(1, -1)
    need(channels % block ** 2 == 0 if scale > 0 else all(value(side) % block == 0 for side in sides))
    shape = [c.shape[0], int(channels / block ** (2 * scale)), *(c.size(int(value(s) * block ** scale), s) for s in sides)]
    attributes: dict[str, Any] = {"mode": c.pick("CRD", "DCR")} if scale > 0 else {}
    c.apply("DepthToSpace" if scale > 0 else "SpaceToDepth", shape=shape, exact=True, blocksize=block, **attributes)


def tile(c: Chain) -> None:
    repeats = [c.pick(1, 1, 1, 2, 3, 8) for _ in c.shape]
    need(max(repeats) > 1)
    c.apply("Tile", c.b.ints(*repeats), exact=True,
            shape=[size if n == 1 else c.size(value(size) * n, size) for size, n in zip(c.shape, repeats, strict=True)])


def expand(c: Chain) -> None:
    need(len(c.shape) < 5)
    axis, n = c.rng.randint(0, len(c.shape)), c.pick(2, 3, 4, 8, 32)
    c.apply("Unsqueeze", c.b.ints(axis), shape=[*c.shape[:axis], 1, *c.shape[axis:]], exact=True)
    c.apply("Expand", c.b.ints(*(n if k == axis else 1 for k in range(len(c.shape)))), shape=c.but(axis, n), exact=True)


def gather(c: Chain) -> None:
    axis = c.pick(0, c.axis())
    need((limit := value(c.shape[axis])) > 1)
    index = c.pick([], [c.free_size(TOKENS)], [c.free_size(BATCHES), c.free_size(TOKENS)])
    need(0 < len(c.but(axis, *index)) < 6)
    c.apply("Gather", c.input(index, below(limit)), shape=c.but(axis, *index), exact=True, axis=axis)


def gather_elements(c: Chain) -> None:
    axis = c.axis()
    shape = c.but(axis, c.pick(c.shape[axis], 1, c.free_size(TOKENS)))
    c.apply("GatherElements", c.input(shape, below(value(c.shape[axis]))), shape=shape, exact=True, axis=axis)


def points(c: Chain) -> tuple[str, list[Size]]:
    """Distinct indices into x's leading axes, and the shape of what they select."""
    depth, n = c.rng.randint(1, len(c.shape)), c.free_size(TOKENS + LENGTHS)
    leading = list(map(value, c.shape[:depth]))
    need(value(n) <= count(leading))

    def fill(rng: np.random.Generator, _: list[int]) -> np.ndarray:
        return np.stack(np.unravel_index(rng.choice(count(leading), value(n), replace=False), leading), -1)
    return c.input([n, depth], fill), [n, *c.shape[depth:]]


def gather_nd(c: Chain) -> None:
    index, shape = points(c)
    c.apply("GatherND", index, shape=shape, exact=True)


def scatter_nd(c: Chain) -> None:
    index, shape = points(c)
    c.apply("ScatterND", index, c.input(shape), note=show(shape), reduction=c.pick("none", "none", "add"))


def scatter_elements(c: Chain) -> None:
    axis, reduction = c.axis(), c.pick("none", "add", "max")
    limit, shape = value(c.shape[axis]), c.but(axis, c.free_size(TOKENS))
    need(reduction != "none" or value(shape[axis]) <= limit)

    def distinct(rng: np.random.Generator, sizes: list[int]) -> np.ndarray:
        line = [-1 if k == axis else 1 for k in range(len(sizes))]
        starts = rng.integers(0, limit, [1 if k == axis else size for k, size in enumerate(sizes)])
        return (starts + rng.choice(limit, sizes[axis], replace=False).reshape(line)) % limit
    c.apply("ScatterElements", c.input(shape, distinct if reduction == "none" else below(limit)), c.input(shape),
            note=show(shape), flops=200 * count(shape), axis=axis, reduction=reduction)


def triangle(c: Chain) -> None:
    need(len(c.shape) > 1 and min(map(value, c.shape[-2:])) > 1)
    c.apply("Trilu", exact=True, upper=c.pick(0, 1))


KINDS: list[Callable[[Chain], None]] = [
    unary, lambda c: binary(c, c.shape), lambda c: binary(c, partner(c)), where, cast,
    reduce, arg_extreme, top_k, cum_sum, softmax, row_norm, channel_norm, mat_mul, gemm, einsum,
    lambda c: conv(c, "dense"), lambda c: conv(c, "pointwise"), lambda c: conv(c, "depthwise"),
    lambda c: conv(c, "grouped"), conv_transpose, pool, resize, pad, concat, split, slice_, transpose, reshape,
    shuffle_pixels, tile, expand, gather, gather_elements, gather_nd, scatter_nd, scatter_elements, triangle]


def draw(seed: int) -> Chain:
    rng = random.Random(seed)
    length = rng.choice((1, 1, 1, 2, 3, 4))
    while True:  # Some kinds cannot follow each other at any shape.
        kinds, budget = rng.choices(KINDS, k=length), LONGEST_S * rng.choice((1, 1, 0.1, 0.01))
        for _ in range(200):
            try:
                chain = Chain(rng, seed % 2 == 1, budget)
                for position, kind in enumerate(kinds, 1):
                    chain.last = position == length
                    kind(chain)
                return chain
            except Unfit:
                pass
