"""What the installed wheel holds besides the Python package: commands, a C library and notices."""

import os
import re
import shutil
import signal
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import onnx.parser
import pytest

import tenlo

PREFIX = Path(tenlo.__file__).parent
LIBRARY = PREFIX / "lib/libtenlo.so.0"
BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[2]
HOST = ROOT / "tests/install/host"
SCALE = """<ir_version: 10, opset_import: ["": 21]>
scale (float[rows, 2] x) => (float[rows, 2] y) <float[2] w = {2, 3}> { y = Mul(x, w) }"""


def output(*command: object, **environment: str) -> str:
    return subprocess.check_output(list(map(str, command)), text=True, env=os.environ | environment)


@pytest.mark.parametrize("command", [[BIN / "tenlo"], [sys.executable, "-m", "tenlo"]])
def test_the_command_passes_on_its_arguments_and_status(command: list[str]) -> None:
    assert tenlo.__version__ in output(*command, "--version")
    wrong = subprocess.run([*command, "two words"], capture_output=True, text=True)
    assert wrong.returncode == 2 and "no command 'two words'" in wrong.stderr


def test_the_command_starts_without_numpy() -> None:
    command = [sys.executable, "-X", "importtime", BIN / "tenlo", "--version"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "_tenlo_commands" in imports and "numpy" not in imports


def test_a_closed_pipe_ends_the_command_quietly() -> None:
    reader, writer = os.pipe()
    os.close(reader)
    status = subprocess.call([BIN / "tenlo", "--help"], stdout=writer)
    os.close(writer)
    assert status == -signal.SIGPIPE


def test_another_tenlo_on_the_library_path_is_not_used(tmp_path: Path) -> None:
    output("cc", "-shared", "-xc", os.devnull, "-o", tmp_path / LIBRARY.name)
    output(BIN / "tenlo", "--version", LD_LIBRARY_PATH=str(tmp_path))
    output(sys.executable, "-c", "import tenlo", LD_LIBRARY_PATH=str(tmp_path))


def test_nothing_is_needed_but_the_c_library() -> None:
    """A shared LLVM or C++ runtime would be forced on every library that is loaded later."""
    bundled = list(PREFIX.with_name("tenlo.libs").glob("*"))
    ours = {file.name for file in [LIBRARY, *bundled]}
    for file in [LIBRARY, PREFIX / "bin/tenlo", tenlo._native.__file__, *bundled]:
        dynamic = output("readelf", "--dynamic", file)
        needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic))
        assert needed
        for name in needed - ours:
            assert re.match(r"(lib(c|m|dl|rt|pthread)|ld-linux.*)\.so", name), file
        for folders in re.findall(r"PATH\).*\[(.*)\]", dynamic):
            assert all(folder.startswith("$ORIGIN") for folder in folders.split(":")), file
    assert not [name for name in ours if re.search("LLVM|stdc|libgcc", name)]


def test_the_library_exports_what_its_headers_declare() -> None:
    headers = "".join(file.read_text() for file in PREFIX.glob("include/tenlo/*.h"))
    declared = re.findall(r"^TL_API [^(]*\b(tl_\w+)\(", headers, re.M)
    exported = output("nm", "-D", "--defined-only", "--format=just-symbols", LIBRARY).split()
    assert set(exported) == {*declared, "tenlo_main"}


@pytest.mark.parametrize("tool", [[BIN / "tenlo-config"], ["pkg-config", "tenlo"]])
def test_a_c_host_builds_with_the_flags(tool: list[str], tmp_path: Path) -> None:
    flags = output(*tool, "--cflags", "--libs", PKG_CONFIG_PATH=f"{PREFIX}/lib/pkgconfig").split()
    output("cc", HOST / "host.c", *flags, "-o", tmp_path / "host")
    output(tmp_path / "host")
    assert f"{LIBRARY.name} => {PREFIX}/" in output("ldd", tmp_path / "host")


def test_a_cmake_host_builds_with_the_library_and_a_model(tmp_path: Path) -> None:
    shutil.copytree(HOST, tmp_path / "host")
    onnx.save(onnx.parser.parse_model(SCALE), tmp_path / "scale.onnx")
    prefix = output(BIN / "tenlo-config", "--prefix").strip()
    options = [
        f"-DCMAKE_PREFIX_PATH={prefix}",
        f"-DMODEL={tmp_path}/scale.onnx",
        "-DLIBRARIES=tenlo",
    ]
    output("cmake", "-S", tmp_path / "host", "-B", tmp_path / "build", "-GNinja", *options)
    output("cmake", "--build", tmp_path / "build")
    output("ctest", "--test-dir", tmp_path / "build", "--no-tests=error")


def test_the_command_compiles_for_aarch64(tmp_path: Path) -> None:
    formula = ROOT / "examples/notation/matmul.tl"
    output(BIN / "tenlo", "aot", formula, "--name=product", f"--out={tmp_path}", "--arch=aarch64")
    assert "AArch64" in output("readelf", "--file-header", tmp_path / "libproduct.a")


def test_tenlo_config_needs_an_option() -> None:
    result = subprocess.run([BIN / "tenlo-config"], capture_output=True, text=True)
    assert result.returncode == 2 and "--cflags" in result.stderr


def test_each_library_inside_has_its_notice() -> None:
    notices = {
        file.parts[2]: file.read_text()
        for file in metadata.files("tenlo") or []
        if file.parts[1:2] == ("licenses",)
    }
    inside = {"llvm", "gcc", "protobuf-c", "jansson", "xxhash", "dlpack", "zlib", "zstd"}
    if b"NVTX_INJECTION" in LIBRARY.read_bytes():
        inside.add("nvtx")
    assert set(notices) == inside
    assert all("copyright" in text.lower() for text in notices.values())
    for file in PREFIX.with_name("tenlo.libs").iterdir():
        assert re.sub(r"^lib|-\w{8}\.so.*", "", file.name) in notices
