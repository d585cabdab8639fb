"""The manual's Python examples run, in their order on a page and with its earlier names."""

import doctest
import re
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).resolve().parents[2]
FENCE = re.compile(r"^```(python|pycon)\n(.*?)^```$", re.M | re.S)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODEL = """<ir_version: 10, opset_import: ["": 21]>
model (float[batch, 4] x) => (float[batch, 4] y) { y = Relu(x) }"""


def run_examples(text: str, name: str) -> None:
    names: dict[str, Any] = {}
    for fence in FENCE.finditer(text):
        line = text.count("\n", 0, fence.start()) + 1
        if fence[1] == "python":
            exec(compile("\n" * line + fence[2], name, "exec"), names)
        else:
            session = doctest.DocTestParser().get_doctest(fence[2], names, name, name, line)
            report: list[str] = []
            runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
            failed, attempted = runner.run(session, out=report.append, clear_globs=False)
            assert attempted and not failed, "".join(report)
            names.update(session.globs)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if FENCE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    pytest.importorskip("torch")
    onnx = pytest.importorskip("onnx")
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.parser.parse_model(MODEL), "model.onnx")
    run_examples(page.read_text(), str(page))


def test_examples_are_found() -> None:
    kinds = {kind for kind, _ in FENCE.findall((ROOT / "docs/python.md").read_text())}
    assert kinds == {"python", "pycon"}


def test_planted_mistakes_are_caught() -> None:
    with pytest.raises(AttributeError):
        run_examples("```python\nimport tenlo\ntenlo.absent\n```\n", "planted")
    with pytest.raises(AssertionError, match="Expected"):
        run_examples("```pycon\n>>> 1 + 1\n3\n```\n", "planted")
