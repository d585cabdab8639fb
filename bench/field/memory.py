"""Prints, as JSON, each side's peak MiB above its bare process, to load a model and run it once (Linux only).

    python memory.py DATA_SET THREADS [OPTION...]

race.py starts this. A child's peak starts from its parent's, so the sides need a parent as small as this one.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1] / "peers"))
from costs import peak_mib, run_ort, step, write_inputs


def run_tenlo(model: str = "", inputs: str = "", threads: str = "", *options: str) -> None:
    """Without a model, this is the bare process."""
    import numpy as np

    import tenlo

    if model:
        settings: dict[str, Any] = dict.fromkeys(options, True) | {"threads": int(threads)}
        program = tenlo.load_onnx(model).compile(**settings)
        count = len(list(Path(inputs).glob("input_*.npy")))
        program(*(np.load(Path(inputs, f"input_{k}.npy")) for k in range(count)))


def main() -> None:
    data, threads, *options = sys.argv[1:]
    with tempfile.TemporaryDirectory() as inputs:
        peak_mib(step(write_inputs, data, inputs))
        job = Path(data).with_name("model.onnx"), inputs, threads
        print(json.dumps({"tenlo": peak_mib(step(run_tenlo, *job, *options)) - peak_mib(step(run_tenlo)),
                          "ort": peak_mib(step(run_ort, *job)) - peak_mib(step(run_ort))}))


if __name__ == "__main__":
    main()
