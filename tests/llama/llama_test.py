"""examples/llama agrees with a reference on small models, and refuses what it cannot run.

python3 llama_test.py PROGRAM [TEST]...
"""

import math
import random
import subprocess
import sys
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path
from typing import Any

import tiny_model
from reference import Reference
from tiny_model import Model, gpt2_vocabulary, sentencepiece_vocabulary

PROGRAM = Path(sys.argv.pop(1)).resolve()
FLOATS, BLOCKS = tiny_model.float_model(), tiny_model.block_model()
TEXT = "Quiz: the café's 12 owls"


def run(file: bytes, command: str, text: str, *options: str) -> subprocess.CompletedProcess[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.gguf").write_bytes(file)
        Path(folder, "text").write_bytes(text.encode(errors="surrogateescape"))
        words = [*options, "model.gguf", command, text if command == "generate" else "text"]
        return subprocess.run([str(PROGRAM), *words], cwd=folder, capture_output=True, timeout=300)


def output(model: Model, command: str, text: str, *options: str) -> bytes:
    result = run(model.file(), command, text, *options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def tokens_of(model: Model, text: str) -> list[int]:
    return [int(number) for number in output(model, "tokens", text).split()]


def with_settings(model: Model, changes: dict[str, Any]) -> Model:
    """None removes a setting."""
    settings = {key: x for key, x in (model.settings | changes).items() if x is not None}
    return replace(model, settings=settings)


def with_tensor(name: str, **changes: Any) -> Model:
    tensor = replace(BLOCKS.tensors.get(name, BLOCKS.tensors["output_norm.weight"]), **changes)
    return replace(BLOCKS, tensors=BLOCKS.tensors | {name: tensor})


class Results(unittest.TestCase):
    def check_perplexity(self, model: Model, text: str, tolerance: float) -> None:
        tokens, reference = tokens_of(model, text), Reference(model)
        chances = [reference.read(a)[b] for a, b in zip(tokens, tokens[1:], strict=False)]
        scored = chances[len(tokens) // 2 :]
        _, perplexity, _, count, _ = output(model, "perplexity", text).split()
        self.assertEqual(int(count), len(scored))
        wanted = math.prod(scored) ** (-1 / len(scored))
        self.assertAlmostEqual(float(perplexity) / wanted, 1, delta=tolerance)

    def test_perplexity_of_floats(self) -> None:
        self.check_perplexity(FLOATS, TEXT, 1e-4)

    def test_perplexity_of_blocks(self) -> None:
        # An activation near a tie may round the other way, which moves all that follows.
        self.check_perplexity(BLOCKS, TEXT, 0.02)

    def test_perplexity_of_blocks_in_a_run_of_one_token(self) -> None:
        self.check_perplexity(BLOCKS, "owls", 0.05)

    def test_decoding_follows_a_prompt_of_several_runs_until_the_context_is_full(self) -> None:
        prompt = "".join(random.Random(1).choices("bcdfgijklmnopqrs", k=256))
        tokens, reference, wanted = tokens_of(FLOATS, prompt), Reference(FLOATS), b""
        chances = [reference.read(token) for token in tokens][-1]
        for _ in range(6):
            token = chances.index(max(chances))
            spelled = FLOATS.settings["tokenizer.ggml.tokens"][token].replace("▁", " ")
            wanted += bytes([token]) if token < 256 else spelled.encode()
            chances = reference.read(token)
        model = with_settings(FLOATS, {"llama.context_length": len(tokens) + 5})
        self.assertEqual(output(model, "generate", prompt), wanted + b"\n")


class Tokens(unittest.TestCase):
    def check(self, vocabulary: dict[str, Any], text: str, wanted: str) -> None:
        settings = {f"tokenizer.ggml.{key}": value for key, value in vocabulary.items()}
        model = Model({"general.architecture": "llama"} | settings, {})
        self.assertEqual(" ".join(vocabulary["tokens"][t] for t in tokens_of(model, text)), wanted)

    def test_gpt2(self) -> None:
        self.check(gpt2_vocabulary("gpt-2"), "the the aaa's é日<end>zzz\n",
                   "t he Ġthe Ġ aa a 's Ġ Ã© æ Ĺ ¥ <end> z z z Ċ")  # fmt: skip

    def test_each_splitter(self) -> None:
        self.check(gpt2_vocabulary("gpt-2"), "zzz  1234", "z z z Ġ Ġ 1234")
        self.check(gpt2_vocabulary("smollm"), "zzz  1234", "z z z ĠĠ 1 2 3 4")
        self.check(gpt2_vocabulary("llama-bpe"), "zzz  1234", "<end> zzz Ġ Ġ 123 4")

    def test_sentencepiece(self) -> None:
        self.check(sentencepiece_vocabulary(), "the aaa é日<s>th",
                   "<s> ▁the ▁ aa a ▁ é <0xE6> <0x97> <0xA5> <s> ▁t h")  # fmt: skip


class Refusals(unittest.TestCase):
    def check(self, file: bytes, message: str, prompt: str = "hello") -> None:
        result = run(file, "generate", prompt)
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertRegex(result.stderr.decode(errors="replace"), f"^llama: .*{message}")

    def test_other_files(self) -> None:
        self.check(b"", "not a GGUF file")
        self.check(b"version https://git-lfs", "not a GGUF file")
        self.check(b"GGUF\1" + BLOCKS.file()[5:], "version 1")

    def test_truncated_files(self) -> None:
        file, header = BLOCKS.file(), len(BLOCKS.header())
        for length in [*range(4, 30), *range(30, header + 200, 97), len(file) // 2, len(file) - 1]:
            self.check(file[:length], "truncated")

    def test_settings(self) -> None:
        for key, value, message in [
            ("general.architecture", "gemma", "architecture is 'gemma'"),
            ("general.alignment", 0, "alignment is 0"),
            ("tokenizer.ggml.model", "bert", "tokenizer is 'bert'"),
            ("tokenizer.ggml.pre", "qwen2", "splits words as 'qwen2'"),
            ("tokenizer.ggml.token_type", [1, 1], "token_type is missing or too short"),
            ("tokenizer.ggml.merges", [1], "merges has the wrong type"),
            ("llama.block_count", None, "block_count is missing"),
            ("llama.block_count", 1 << 24, "no tensor blk.2.attn_norm"),
            ("llama.block_count", 1, "tensor blk.1.attn_norm.weight is not supported"),
            ("llama.attention.head_count", 0, "head_count is 0"),
            ("llama.embedding_length", 512, "settings call for 270 by 512"),
            ("llama.rope.scaling.type", "yarn", "scaled rotary"),
            ("llama.rope.dimension_count", 32, "partial"),
        ]:
            with self.subTest(key):
                self.check(with_settings(BLOCKS, {key: value}).file(), message)

    def test_tensors(self) -> None:
        self.check(
            with_tensor("blk.1.ffn_up.weight", type=13).file(), "ffn_up.weight has the type 13"
        )
        self.check(with_tensor("blk.0.attn_q.bias").file(), "attn_q.bias is not supported")
        self.check(with_tensor("output_norm.weight", shape=[1 << 63, 2]).file(), "settings call")
        self.check(with_tensor("output_norm.weight", stored=b"\xff" * 1024).file(), "damaged")

    def test_prompts(self) -> None:
        self.check(BLOCKS.file(), "the prompt has 301 tokens.* holds 300", "x" * 301)
        self.check(BLOCKS.file(), "the prompt is empty", "")
        self.check(BLOCKS.file(), "UTF-8", "caf\udce9")

    def test_no_damage_to_the_header_is_a_crash(self) -> None:
        # The spare tensor stops the run before the compile, which would take most of the time.
        model, dice = with_tensor("spare"), random.Random(0)
        intact, header = model.file(), len(model.header())
        for _ in range(200):
            file = bytearray(intact)
            file[dice.randrange(header)] = dice.choice([0, 1, 9, 0x80, 0xFF])
            self.check(bytes(file), "")


unittest.main()
