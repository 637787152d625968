"""Two shops' records of products, and which of them describe the same one."""

import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from tml._kernels.groups import chain_groups
from tml.datasets._dataset import Dataset
from tml.datasets._folder import DataHome, read_file

_PAIRS = {"train": 5743, "valid": 1916, "test": 1916}
_RECORD = re.compile(r"COL name VAL (.*?) *COL description VAL (.*?) *COL price VAL.*")


@dataclass(frozen=True, eq=False, kw_only=True)
class ProductMatches(Dataset):
    """A `Dataset` of records: `data` holds their names, `target` their products, and each shop is a task.

    Attributes
    ----------
    data, target, sample_domain, task_names, credit, class_names
        As in `Dataset`.
    descriptions : ndarray of shape (n_samples,)
        The longer text of each record, which may be empty.
    pairs : ndarray of shape (n_pairs, 2)
        The labelled pairs, as rows of `data`: one of the first shop, and one of the second.
    is_match : ndarray of shape (n_pairs,)
        Whether the two are one product. The other pairs were picked for looking alike.

    See Also
    --------
    load_abt_buy : Returns it.
    tml.RankingTML : Learns from its pairs, once the names are embedded.

    References
    ----------
    H. Köpcke, A. Thor and E. Rahm, "Evaluation of entity resolution approaches on real-world match problems",
    PVLDB 3, 2010.

    Examples
    --------
    >>> from tml.datasets import load_abt_buy
    >>> products = load_abt_buy()
    >>> products.pairs[products.is_match].shape
    (1028, 2)
    """

    descriptions: np.ndarray = field(repr=False)
    pairs: np.ndarray = field(repr=False)
    is_match: np.ndarray = field(repr=False)


def load_abt_buy(*, data_home: DataHome = None, download: bool = True) -> ProductMatches:
    """Abt-Buy: the product records of the shops "abt" and "buy", as text, with 1,028 matches in 9,575 pairs.

    The three published files share records, so they are joined. Split them by product with `MatchSplit`.

    Parameters
    ----------
    data_home, download
        As in `load_wine_quality`.
    """
    lines = [
        line
        for name, n_pairs in _PAIRS.items()
        for line in read_file(
            f"abt_buy_{name}.txt", partial(read_pairs, n_pairs=n_pairs), data_home, download
        )
    ]
    *shops, labels = np.array(lines, dtype=object).T
    (abt, first), (buy, second) = (np.unique(shop, return_inverse=True) for shop in shops)
    texts = np.array([_RECORD.findall(record)[0] for record in (*abt, *buy)], dtype=object)
    pairs, is_match = np.column_stack([first, len(abt) + second]).astype(np.int64), labels == "1"
    return ProductMatches(
        data=texts[:, 0],
        target=np.unique(chain_groups(pairs[is_match], len(texts)), return_inverse=True)[1].astype(np.int64),
        sample_domain=np.repeat([0, 1], [len(abt), len(buy)]),
        task_names=("abt", "buy"),
        credit="Köpcke, Thor and Rahm 2010; pairs by Mudgal et al. 2018; this layout by Li et al. 2020",
        descriptions=texts[:, 1],
        pairs=pairs,
        is_match=is_match,
    )


def read_pairs(path: Path, n_pairs: int) -> list[list[str]]:
    """Each line's two records and its label."""
    lines = [line for line in path.read_text(encoding="utf-8-sig").split("\n") if line.strip()]
    rows = [[cell.strip() for cell in line.strip().split("\t")] for line in lines]
    for number, row in enumerate(rows, 1):
        if len(row) != 3 or row[2] not in ("0", "1") or not all(map(_RECORD.fullmatch, row[:2])):
            raise ValueError(f"line {number} does not hold two records and a 0 or 1, between tabs")
    if len(rows) != n_pairs:
        raise ValueError(f"it holds {len(rows):,} pairs, not {n_pairs:,}")
    return rows
