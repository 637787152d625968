"""Every Python block of the manual and every example runs, with no warning."""

import io
import re
import runpy
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest
from matplotlib import pyplot
from sklearn import config_context

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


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
        patch.setattr(pyplot, "show", lambda: pyplot.gcf().canvas.draw())
        exec(compile(code, path, "exec"), {"__name__": "__main__"})
    pyplot.close("all")
    return printed.getvalue()


def scores_in(printed):
    return [float(score) for score in re.findall(r"^  \S.* ([\d.]+)%(?: +[\d.]+ s)?$", printed, re.M)]


@pytest.mark.parametrize("page", [page for page in PAGES if python_of(page).strip()], ids=lambda p: p.name)
def test_page(page, tmp_path):
    run(python_of(page), page, tmp_path)


def test_the_readme_gains_what_it_says(tmp_path):
    code = python_of(PAGES[0])
    said = re.findall(r"# About ([\d.]+)", code)
    printed = run(code, PAGES[0], tmp_path).split()[:2]
    assert list(map(float, printed)) == pytest.approx(list(map(float, said)), abs=0.015)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/plot_*.py")), ids=lambda example: example.name)
@pytest.mark.slow
def test_example_ends_above_where_it_starts(example, tmp_path):
    rival, *_, ours = scores_in(run(example.read_text(encoding="utf-8"), example, tmp_path))
    assert ours > rival + 3


def scores_of_script(name, *arguments):
    """These examples need the dependency group `models`. A model that cannot be fetched fails them."""
    ended = subprocess.run(
        [sys.executable, ROOT / "examples" / name, *arguments], capture_output=True, encoding="utf-8"
    )
    assert ended.returncode == 0, ended.stderr
    assert not re.search(r"\wWarning: ", ended.stderr)
    return scores_in(ended.stdout)


def test_the_text_classification_example(data_home):
    logistic, ours = scores_of_script("text_classification.py")
    assert ours > logistic > 50


def test_the_text_search_example(data_home):
    cosine, adapted, with_keywords = scores_of_script("text_search.py")
    assert min(adapted, with_keywords) - 3 > cosine > 50


def test_the_image_example(data_home, tmp_path):
    if not (data_home / "pacs_112px.zip").exists():
        pytest.skip("TML_DATA has no pacs_112px.zip.")
    shutil.unpack_archive(data_home / "pacs_112px.zip", tmp_path)
    _, ours = scores_of_script("images.py", tmp_path / "PACS", "--images", "160")
    assert ours > 60


def test_the_demonstration_shows_a_transfer_and_beats_its_rivals(capsys):
    runpy.run_module("tml", run_name="__main__")
    logistic, alone, pooled, helped, self_training, adapted, *plain, ranked = scores_in(
        capsys.readouterr().out
    )
    assert logistic - 1 < alone < helped - 10
    assert min(helped - pooled, adapted - self_training, ranked - max(plain)) > 3


def test_a_broken_block_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```sh\nmake\n```\n```python\nx = 0\n```\n- Then:\n  ```python\n  1 / x\n  ```\n")
    with pytest.raises(ZeroDivisionError) as caught:
        run(python_of(page), page, tmp_path)
    assert caught.traceback[-1].frame.raw.f_lineno == 9
