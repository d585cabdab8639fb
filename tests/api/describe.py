#!/usr/bin/env python3
"""Prints what the public headers promise, one name to a line. To record a release:

tests/api/describe.py > tests/api/released/VERSION.txt
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMPILER = [os.environ.get("CC", "cc"), "-std=c11"]
EXPORTED = '__attribute__((visibility("default")))'
# In the headers, but not for hosts to use.
HELPERS = {"TL_API", "TL_SIZED", "tl_mpi_run", "tl_mpi_type"}
# They are replaced by empty files, so that the description does not depend on the machine.
FOREIGN_HEADERS = ["mpi.h", "dlpack/dlpack.h"]

# A name and what it is. A number that only the compiler knows is a C expression in backticks.
Fact = tuple[str, str]


def run(command: list[str], source: str = "") -> str:
    done = subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout


def preprocess(include: Path, scratch: Path) -> dict[str, list[str]]:
    """The lines of each header as C sees them, with their #defines."""
    for name in FOREIGN_HEADERS:
        (scratch / name).parent.mkdir(exist_ok=True)
        (scratch / name).touch()
    lines: dict[str, list[str]] = {path.name: [] for path in sorted(include.glob("tenlo/*.h"))}
    source = "".join(f"#include <tenlo/{name}>\n" for name in lines)
    text = run([*COMPILER, "-E", "-dD", f"-I{include}", f"-I{scratch}", "-xc", "-"], source)
    current: list[str] = []
    for line in text.splitlines():
        if marker := re.match(r'# \d+ "(.*)"', line):
            path = Path(marker[1])
            current = lines[path.name] if path.parent == include / "tenlo" else []
        else:
            current.append(line)
    return lines


def spell(c: str) -> str:
    """With the same spacing whatever the compiler and the layout."""
    text = " ".join(re.findall(r"\w+|\S", c.replace("_Bool", "bool")))
    return re.sub(r"(?<=[(\[{*.-]) | (?=[)\]},])|(?<=\)) (?=[({])", "", text)


def type_of(declaration: str) -> str:
    """A declaration without the names in it, which are free to change."""
    return spell(re.sub(r"(?<=[\w*])\s*\b[a-zA-Z_]\w*(?=\s*(?:[,)\[]|$))", "", declaration.strip()))


def split(text: str, pattern: str) -> Iterator[str]:
    """The pieces that match a pattern, which is tried only outside brackets."""
    depth = start = 0
    for at, character in enumerate(text, 1):
        depth += (character in "({") - (character in ")}")
        if depth == 0 and (piece := re.fullmatch(pattern, text[start:at].strip(), re.S)):
            start = at
            yield piece[1]
    if rest := text[start:].strip():
        yield rest


def describe_struct(name: str, body: str) -> Iterator[Fact]:
    grows = "at least " if re.match(r"\s*size_t size;", body) else ""
    yield name, f"struct of {grows}`sizeof({name})` bytes"
    for declaration in split(body, "(.*);"):
        first, *others = split(declaration, "(.*),")
        base = re.sub(r"\s*\**\w+$", "", first)
        for field in first, *(f"{base} {other}" for other in others):
            label = re.findall(r"\b([a-z]\w*)\s*(?:[)\[]|$)", field)[0]
            yield f"{name}.{label}", f"{type_of(field)} at `offsetof({name}, {label})`"


def describe_declaration(c: str) -> Iterator[Fact]:
    if found := re.fullmatch(r"typedef struct \w+ \{(.*)\} (\w+)", c, re.S):
        yield from describe_struct(found[2], found[1])
    elif found := re.fullmatch(r"typedef enum \w+ \{(.*)\} (\w+)", c, re.S):
        yield found[2], f"enum of `sizeof({found[2]})` bytes"
        for name in re.findall(r"(?:^|,)\s*(\w+)", found[1]):
            yield name, f"{found[2]} `{name}`"
    elif found := re.fullmatch(r"(typedef [\w\s*]+?)\s*(\w+)", c):
        yield found[2], spell(found[1])
    elif found := re.match(r"([^(]*)\b(\w+)(\([^{]*\))", c.replace(EXPORTED, "exported")):
        yield found[2], spell(f"{found[1]} {type_of(found[3])}")
    else:
        raise ValueError(f"cannot read this declaration: {c}")


def describe_header(lines: list[str]) -> Iterator[Fact]:
    for line in lines:
        if found := re.match(r"#define (TL_\w+)(\(.*?\))?(.*)", line):
            name, parameters, value = found.groups()
            is_fixed = not parameters and name != "TL_VERSION"
            yield name, spell(f"macro {value if is_fixed else parameters or ''}")
    code = "\n".join(line for line in lines if not line.startswith("#"))
    for declaration in split(code, r"(static .*\}|.*(?=;));?"):
        yield from describe_declaration(declaration)


def fill_in_numbers(text: str, include: Path, scratch: Path) -> str:
    prints = "".join(f'printf("%ld\\n", (long){c});\n' for c in re.findall("`(.*?)`", text))
    source = f"#include <stdio.h>\n#include <tenlo/tenlo.h>\nint main(void) {{\n{prints}}}\n"
    run([*COMPILER, f"-I{include}", "-xc", "-", "-o", f"{scratch}/measure"], source)
    numbers = iter(run([f"{scratch}/measure"]).split())
    return re.sub("`.*?`", lambda _: next(numbers), text)


def describe(include: Path = ROOT / "include") -> str:
    """Lines of HEADER NAME: WHAT."""
    umbrella = (include / "tenlo/tenlo.h").read_text()
    text = "".join(f"tenlo.h {name}: included\n" for name in re.findall("#include (.*)", umbrella))
    with tempfile.TemporaryDirectory() as scratch:
        for header, lines in preprocess(include, Path(scratch)).items():
            for name, what in describe_header(lines):
                if name not in HELPERS:
                    text += f"{header} {name}: {what}\n"
        return fill_in_numbers(text, include, Path(scratch))


if __name__ == "__main__":
    print(describe(), end="")
