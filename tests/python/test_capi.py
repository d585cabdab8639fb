"""What the package knows of the C API agrees with the headers."""

import ctypes
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from tenlo import _capi

STRUCTURES: dict[str, Any] = {
    "tl_ints": _capi.Ints,
    "tl_list": _capi.List,
    "tl_window": _capi.Window,
    "tl_attention_options": _capi.AttentionOptions,
    "tl_options": _capi.Options,
    "tl_port": _capi.Port,
    "tl_signature": _capi.Signature,
    "tl_run_options": _capi.RunOptions,
    "tl_launch_profile": _capi.LaunchProfile,
    "tl_origin": _capi.Origin,
    "tl_onnx_port": _capi.OnnxPort,
    "tl_onnx_operator": _capi.OnnxOperator,
    "tl_array": _capi.Array,
}
ENUMERATIONS = [
    ("TL_DEVICE_", get_args(_capi.Device)),
    ("TL_STAGE_", get_args(_capi.Stage)),
    ("TL_BORDER_", get_args(_capi.Border)),
    ("TL_", get_args(_capi.Reducer)),
    ("TL_", get_args(_capi.Storage)),
]


def facts() -> Iterator[str]:
    for name, structure in STRUCTURES.items():
        if not name.endswith("_options"):  # which hold their size, and so may grow
            yield f"sizeof({name}) == {ctypes.sizeof(structure)}"
        for field, _ in structure._fields_:
            yield f"offsetof({name}, {field}) == {getattr(structure, field).offset}"
    for prefix, names in ENUMERATIONS:
        yield from (f"{prefix}{name.upper()} == {k}" for k, name in enumerate(names))
    for k, name in enumerate(_capi.DTYPES):
        short = name.replace("uint", "u").replace("int", "i").replace("float", "f")
        yield f"TL_{short.upper()} == {k}"


def test_structures_and_enumerations() -> None:
    source = "#include <tenlo/tenlo.h>\n"
    source += "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts())
    command = ["cc", "-fsyntax-only", f"-I{Path(__file__).parents[2] / 'include'}", "-xc", "-"]
    subprocess.run(command, input=source, text=True, check=True)
