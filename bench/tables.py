"""The manual's tables of figures.

Each benchmark keeps the tables that it prints, with its command line, in bench/results/tables.
`python -m bench.tables` writes those between the marks of their names in docs/, and then the README's table
from the manual's.
"""

import re
import shlex
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
KEPT = ROOT / "bench" / "results" / "tables"
BLOCK = re.compile(r"<!-- table: (\S+) -->\n(.*?)<!-- end -->", re.S)


def markdown(header, rows):
    lines = ["| " + " | ".join(line) + " |\n" for line in (header, *rows)]
    return "".join([lines[0], "|---" * len(header) + "|\n", *lines[1:]])


def keep(name, header, rows, command=None):
    """Returns the text, which starts with the command: by default, that of this accuracy benchmark."""
    text = (
        f"`{command or 'python -m bench.accuracy ' + shlex.join(sys.argv[1:])}`\n\n{markdown(header, rows)}"
    )
    KEPT.mkdir(parents=True, exist_ok=True)
    (KEPT / f"{name}.md").write_text(text, encoding="utf-8")
    return text


def show(name, corner, figures, two_decimals=()):
    """Print and keep {row: {column: number or text}}. `two_decimals` holds parts of columns' names."""

    def cell(column, value):
        digits = 2 if any(part in column for part in two_decimals) else 1
        return value if isinstance(value, str) else f"{value:.{digits}f}"

    columns = list(dict.fromkeys(column for row in figures.values() for column in row))
    rows = [[label, *(cell(c, row.get(c, "")) for c in columns)] for label, row in figures.items()]
    if rows:
        print(keep(name, [corner, *columns], rows), flush=True)


def pages():
    return sorted(ROOT.glob("docs/*.md"))


def in_manual():
    """{table: {row: {column: text}}}."""
    found = {}
    for name, text in (block for page in pages() for block in BLOCK.findall(page.read_text("utf-8"))):
        header, *rows = [line[2:-2].split(" | ") for line in text.splitlines() if line.startswith("| ")] or [
            0
        ]
        found[name] = {row[0]: dict(zip(header, row, strict=True)) for row in rows}
    return found


def headline():
    """The README's table, from the manual's."""
    manual, rows = in_manual(), []
    for job, suite in [
        ("Banking77 intents, 5 labels a class", "Banking77, 5 a class"),
        ("WordNet topics, 5 labels a class †", "WordNet, 5 a class †"),
    ]:
        scores, seconds = manual["classifier-rivals"][suite], manual["classifier-seconds"][suite]
        rival, alone, helped = (
            f"{scores[column]}% in {seconds[column]} s"
            for column in ("Logistic", "Ours", "With unlabelled rows")
        )
        rows += [[f"Classify: {job}", rival, alone], ["… with a source and unlabelled rows", "", helped]]
    for job, work in [
        ("Abt-Buy products, right first hit", "Abt-Buy"),
        ("Banking77 questions, mean average precision", "Banking77"),
        ("WordNet definitions, right first hit †", "WordNet †"),
    ]:
        row = manual["ranking"][work]
        rows.append(
            [f"Search: {job}", f"{row['Cosine']}%", f"{row['`fit`']}% in {row['Seconds of `fit`']} s"]
        )
    row = manual["search"]["CoNaLa"]
    rows.append(
        [
            "Search: CoNaLa code, nDCG@10, index untouched",
            f"{row['Cosine']}%",
            f"{row['Queries only']}% in {row['Seconds']} s",
        ]
    )
    return markdown(["Job", "Logistic regression or cosine", "tml"], rows)


def filled(text, tables):
    def block(match):
        body = f"\n{tables[match[1]]}\n" if match[1] in tables else match[2]
        return f"<!-- table: {match[1]} -->\n{body}<!-- end -->"

    return BLOCK.sub(block, text)


def main():
    kept = {path.stem: path.read_text("utf-8") for path in KEPT.glob("*.md")}
    for page in pages():
        page.write_text(filled(page.read_text("utf-8"), kept), encoding="utf-8")
    readme = ROOT / "README.md"
    readme.write_text(filled(readme.read_text("utf-8"), {"headline": headline()}), encoding="utf-8")


if __name__ == "__main__":
    main()
