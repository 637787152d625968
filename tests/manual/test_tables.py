"""The tables that the benchmarks write."""

from bench import manual, tables


def test_each_table_stands_once_with_its_command():
    blocks = [block for page in manual.pages() for block in manual.BLOCK.findall(page.read_text("utf-8"))]
    assert len(blocks) == len(dict(blocks)) > 0
    assert [name for name, text in blocks if not text.lstrip().startswith(("`python -m", "`make"))] == []
    assert set(manual.LEFT_OUT) <= set(dict(blocks))


def test_the_readme_repeats_the_manual():
    readme = (manual.ROOT / "README.md").read_text("utf-8")
    assert manual.filled(readme, manual.readme_tables()) == readme
    assert set(dict(manual.BLOCK.findall(readme))) == set(manual.readme_tables())


def test_an_excerpt_of_a_shown_table_replaces_its_block_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "KEPT", tmp_path)
    monkeypatch.setattr("sys.argv", ["bench", "name"])
    figures = {"a": {"Score": 1.26, "Time": 3}, "b": {"Log loss": 0.5}, "c": {"Score": 2}}
    tables.show("new", "Row", figures, ["loss"])
    body = manual.excerpt((tmp_path / "new.md").read_text(), manual.Excerpt(rows="c", columns="Time"))
    other = "<!-- table: other -->\nkept\n<!-- end -->"
    assert manual.filled(f"<!-- table: new -->\nold\n<!-- end -->{other}", {"new": body}) == (
        "<!-- table: new -->\n\n`python -m bench.accuracy name`\n\n"
        "| Row | Score | Log loss |\n|---|---|---|\n"
        f"| a | 1.3 |  |\n| b |  | 0.50 |\n\n<!-- end -->{other}"
    )
