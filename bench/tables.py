"""The tables that the benchmarks print. Each is kept with its command line, for `bench.manual`."""

import shlex
import sys
from pathlib import Path

KEPT = Path(__file__).parent / "results" / "tables"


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
