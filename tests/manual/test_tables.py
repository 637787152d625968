"""The tables that the benchmarks write."""

from bench import tables


def test_each_table_stands_once_with_its_command():
    blocks = [block for page in tables.pages() for block in tables.BLOCK.findall(page.read_text("utf-8"))]
    assert len(blocks) == len(dict(blocks)) > 0
    assert [name for name, text in blocks if not text.lstrip().startswith(("`python -m", "`make"))] == []


def test_the_readme_repeats_the_manual():
    readme = (tables.ROOT / "README.md").read_text("utf-8")
    assert dict(tables.BLOCK.findall(readme))["headline"].strip() == tables.headline().strip()


def test_a_shown_table_replaces_its_block_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "KEPT", tmp_path)
    monkeypatch.setattr("sys.argv", ["bench", "name"])
    tables.show("new", "Row", {"a": {"Score": 1.26}, "b": {"Log loss": 0.5}}, ["loss"])
    other = "<!-- table: other -->\nkept\n<!-- end -->"
    page = tables.filled(
        f"<!-- table: new -->\nold\n<!-- end -->{other}", {"new": (tmp_path / "new.md").read_text()}
    )
    assert page == (
        "<!-- table: new -->\n\n`python -m bench.accuracy name`\n\n"
        "| Row | Score | Log loss |\n|---|---|---|\n"
        f"| a | 1.3 |  |\n| b |  | 0.50 |\n\n<!-- end -->{other}"
    )
