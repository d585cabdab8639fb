"""A Llama model in plain Python, one token at a time."""

import math
from operator import mul

from tiny_model import CACHE_HEADS, EPSILON, F16, F32, HEADS, LAYERS, ROPE_BASE, Model

Vector = list[float]


def dot(a: Vector, b: Vector) -> float:
    return float(sum(map(mul, a, b)))


def softmax(x: Vector) -> Vector:
    powers = [math.exp(value) for value in x]
    total = sum(powers)
    return [power / total for power in powers]


def cut(x: Vector, length: int) -> list[Vector]:
    return [x[at : at + length] for at in range(0, len(x), length)]


def rounded(x: Vector) -> Vector:
    result = []
    for block in cut(x, 32):
        step = max(map(abs, block)) / 127
        result += [step * round(value / step) for value in block]
    return result


class Reference:
    def __init__(self, model: Model) -> None:
        self.tensors = {name.removesuffix(".weight"): t for name, t in model.tensors.items()}
        self.head: int = model.settings["llama.embedding_length"] // HEADS
        self.pasts: list[list[tuple[list[Vector], list[Vector]]]] = [[] for _ in range(LAYERS)]

    def linear(self, name: str, x: Vector) -> Vector:
        x = x if self.tensors[name].type in (F16, F32) else rounded(x)
        return [dot(row, x) for row in self.tensors[name].rows]

    def norm(self, name: str, x: Vector) -> Vector:
        size = math.sqrt(dot(x, x) / len(x) + EPSILON)
        return [a * gain / size for a, gain in zip(x, self.tensors[name].rows[0], strict=True)]

    def rotated(self, x: Vector, position: int) -> list[Vector]:
        slowing, result = self.tensors.get("rope_freqs"), []
        for i, (a, b) in enumerate(cut(x, 2)):
            pair = i % (self.head // 2)
            angle = position / ROPE_BASE ** (2 * pair / self.head)
            angle /= slowing.rows[0][pair] if slowing else 1
            turned = complex(a, b) * complex(math.cos(angle), math.sin(angle))
            result += [turned.real, turned.imag]
        return cut(result, self.head)

    def attention(self, layer: int, x: Vector) -> Vector:
        past, result = self.pasts[layer], []
        q, k, v = (self.linear(f"blk.{layer}.attn_{part}", x) for part in "qkv")
        queries = self.rotated(q, len(past))
        past.append((self.rotated(k, len(past)), cut(v, self.head)))
        for head, query in enumerate(queries):
            shared = head * CACHE_HEADS // HEADS
            weights = softmax([dot(query, keys[shared]) / math.sqrt(self.head) for keys, _ in past])
            features = zip(*(values[shared] for _, values in past), strict=True)
            result += [dot(weights, list(feature)) for feature in features]
        return self.linear(f"blk.{layer}.attn_output", result)

    def feed_forward(self, layer: int, x: Vector) -> Vector:
        gate, up = (self.linear(f"blk.{layer}.ffn_{part}", x) for part in ("gate", "up"))
        hidden = [g / (1 + math.exp(-g)) * u for g, u in zip(gate, up, strict=True)]
        return self.linear(f"blk.{layer}.ffn_down", hidden)

    def read(self, token: int) -> Vector:
        """The probability of each token to come next."""
        x = self.tensors["token_embd"].rows[token]
        for layer in range(LAYERS):
            for name, part in ("attn", self.attention), ("ffn", self.feed_forward):
                change = part(layer, self.norm(f"blk.{layer}.{name}_norm", x))
                x = [a + b for a, b in zip(x, change, strict=True)]
        output = "output" if "output" in self.tensors else "token_embd"
        return softmax(self.linear(output, self.norm("output_norm", x)))
