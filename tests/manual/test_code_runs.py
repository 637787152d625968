"""Every Python block of the manual and every example runs, with no data folder and no warning."""

import io
import re
import runpy
import sys
from contextlib import redirect_stdout
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
from matplotlib import pyplot
from sklearn import config_context

from bench.embeddings import MODEL

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TEXT_SEARCH = ROOT / "examples" / "text_search.py"  # It needs data and a model.
EXAMPLES = sorted(set(ROOT.glob("examples/*.py")) - {TEXT_SEARCH})


def python_of(page):
    """The page with all but its Python blocks blanked, so that a traceback gives the page's line numbers."""
    lines, indent = [], None
    for line in page.read_text(encoding="utf-8").splitlines():
        is_fence = line.lstrip().startswith("```")
        lines.append("" if is_fence or indent is None else line[indent:])
        if is_fence:
            indent = line.index("`") if line.strip() == "```python" else None
    return "\n".join(lines)


def run(code, path, folder):
    """What the code prints. A process of its own would spend most of its time on imports."""
    with pytest.MonkeyPatch.context() as patch, config_context(), redirect_stdout(io.StringIO()) as printed:
        patch.chdir(folder)
        patch.setenv("TML_DATA", str(folder))
        pyplot.switch_backend("Agg")
        exec(compile(code, path, "exec"), {"__name__": "__main__"})
    pyplot.close("all")
    return printed.getvalue()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if python_of(page).strip()], ids=lambda page: page.name
)
def test_page(page, tmp_path):
    if '"socp"' in python_of(page):
        pytest.importorskip("ecos")
    run(python_of(page), page, tmp_path)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example_ends_above_where_it_starts(example, tmp_path):
    printed = run(example.read_text(encoding="utf-8"), example, tmp_path)
    euclidean, *_, learned = map(float, re.findall(r"^  \S.* ([\d.]+)%$", printed, re.M))
    assert learned > euclidean + 3


@pytest.mark.filterwarnings("default")  # Of the model's runtime and its client.
def test_text_search_ends_above_where_it_starts(data_home, monkeypatch, capsys):
    for module in ("faiss", "huggingface_hub", "onnxruntime", "tokenizers"):
        if find_spec(module) is None:
            pytest.skip(f"The example needs {module}, of the dependency group text.")
    if not (data_home / "banking77_train.csv").exists():
        pytest.skip("TML_DATA has no Banking77.")
    monkeypatch.setattr(sys, "argv", ["text_search.py", "--topic", "transfer", "--questions", "12"])
    try:
        import_module("huggingface_hub").hf_hub_download(MODEL, "onnx/model.onnx")
    except Exception as error:  # Each release of the client has errors of its own.
        pytest.skip(f"The embedding model could not be fetched: {error}")
    runpy.run_path(str(TEXT_SEARCH))
    cosine, learned = map(float, re.findall(r"([\d.]+)%$", capsys.readouterr().out, re.M))
    assert learned > cosine + 3


def test_a_broken_block_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```sh\nmake\n```\n```python\nx = 0\n```\n- Then:\n  ```python\n  1 / x\n  ```\n")
    with pytest.raises(ZeroDivisionError) as caught:
        run(python_of(page), page, tmp_path)
    assert caught.traceback[-1].frame.raw.f_lineno == 9
