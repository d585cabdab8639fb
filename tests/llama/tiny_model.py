"""Writes small random Llama models as GGUF files, and keeps the weights that they stand for.

    python3 tiny_model.py OUT.gguf

Each block is made from its numbers, so nothing here decodes one as the example does.
"""

import random
import struct
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HEADS, CACHE_HEADS, LAYERS, HIDDEN = 4, 2, 2, 256
EPSILON, ROPE_BASE = 1e-5, 500.0
F32, F16, Q4_0, Q5_0, Q8_0, Q4_K, Q6_K = 0, 1, 2, 6, 8, 12, 14
NORMAL, CONTROL, BYTE = 1, 3, 6

Block = tuple[bytes, list[float]]


def half(dice: random.Random, size: float) -> tuple[bytes, float]:
    stored = struct.pack("<e", dice.uniform(0.5, 1) * dice.choice([-size, size]))
    return stored, struct.unpack("<e", stored)[0]


def nibbles(low: Sequence[int], high: Sequence[int]) -> bytes:
    return bytes(a % 16 + 16 * (b % 16) for a, b in zip(low, high, strict=True))


def floats(code: str) -> Callable[[random.Random], Block]:
    def block(dice: random.Random) -> Block:
        stored = struct.pack(f"<32{code}", *(dice.uniform(-0.15, 0.15) for _ in range(32)))
        return stored, list(struct.unpack(f"<32{code}", stored))

    return block


def q8_0(dice: random.Random) -> Block:
    (stored, scale), q = half(dice, 0.0015), dice.choices(range(-128, 128), k=32)
    return stored + struct.pack("32b", *q), [scale * x for x in q]


def q4_0(dice: random.Random) -> Block:
    (stored, scale), q = half(dice, 0.02), dice.choices(range(16), k=32)
    return stored + nibbles(q[:16], q[16:]), [scale * (x - 8) for x in q]


