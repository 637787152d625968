from tests.manual.test_code_runs import PAGES


def test_the_manual_stays_short():
    """Tables and code count. The docstrings do not."""
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in PAGES) <= 16_000
