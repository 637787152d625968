"""Every Python block of the manual and every example runs, with no warning. Few of them need any data."""

import io
import re
import runpy
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

import pytest
from matplotlib import pyplot
from sklearn import config_context

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
# `.ci/run` runs the last two in another environment.
NEED_MODELS = ("minilm", "dinov2", "images", "text_search")
EXAMPLES = [path for path in sorted(ROOT.glob("examples/*.py")) if path.stem not in NEED_MODELS]
OFFLINE, DOWNLOADS = "```python", "```python downloads"


def python_of(page, fence=OFFLINE):
    """The page with all but its Python blocks blanked, so that a traceback gives the page's line numbers."""
    lines, indent = [], None
    for line in page.read_text(encoding="utf-8").splitlines():
        is_fence = line.lstrip().startswith("```")
        lines.append("" if is_fence or indent is None else line[indent:])
        if is_fence:
            indent = line.index("`") if line.strip() == fence else None
    return "\n".join(lines)


def each_page(fence):
    pages = [page for page in PAGES if python_of(page, fence).strip()]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def run(code, path, folder, data_home=None):
    """What the code prints. A process of its own would spend most of its time on imports."""
    with pytest.MonkeyPatch.context() as patch, config_context(), redirect_stdout(io.StringIO()) as printed:
        patch.chdir(folder)
        patch.setenv("TML_DATA", str(data_home or folder))
        pyplot.switch_backend("Agg")
        exec(compile(code, path, "exec"), {"__name__": "__main__"})
    pyplot.close("all")
    return printed.getvalue()


@each_page(OFFLINE)
def test_page(page, tmp_path):
    run(python_of(page), page, tmp_path)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
@pytest.mark.slow
def test_example_ends_above_where_it_starts(example, tmp_path):
    printed = run(example.read_text(encoding="utf-8"), example, tmp_path)
    euclidean, *_, learned = map(float, re.findall(r"^  \S.* ([\d.]+)%$", printed, re.M))
    assert learned > euclidean + 3


@pytest.mark.slow
@pytest.mark.filterwarnings("default")  # Of the model's runtime and its client.
class TestWithDownloads:
    """These need the dependency group text. A model that cannot be fetched fails them."""

    @pytest.fixture(autouse=True)
    def _examples_can_be_imported(self, monkeypatch):
        monkeypatch.syspath_prepend(ROOT / "examples")

    def test_the_model_puts_a_paraphrase_nearest(self):
        query, *others = import_module("minilm").embed(["I lost my card", "My card is gone", "It rains"])
        assert query @ others[0] > query @ others[1] + 0.3

    @each_page(DOWNLOADS)
    def test_page(self, page, data_home, tmp_path):
        run(python_of(page, DOWNLOADS), page, tmp_path, data_home)


def test_the_demonstration_beats_both_rivals(capsys):
    runpy.run_module("tml", run_name="__main__")
    logistic, alone, *helped, cosine, learned = map(
        float, re.findall(r"([\d.]+)% \+/-", capsys.readouterr().out)
    )
    assert logistic - 1 < alone < min(helped) - 3
    assert cosine + 3 < learned


def test_a_broken_block_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```sh\nmake\n```\n```python\nx = 0\n```\n- Then:\n  ```python\n  1 / x\n  ```\n")
    with pytest.raises(ZeroDivisionError) as caught:
        run(python_of(page), page, tmp_path)
    assert caught.traceback[-1].frame.raw.f_lineno == 9