def q5_0(dice: random.Random) -> Block:
    (stored, scale), q = half(dice, 0.01), dice.choices(range(32), k=32)
    fifth_bits = struct.pack("<I", sum(x // 16 << i for i, x in enumerate(q)))
    return stored + fifth_bits + nibbles(q[:16], q[16:]), [scale * (x - 16) for x in q]


def q4_k(dice: random.Random) -> Block:
    (stored, scale), q = half(dice, 0.0004), dice.choices(range(16), k=256)
    scales, offsets = dice.choices(range(64), k=8), dice.choices(range(64), k=8)
    stored += struct.pack("<e", 8 * scale)
    for six in scales, offsets:
        stored += bytes(six[i] + 64 * (six[i + 4] // 16) for i in range(4))
    stored += nibbles(scales[4:], offsets[4:])
    for at in range(0, 256, 64):
        stored += nibbles(q[at : at + 32], q[at + 32 : at + 64])
    return stored, [scale * (scales[i // 32] * x - 8 * offsets[i // 32]) for i, x in enumerate(q)]


def q6_k(dice: random.Random) -> Block:
    (factor, scale), q = half(dice, 0.0001), dice.choices(range(64), k=256)
    scales = dice.choices(range(-128, 128), k=16)
    stored = nibbles(q[:64], q[64:128]) + nibbles(q[128:192], q[192:])
    for at in [*range(32), *range(128, 160)]:
        stored += bytes([sum(q[at + 32 * k] // 16 * 4**k for k in range(4))])
    stored += struct.pack("16b", *scales) + factor
    return stored, [scale * scales[i // 16] * (x - 32) for i, x in enumerate(q)]


BLOCKS = {F32: floats("f"), F16: floats("e"), Q8_0: q8_0, Q4_0: q4_0, Q5_0: q5_0, Q4_K: q4_k,
          Q6_K: q6_k}  # fmt: skip


@dataclass
class Tensor:
    type: int
    shape: list[int]  # the columns first
    stored: bytes
    rows: list[list[float]]


def matrix(dice: random.Random, type: int, rows: int, columns: int) -> Tensor:
    stored, weights = bytearray(), list[float]()
    while len(weights) < rows * columns:
        block, more = BLOCKS[type](dice)
        stored += block
        weights += more
    cut = [weights[at : at + columns] for at in range(0, len(weights), columns)]
    return Tensor(type, [columns, rows], bytes(stored), cut)


def vector(dice: random.Random, length: int) -> Tensor:
    values = [dice.randrange(32, 128) / 64 for _ in range(length)]
    return Tensor(F32, [length], struct.pack(f"<{length}f", *values), [values])


def encoded(value: Any) -> tuple[int, bytes]:
    """A setting's type, and its bytes."""
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value.encode())) + value.encode()
    if isinstance(value, list):
        type = 5 if isinstance(value[0], int) else encoded(value[0])[0]
        return 9, struct.pack("<IQ", type, len(value)) + b"".join(encoded(x)[1] for x in value)
    if isinstance(value, bool):
        return 7, bytes([value])
    if isinstance(value, int):
        return 4, struct.pack("<I", value)
    return 6, struct.pack("<f", value)


@dataclass
class Model:
    settings: dict[str, Any]
    tensors: dict[str, Tensor]

    def header(self) -> bytes:
        header = b"GGUF" + struct.pack("<IQQ", 3, len(self.tensors), len(self.settings))
        for key, value in self.settings.items():
            type, stored = encoded(value)
            header += encoded(key)[1] + struct.pack("<I", type) + stored
        offset = 0
        for name, t in self.tensors.items():
            rank = len(t.shape)
            header += encoded(name)[1] + struct.pack(f"<I{rank}QIQ", rank, *t.shape, t.type, offset)
            offset += len(t.stored) + -len(t.stored) % 32
        return header

    def file(self) -> bytes:
        parts = [self.header(), *(t.stored for t in self.tensors.values())]
        return b"".join(part + bytes(-len(part) % 32) for part in parts)


def gpt2_vocabulary(splitter: str = "smollm") -> dict[str, Any]:
    """The first 256 tokens are the bytes."""
    hidden = [*range(33), *range(127, 161), 173]
    tokens = [chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in range(256)]
    merges = [
        "h e",
        "Ġ t",
        "Ġt he",
        "t h",
        "a a",
        "1 2",
        "Ġ Ġ",
        "Ã ©",
        "' s",
        "Ġ 1",
        "12 3",
        "123 4",
    ]
    tokens += [merge.replace(" ", "") for merge in merges] + ["zzz", "<end>"]
    kinds = [NORMAL] * (len(tokens) - 1) + [CONTROL]
    return {"model": "gpt2", "pre": splitter, "tokens": tokens, "token_type": kinds,
            "merges": merges, "bos_token_id": len(tokens) - 1}  # fmt: skip


def sentencepiece_vocabulary() -> dict[str, Any]:
    """The first 256 tokens are the bytes."""
    words = ["he", "▁t", "▁the", "th", "aa", "▁", "t", "h", "e", "a", "é"]
    tokens = [f"<0x{byte:02X}>" for byte in range(256)] + words + ["<s>"]
    return {"model": "llama", "tokens": tokens, "scores": [-float(i) for i in range(len(tokens))],
            "token_type": [BYTE] * 256 + [NORMAL] * len(words) + [CONTROL],
            "bos_token_id": len(tokens) - 1}  # fmt: skip


def make_model(
    width: int, types: list[int], vocabulary: dict[str, Any], like_llama3: bool
) -> Model:
    """The matrices take the types in turn. Llama 3 has its own output matrix, and rope_freqs."""
    dice, size, head = random.Random(1), len(vocabulary["tokens"]), width // HEADS
    sizes = {"context_length": 300, "block_count": LAYERS, "embedding_length": width,
             "feed_forward_length": HIDDEN, "attention.head_count": HEADS,
             "attention.head_count_kv": CACHE_HEADS, "attention.layer_norm_rms_epsilon": EPSILON,
             "rope.freq_base": ROPE_BASE}  # fmt: skip
    settings: dict[str, Any] = {"general.architecture": "llama"}
    settings |= {f"llama.{key}": value for key, value in sizes.items()}
    settings |= {f"tokenizer.ggml.{key}": value for key, value in vocabulary.items()}

    layer = {"attn_q": (width, width), "attn_k": (CACHE_HEADS * head, width),
             "attn_v": (CACHE_HEADS * head, width), "attn_output": (width, width),
             "ffn_gate": (HIDDEN, width), "ffn_up": (HIDDEN, width),
             "ffn_down": (width, HIDDEN)}  # fmt: skip
    shapes, lengths = {"token_embd": (size, width)}, {"output_norm": width}
    for i in range(LAYERS):
        shapes |= {f"blk.{i}.{role}": shape for role, shape in layer.items()}
        lengths |= {f"blk.{i}.attn_norm": width, f"blk.{i}.ffn_norm": width}
    if like_llama3:
        shapes["output"], lengths["rope_freqs"] = (size, width), head // 2
    tensors = {name: vector(dice, length) for name, length in lengths.items()}
    for i, (name, shape) in enumerate(shapes.items()):
        tensors[name] = matrix(dice, types[i % len(types)], *shape)
    return Model(settings, {f"{name}.weight": tensor for name, tensor in tensors.items()})


def float_model() -> Model:
    return make_model(64, [F16, F32], sentencepiece_vocabulary(), like_llama3=True)


def block_model() -> Model:
    return make_model(256, [Q6_K, Q4_K, Q8_0, Q4_0, Q5_0], gpt2_vocabulary(), like_llama3=False)


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(block_model().file())
