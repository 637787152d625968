"""Every Python block of the manual and every example runs, with no data folder and no warning."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))

# No block may download: this scheme fails before any connection is made.
PRELUDE = """
import sys
from tml.datasets._remotes import REMOTES
REMOTES.update({name: remote._replace(folder="blocked://tests") for name, remote in REMOTES.items()})
exec(compile(sys.stdin.buffer.read(), sys.argv[1], "exec"), {"__name__": "__main__"})
"""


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
    environment = os.environ | {"TML_DATA": str(folder), "MPLBACKEND": "Agg", "PYTHONUTF8": "1"}
    command = [sys.executable, "-W", "error", "-c", PRELUDE, str(path)]
    result = subprocess.run(
        command, input=code, cwd=folder, env=environment, capture_output=True, encoding="utf-8", timeout=600
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    "page", [page for page in PAGES if python_of(page).strip()], ids=lambda page: page.name
)
def test_page(page, tmp_path):
    run(python_of(page), page, tmp_path)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example_ends_above_where_it_starts(example, tmp_path):
    printed = run(example.read_text(encoding="utf-8"), example, tmp_path)
    euclidean, *_, learned = map(float, re.findall(r"^  \S.* ([\d.]+)%$", printed, re.M))
    assert learned > euclidean + 3


def test_a_broken_block_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```sh\nmake\n```\n```python\nx = 0\n```\n- Then:\n  ```python\n  1 / x\n  ```\n")
    with pytest.raises(AssertionError, match=r"(?s)line 9.*ZeroDivisionError"):
        run(python_of(page), page, tmp_path)
