"""The headers keep the promises of every release, and the manual names all that they declare."""

import re
import shutil
import tempfile
import unittest
from collections.abc import Iterator
from pathlib import Path

from describe import ROOT, describe

RELEASES = sorted(Path(__file__).parent.glob("released/*.txt"))
TODAY = describe()


def facts(description: str) -> dict[str, str]:
    return dict(line.split(": ", 1) for line in description.splitlines())


def breaches(released: str, present: str) -> Iterator[str]:
    old, new = facts(released), facts(present)
    for name, was in old.items():
        may_grow = was.startswith("struct of at least")  # its fields say how it did
        if name not in new:
            yield f"{name} is gone"
        elif new[name] != was and not may_grow:
            yield f"{name} was {was}, and is {new[name]}"
    for name in new.keys() - old.keys():
        if size := re.match(r"struct of (at least )?(\d+)", old.get(name.rpartition(".")[0], "")):
            if not size[1]:
                yield f"{name} is new, in a struct that cannot grow"
            elif int(new[name].split()[-1]) < int(size[2]):
                yield f"{name} lies in what was padding, where an old host leaves any bytes"


def breaches_after(header: str, before: str, after: str) -> str:
    """What is wrong with a copy of the headers that has one change."""
    with tempfile.TemporaryDirectory() as scratch:
        include = shutil.copytree(ROOT / "include", Path(scratch) / "include")
        path = include / "tenlo" / header
        text = path.read_text()
        assert before in text, f"{header} lacks {before}"
        path.write_text(text.replace(before, after, 1))
        return "\n".join(breaches(TODAY, describe(include)))


# A header, a text in it, its replacement, and the complaint.
BREAKING = [
    ("ops.h", "*tl_sin(", "*tl_sine(", "tl_sin is gone"),
    ("base.h", "TL_API size_t tl_dtype_size", "size_t tl_dtype_size", "tl_dtype_size was"),
    ("base.h", "size_t tl_dtype_size", "int tl_dtype_size", "tl_dtype_size was"),
    ("graph.h", "cx, double value", "cx, float value", "tl_float was"),
    ("dlpack.h", "int64_t *symbols", "int *symbols", "tl_dlpack_symbols was"),
    ("mpi.h", "transport(MPI_Comm comm)", "transport(MPI_Comm *comm)", "tl_mpi_transport was"),
    ("host.h", "level, const char *message", "level, char *message", "tl_logger was"),
    ("host.h", "size_t bytes, size_t alignment", "size_t bytes", "tl_allocator.allocate was"),
    ("graph.h", "int64_t tl_extent;", "int32_t tl_extent;", "tl_extent was"),
    ("base.h", "TL_F16,", "TL_F8, TL_F16,", "TL_F16 was tl_dtype 9, and is tl_dtype 10"),
    ("program.h", "ALIGNMENT 256", "ALIGNMENT 512", "TL_WORKSPACE_ALIGNMENT was"),
    ("ops.h", "{NULL, -1}", "{NULL, -2}", "TL_ALL_AXES was"),
    ("graph.h", "#define TL_SHAPE", "#define TL_DIMS", "TL_SHAPE is gone"),
    ("tenlo.h", "#include <tenlo/host.h>", "", "<tenlo/host.h> is gone"),
    ("collective.h", "int rank, ranks;", "int ranks, rank;", "tl_transport.rank was int at 0"),
    ("program.h", "int threads;", "float threads;", "tl_options.threads was"),
    ("program.h", "} tl_port;", "int more; } tl_port;", "tl_port was struct of 280 bytes"),
    ("ops.h", "} tl_window;", "bool more; } tl_window;", "cannot grow"),
    ("program.h", "bool library_calls;", "bool library_calls, more;", "padding"),
    ("aot.h", "} tl_aot_options;", "bool more; } tl_aot_options;", "padding"),
]
HARMLESS = [
    ("ops.h", "#endif\n", "#endif\nTL_API int tl_more(void);\n#define TL_MORE 1\n"),
    ("base.h", "} tl_dtype;", ", TL_MORE } tl_dtype;"),
    ("aot.h", "} tl_aot_options;", "_Alignas(8) bool more; } tl_aot_options;"),
    ("graph.h", "cx, double value", "context,\n double number"),
    ("base.h", '#define TL_VERSION "', '#define TL_VERSION "9'),
]


class Promises(unittest.TestCase):
    def test_every_release_still_holds(self) -> None:
        self.assertTrue(RELEASES)
        for release in RELEASES:
            if found := "\n".join(breaches(release.read_text(), TODAY)):
                self.fail(f"this breaks hosts of tenlo {release.stem}:\n{found}")

    def test_breaking_changes_are_caught(self) -> None:
        for header, before, after, complaint in BREAKING:
            with self.subTest(after):
                self.assertIn(complaint, breaches_after(header, before, after))

    def test_additions_pass(self) -> None:
        for header, before, after in HARMLESS:
            with self.subTest(after):
                self.assertEqual(breaches_after(header, before, after), "")


def first_columns(page: str) -> set[str]:
    """The names that have a row in one of a page's tables."""
    cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs" / page).read_text(), re.M)
    return set(re.findall(r"\w+", " ".join(cells)))


class Manual(unittest.TestCase):
    def test_every_call_has_a_row(self) -> None:
        calls = first_columns("api.md") | {f"tl_{op}" for op in first_columns("dsl.md")}
        declared = set(re.findall(r"(\w+): (?:exported|static)", TODAY))
        self.assertEqual(declared - calls, set(), "add these to docs/api.md, or ops to docs/dsl.md")

    def test_every_name_exists(self) -> None:
        named = set(re.findall(r"\btl_\w+", (ROOT / "docs/api.md").read_text()))
        self.assertEqual(named - set(re.findall(r"\w+", TODAY)), set())


if __name__ == "__main__":
    unittest.main()
