"""The pairs that a stream keeps: those that wait, and a sample that no order or repeat has any effect on."""

from collections.abc import Sequence
from typing import Annotated, TypedDict

import numpy as np

from tml._numerics.linalg.statistics import scrambled
from tml._ranking.holdout import MOST_HELD_OUT
from tml._ranking.matches import Matches, Records, Side, distinct, listed_pairs

FIRST_HELD_OUT_SHARE = 1 / 8


class Part(TypedDict):
    """Pairs name rows by their fingerprints. A row that an earlier part holds is not stored again."""

    rows: Annotated[np.ndarray, "float[n, d]"]
    prints: Annotated[np.ndarray, "float[n]"]
    pairs: Annotated[np.ndarray, "float[pairs, 2]"]
    grades: Annotated[np.ndarray, "float[pairs]"]


def nothing(width: int) -> Part:
    return Part(
        rows=np.empty((0, width), np.float32), prints=np.empty(0), pairs=np.empty((0, 2)), grades=np.empty(0)
    )


def next_part(records: Records, earlier: Sequence[Part]) -> Part:
    side, pairs, grades = listed_pairs(records)
    prints, first = np.unique(side.prints, return_index=True)
    new = side[first[~np.isin(prints, np.concatenate([[], *(part["prints"] for part in earlier)]))]]
    return Part(rows=new.read(), prints=new.prints, pairs=side.prints[pairs], grades=grades)


def joined(parts: Sequence[Part]) -> Part:
    if len(parts) == 1:
        return parts[0]
    rows, prints, pairs, grades = (
        np.concatenate([part[name] for part in parts]) for name in ("rows", "prints", "pairs", "grades")
    )
    return Part(rows=rows, prints=prints, pairs=pairs, grades=grades)


def matches_of(part: Part) -> Matches:
    order = np.argsort(part["prints"])
    side = Side.of_units(part["rows"], part["prints"])[order]
    return distinct(side, side, side.prints.searchsorted(part["pairs"]), part["grades"], add=False)


def check_parts(parts: Sequence[Part]) -> None:
    """Raise ValueError if stored parts disagree with themselves in a way that their shapes allow."""
    prints = np.concatenate([[], *(part["prints"] for part in parts)])
    for part in parts:
        if not np.isin(part["pairs"], prints).all():
            raise ValueError("a stored pair names a row that is not there.")
        if (part["rows"].dtype, part["prints"].dtype) != (np.float32, np.float64) or (
            part["grades"] < 0
        ).any():
            raise ValueError("the stored pairs have rows or grades of the wrong kind.")


def held_out(known: Matches, share: float) -> np.ndarray:
    """The queries whose lots are below `share`, lowest first. A query that comes again draws the same lot."""
    lots = _lots(known.queries.prints[known.asked])
    return known.asked[np.argsort(lots)[: np.count_nonzero(lots < share)]]


def lowered(share: float, known: Matches) -> float:
    """The share of queries to hold out from now on. It only falls, so none of them was ever learned from."""
    lots = np.sort(_lots(known.queries.prints[known.asked]))
    return float(lots[MOST_HELD_OUT:].min(initial=share))


def thinned(known: Matches, share: float, n_pairs: int) -> Part:
    """An even sample of the pairs, but that the held-out queries' pairs fill up to half of it."""
    prints = np.column_stack(
        [known.queries.prints[known.pairs[:, 0]], known.documents.prints[known.pairs[:, 1]]]
    )
    lots = _lots(prints[:, 0] + np.pi * prints[:, 1])
    lots[known.grades == 0] *= max(
        1.0, len(known) / max(known.n_matches, 1)
    )  # They must not crowd out matches.
    reserved = np.flatnonzero(_lots(prints[:, 0]) < share)
    reserved = reserved[np.argsort(lots[reserved])]
    lots[reserved[: n_pairs // 2]], lots[reserved[n_pairs // 2 :]] = -1, np.inf
    kept = np.zeros(len(known), dtype=bool)
    kept[np.argsort(lots, kind="stable")[:n_pairs]] = True
    sample = known[kept]
    documents = sample.documents[~np.isin(sample.documents.prints, sample.queries.prints)]
    return Part(
        rows=np.concatenate([sample.queries.read(), documents.read()]),
        prints=np.concatenate([sample.queries.prints, documents.prints]),
        pairs=prints[kept],
        grades=sample.grades,
    )


def _lots(prints: np.ndarray) -> np.ndarray:
    """Numbers from 0 to 1 that look random."""
    return scrambled(np.array(prints).view(np.uint64)) / 2.0**64
