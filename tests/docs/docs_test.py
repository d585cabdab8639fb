"""The manual's C examples compile, and its loops and stages are what the compiler prints.

docs/testing.md gives the rule for each kind of block.
"""

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(.*)\n((?s:.*?))^```$", re.M)
HEADING = "tenlo schedule 1\nkernel0\n"
FORMULA_HOST = """#include <stdio.h>
#include <tenlo/tenlo.h>
int main(int argc, char **argv)
{
    tl_context *cx = tl_context_create();
    tl_notation(cx, argv[argc - 1], NULL, (tl_list){0});
    tl_status status = tl_context_status(cx);
    fputs(tl_last_error(), stderr);
    tl_context_free(cx);
    return status;
}
"""

# The part of the build that an example needs, by a line of its text.
NEEDS = {
    "#include <cuda.h>": "CUDA",
    "#include <tenlo/dlpack.h>": "DLPACK",
    "#include <tenlo/mpi.h>": "MPI",
    '#include "ranker.h"': "LLVM",
}
CHECKED = {"c", "output", "steps", "stage", "schedule", "tl"}
UNCHECKED = {"", "sh", "cmake", "python", "pycon"}  # tests/python/test_docs.py runs the last two


class Block(NamedTuple):
    page: Path
    line: int
    kind: str
    words: list[str]  # those after the kind
    text: str

    def __repr__(self) -> str:
        return f"{self.page.relative_to(ROOT)}:{self.line}"


def blocks_of(page: Path) -> list[Block]:
    text, blocks = page.read_text(), []
    for fence in FENCE.finditer(text):
        kind, *words = fence[1].split(" ")
        blocks.append(Block(page, text.count("\n", 0, fence.start()) + 2, kind, words, fence[2]))
    return blocks


BLOCKS = [block for page in PAGES for block in blocks_of(page)]


def run(*command: str | Path, stdin: str = "") -> str:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)
    if done.returncode != 0:
        raise AssertionError(f"{command[0]} exited with {done.returncode}:\n{done.stderr}")
    return done.stdout


def compile_c(source: str, *flags: str | Path) -> None:
    includes = [f"-I{ROOT / 'include'}", *(f"-idirafter{folder}" for folder in OPTIONS.include)]
    warnings = ["-Wall", "-Werror", "-Wno-unknown-pragmas"]
    command = [*shlex.split(OPTIONS.cc), "-std=c11", *warnings, *includes]
    run(*command, "-xc", "-", "-xnone", *flags, stdin=source)


def compile_fragment(text: str, *flags: str) -> None:
    """Its includes and static functions stay outside the function that holds the rest."""
    outer = re.compile(r"^#include.*\n|^static .*\}\n|^static .*\)\n\{\n(?s:.*?)^\}\n", re.M)
    source = "".join(outer.findall(text)) + f"void fragment(void)\n{{\n{outer.sub('', text)}}}\n"
    prelude = f"-include{HERE / 'fragment.h'}"
    compile_c(source, "-fsyntax-only", "-Wno-unused", prelude, *flags)


def is_excerpt(shown: str, printed: str) -> bool:
    """Whether `printed` has these lines in a row, at any one depth. `...` stands for the rest of a
    line, and on a line of its own for any lines."""
    lines = textwrap.dedent(shown).strip("\n").splitlines()
    for indent in range(0, 40, 2):
        pattern = ""
        for line in lines:
            if line.strip() == "...":
                pattern += r"(?:.*\n)*?"
            else:
                line = (" " * indent + line).rstrip()
                pattern += re.escape(line).replace(re.escape("..."), ".*") + r"\n"
        if lines and re.search("^" + pattern, printed, re.M):
            return True
    return False


def skipped(block: Block, what: str, part: str | None) -> bool:
    if part in OPTIONS.without:
        print(f"\nskipped: {what} {block}, since TENLO_WITH_{part} is off")
    return part in OPTIONS.without


class Manual(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def all(self, kind: str) -> list[Block]:
        blocks = [block for block in BLOCKS if block.kind == kind]
        self.assertTrue(blocks, f"found no block of the kind {kind}")
        return blocks

    def assert_excerpt(self, shown: str, printed: str) -> None:
        self.assertTrue(
            is_excerpt(shown, printed), f"it shows\n{shown}\nbut tenlo prints\n{printed}"
        )

    def test_no_block_escapes(self) -> None:
        for block in BLOCKS:
            with self.subTest(block):
                self.assertIn(block.kind, CHECKED | UNCHECKED)
                if block.kind in UNCHECKED:
                    self.assertNotRegex(block.text, r"\btl_\w+\(|#include|tenlo schedule \d")

    def test_c_fragments_compile(self) -> None:
        if "LLVM" not in OPTIONS.without:
            run(OPTIONS.show, self.folder)
        for block in self.all("c"):
            part = next((part for line, part in NEEDS.items() if line in block.text), None)
            if "int main(" not in block.text and not skipped(block, "compiling", part):
                with self.subTest(block):
                    compile_fragment(block.text, f"-I{self.folder}")

    def test_c_programs_run(self) -> None:
        program, library = self.folder / "program", OPTIONS.library
        programs = [block for block in self.all("c") if "int main(" in block.text]
        self.assertEqual(len(programs), len(self.all("output")), "each has one block of output")
        for block, output in zip(programs, self.all("output"), strict=True):
            with self.subTest(block):
                compile_c(block.text, library, f"-Wl,-rpath,{library.parent}", "-o", program)
                if not skipped(block, "running", "LLVM"):
                    self.assertEqual(run("env", "-C", self.folder, program), output.text)

    def test_formulas_build(self) -> None:
        program, library = self.folder / "formula", OPTIONS.library
        compile_c(FORMULA_HOST, library, f"-Wl,-rpath,{library.parent}", "-o", program)
        for block in self.all("tl"):
            with self.subTest(block):
                run(program, block.text)
        self.assertRaises(AssertionError, run, program, "output y[i] = absent[i]")

    def test_steps_give_the_loops_shown(self) -> None:
        for block in self.all("steps"):
            with self.subTest(block):
                head, picture = block.text.split("\n\n", 1)
                steps, rows = head.splitlines(), picture.splitlines()
                cut = next(row.index("=>") for row in rows if "=>" in row)
                before = "\n".join(row[:cut] for row in rows).rstrip()
                after = "\n".join(row[cut + 2 :] for row in rows).rstrip()
                for shown, applied in (before, steps[:-1]), (after, steps):
                    printed = run(OPTIONS.show, *block.words, HEADING + "\n".join(applied))
                    self.assert_excerpt(shown, printed)

    def test_stages_are_as_shown(self) -> None:
        for block in self.all("stage"):
            with self.subTest(block):
                no_steps = [HEADING] if block.words[-1] == "nests" else []
                self.assert_excerpt(block.text, run(OPTIONS.show, *block.words, *no_steps))

    def test_schedules_are_applied(self) -> None:
        """A stale fingerprint is no error, so the steps must come back in the printed schedule."""
        for block in self.all("schedule"):
            with self.subTest(block):
                printed = run(OPTIONS.show, *block.words, "schedule", block.text)
                steps = re.split(r"^kernel0.*\n", block.text, flags=re.M)[1]
                self.assert_excerpt(steps, printed)

    def test_links_lead_somewhere(self) -> None:
        for page in PAGES:
            prose = FENCE.sub("", page.read_text())
            for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
                with self.subTest(f"{page.name}: {path}#{anchor}"):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    if anchor:
                        titles = re.findall(r"^#+ (.*)", FENCE.sub("", target.read_text()), re.M)
                        names = [
                            re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles
                        ]
                        self.assertIn(anchor, names)

    def test_planted_mistakes_are_caught(self) -> None:
        compile_fragment("tl_relu(cx, x);\n")
        for fragment in "tl_absent(cx, x);\n", "tl_relu(x, cx);\n", "tl_relu(cx, y);\n":
            self.assertRaises(AssertionError, compile_fragment, fragment)
        nests = [OPTIONS.show, "negate", "x86-64", "nests"]
        self.assertRaises(AssertionError, run, *nests, HEADING + "split j9 by 4")
        printed = run(*nests, HEADING)
        self.assertTrue(is_excerpt("for i0 < 6\n  for j1 < 10", printed))
        for shown in "for i0 < 6\nfor j1 < 10", "for j1 < 1", "":
            self.assertFalse(is_excerpt(shown, printed))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cc", default="cc", help="the compiler, with its flags")
    parser.add_argument("--library", type=Path, required=True, help="libtenlo.so")
    parser.add_argument("--show", required=True, help="show.c, built")
    parser.add_argument("--include", action="append", default=[], help="a folder of headers")
    parser.add_argument("--without", action="append", default=[], choices=NEEDS.values())
    OPTIONS, others = parser.parse_known_args()
    unittest.main(argv=[sys.argv[0], *others])
