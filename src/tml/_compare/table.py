"""The result of `compare`, and how it prints."""

import textwrap
from dataclasses import dataclass
from html import escape

from tml.evaluation import Scores

_TEXT_WIDTH = 79


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """A table that prints as text in a terminal, and as HTML in a notebook."""

    scores: dict[str, Scores]
    measure: str
    helped: bool | None
    verdict: str
    _title: str
    _descriptions: dict[str, str]

    def _cells(self) -> list[list[str]]:
        rows = [["Method", f"{self.measure.capitalize()}, %", "Spread", "Fit, s", "Learns from"]]
        for name, scores in self.scores.items():
            figures = f"{100 * scores.mean:.1f}", f"{100 * scores.std:.1f}", f"{scores.fit_times.mean():.2f}"
            rows.append([name, *figures, self._descriptions[name]])
        return rows

    def __repr__(self) -> str:
        rows = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), description])
            for name, *figures, description in rows
        ]
        title, verdict = (textwrap.fill(text, _TEXT_WIDTH) for text in (self._title, self.verdict))
        return "\n\n".join([title, "\n".join(lines), verdict])

    def _repr_html_(self) -> str:
        header, *body = self._cells()
        return (
            f"<p>{escape(self._title)}</p><table><thead>{_html_row(header, 'th')}</thead>"
            f"<tbody>{''.join(_html_row(row, 'td') for row in body)}</tbody></table>"
            f"<p>{escape(self.verdict)}</p>"
        )


def _html_row(cells: list[str], tag: str) -> str:
    sides = ["left", *["right"] * (len(cells) - 2), "left"]
    parts = (
        f'<{tag} style="text-align: {side}">{escape(cell)}</{tag}>'
        for cell, side in zip(cells, sides, strict=True)
    )
    return f"<tr>{''.join(parts)}</tr>"
