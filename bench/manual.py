"""Write the benchmarks' last figures into the manual: `python -m bench.manual`.

A kept table goes between the marks of its name in docs/, cut to the rows and columns that a user decides by.
The README's tables are then made from the manual's.
"""

import re
from pathlib import Path
from typing import NamedTuple

from bench import tables

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"<!-- table: (\S+) -->\n(.*?)<!-- end -->", re.S)


class Excerpt(NamedTuple):
    """Patterns for the names of the rows and the columns to leave out."""

    rows: str = "^$"
    columns: str = "^$"


LEFT_OUT = {
    "classifier-rivals": Excerpt(rows="Banking77, 10|Letters, 3,000|Letters 5%|USPS"),
    "classifier-choice": Excerpt("Banking77|Letters|USPS", "ML$|MultiTask"),
    "classifier-no-labels": Excerpt("DeCAF6", "RTML|Log loss"),
    "classifier-unknown": Excerpt(rows="pool"),
    "few-labels-supervised": Excerpt(rows="shared|(10|15|20)%"),
    "no-harm": Excerpt("standardised|DeCAF6", "thinned"),
    "search": Excerpt(rows="(XQuAD|questions|†), 50"),
    "ranking": Excerpt(r"with non|hashed|\b(20|100) matches|Banking77, |Half|components", "Others"),
    "adaptation": Excerpt(columns="standardised"),
    "adaptation-tasks": Excerpt(rows="SURF|DeCAF6|mnist → usps|coil2 → coil1|voc → msrc"),
    "published-correlations": Excerpt(rows="scale"),
}

CLASSIFIERS = ("Logistic", "SVM", "LDA", "Centroid", "Pooled", "Centred")
ALL_CLASSIFIERS = (*CLASSIFIERS, "Self-training")
SEARCHES = ("Cosine", "Whitening")
INTENTS, TOPICS = ("classifier-rivals", "Banking77, 5 a class"), ("classifier-rivals", "WordNet, 5 a class †")
# A job, its table and row, the columns of its rivals, and ours.
HEADLINE = [
    ("Banking77 intents, 5 labels a class", *INTENTS, CLASSIFIERS, "Ours"),
    ("… with a source and unlabelled rows", *INTENTS, ALL_CLASSIFIERS, "With unlabelled rows"),
    ("WordNet topics, 5 labels a class †", *TOPICS, CLASSIFIERS, "Ours"),
    ("… with a source and unlabelled rows †", *TOPICS, ALL_CLASSIFIERS, "With unlabelled rows"),
    ("PACS images, a source and 1 label a class", "images", "A source and 1", CLASSIFIERS, "Ours"),
    ("PACS images, no target label", "images", "A source and a pool", ALL_CLASSIFIERS, "Ours"),
    ("Office-Caltech, no target label", "classifier-no-labels", "SURF", ALL_CLASSIFIERS, "Ours"),
    ("Search: Abt-Buy products, right first hit", "ranking", "Abt-Buy", SEARCHES, "`fit`"),
    ("Search: WordNet, right first hit †", "ranking", "WordNet †", SEARCHES, "`fit`"),
]
RIVAL_NAMES = {
    "Logistic": "logistic regression",
    "Pooled": "pooled logistic regression",
    "Centred": "centred logistic regression",
    "Centroid": "nearest centroid",
    "Self-training": "self-training",
    "Whitening": "whitening",
}
PAPER_TASKS = {
    "COIL 1 → 2": "COIL: coil1 → coil2",
    "USPS → MNIST": "Digits: usps → mnist",
    "MSRC → VOC": "MSRC-VOC: msrc → voc",
}


def pages():
    return sorted(ROOT.glob("docs/*.md"))


def cells(text):
    return [line[2:-2].split(" | ") for line in text.splitlines() if line.startswith("| ")]


def excerpt(text, left_out):
    header, *rows = cells(text)
    places = [place for place, name in enumerate(header) if not re.search(left_out.columns, name)]
    rows = [row for row in rows if not re.search(left_out.rows, row[0])]
    header, *rows = [[row[place] for place in places] for row in (header, *rows)]
    return text[: text.index("| ")] + tables.markdown(header, rows)


def in_manual():
    """{table: {row: {column: text}}}."""
    found = {}
    for name, text in (block for page in pages() for block in BLOCK.findall(page.read_text("utf-8"))):
        header, *rows = cells(text)
        found[name] = {row[0]: dict(zip(header, row, strict=True)) for row in rows}
    return found


def against_rivals(manual):
    rows = []
    for job, table, label, rivals, ours in HEADLINE:
        scores = manual[table][label]
        best = max((name for name in rivals if scores.get(name)), key=lambda name: float(scores[name]))
        rows.append([job, f"{scores[best]}, {RIVAL_NAMES.get(best, best)}", scores[ours]])
    return tables.markdown(["Job; scores in percent", "Best simple rival", "tml"], rows)


def against_the_paper(manual):
    tasks = {"Office-Caltech, 12 tasks": {name: row["SURF"] for name, row in manual["adaptation"].items()}}
    tasks |= {name: manual["adaptation-tasks"][label] for name, label in PAPER_TASKS.items()}
    rows = []
    for name, scores in tasks.items():
        ours, published = scores["Best of the grid"].rstrip(")").split(" (")
        rows.append([name, scores["None"], published, ours, scores["RTML"]])
    header = ["Accuracy, %", "No adaptation", "Published", "Their form, tuned", "`RTML()`"]
    return tables.markdown(header, rows)


def readme_tables():
    manual = in_manual()
    return {"papers-headline": against_the_paper(manual), "headline": against_rivals(manual)}


def filled(text, bodies):
    def block(match):
        body = f"\n{bodies[match[1]]}\n" if match[1] in bodies else match[2]
        return f"<!-- table: {match[1]} -->\n{body}<!-- end -->"

    return BLOCK.sub(block, text)


def main():
    kept = {
        path.stem: excerpt(path.read_text("utf-8"), LEFT_OUT.get(path.stem, Excerpt()))
        for path in tables.KEPT.glob("*.md")
    }
    for page in pages():
        page.write_text(filled(page.read_text("utf-8"), kept), encoding="utf-8")
    readme = ROOT / "README.md"
    readme.write_text(filled(readme.read_text("utf-8"), readme_tables()), encoding="utf-8")


if __name__ == "__main__":
    main()
