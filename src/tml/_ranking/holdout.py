"""Maps compared by the top ten of queries that they did not learn from."""

from dataclasses import astuple, dataclass

import numpy as np

from tml._ranking import tuning
from tml._ranking.batches import draw_documents
from tml._ranking.maps import SearchMap
from tml._ranking.matches import Matches, Side
from tml._ranking.measures import TOP, ideal_gains

FEWEST_HELD_OUT, MOST_HELD_OUT = 12, 512
MOST_DOCUMENTS = 4096


@dataclass(frozen=True)
class Scores:
    """Three figures for each query."""

    top: np.ndarray  # nDCG@10.
    # That, plus how early all its matches come. Where few of the relevant documents are listed, a better top
    # ten holds no more of the listed ones.
    merit: np.ndarray
    lead: np.ndarray  # How much closer its matches are to it than to another query.


@dataclass(frozen=True)
class ValidationSet:
    """Unit queries and documents, with the (query, document) positions of their matches."""

    queries: np.ndarray
    documents: np.ndarray
    matches: np.ndarray
    shares: np.ndarray  # Each grade, over the gain of its query's best possible top ten.
    hidden: np.ndarray  # The pairs of a query and its own row, which is no rival.

    def scores(self, mapping: SearchMap) -> Scores:
        """A document that ties with a match comes before it."""
        queries, documents = mapping.map_queries(self.queries), mapping.map_documents(self.documents)
        cosines, (owners, wanted) = queries @ documents.T, self.matches.T
        own = cosines[owners, wanted]
        leads = own - cosines[owners - 1, wanted]
        cosines[tuple(self.hidden.T)] = -2
        cosines.sort(axis=1)
        lists = np.split(own, owners.searchsorted(np.arange(1, len(queries))))
        ranks = len(documents) - np.concatenate(list(map(np.searchsorted, cosines, lists)))

        def summed(values: np.ndarray) -> np.ndarray:
            return np.bincount(owners, self.shares * values, len(queries))

        top, total = summed((ranks <= TOP) / np.log2(1 + ranks)), summed(np.ones(len(ranks)))
        return Scores(top, top - tuning.BREADTH * summed(np.log(ranks)) / total, summed(leads) / total)

    def smooth_log_ranks(self, queries: np.ndarray, documents: np.ndarray) -> np.ndarray:
        """Of a match of each query, among the mapped rows. They show a gain even where it stays first."""
        cosines, first = queries @ documents.T, self.matches[:, 0].searchsorted(np.arange(len(queries)))
        width = 2 * tuning.SOFTNESS * float(cosines.std()) + 1e-6
        ahead = (1 + np.tanh((cosines - cosines[tuple(self.matches[first].T)][:, None]) / width)) / 2
        ahead[tuple(self.matches.T)] = ahead[tuple(self.hidden.T)] = 0
        return np.log1p(ahead.sum(axis=1))


def validation_set(known: Matches, held_out: np.ndarray, corpus: Side | None = None) -> ValidationSet:
    """Some of the held-out queries, in their order, against the known documents and then the corpus's."""
    queries = held_out[:MOST_HELD_OUT]
    documents, pairs, grades = draw_documents(known, queries, MOST_DOCUMENTS, np.random.default_rng(0))
    sides = [known.documents[documents]]
    if corpus is not None:
        unnamed = np.flatnonzero(~np.isin(corpus.prints, known.documents.prints))
        sides.append(corpus[np.random.default_rng(0).permutation(unnamed)[: MOST_DOCUMENTS - len(documents)]])
    matches, grades = pairs[grades > 0], grades[grades > 0]
    prints = np.concatenate([side.prints for side in sides])
    _, *equal = np.intersect1d(known.queries.prints[queries], prints, return_indices=True)
    is_match = np.isin(equal[0] * len(prints) + equal[1], matches @ [len(prints), 1])
    return ValidationSet(
        queries=known.queries.read(queries),
        documents=np.concatenate([side.read() for side in sides]),
        matches=matches,
        shares=grades / ideal_gains(matches[:, 0], grades, TOP)[matches[:, 0]],
        hidden=np.column_stack(equal)[~is_match],
    )


def joined(parts: list[Scores]) -> Scores:
    return Scores(*np.hstack([np.empty((3, 0)), *map(astuple, parts)]))


def standard_error(gains: np.ndarray, topics: np.ndarray | None = None) -> float:
    """Of the mean. Queries of one topic gain or lose together, and so count for less."""
    residuals, errors = gains - gains.mean(), []
    for labels in (np.arange(len(gains)), *([] if topics is None else [topics])):
        sums = np.bincount(np.unique(labels, return_inverse=True)[1], residuals)
        errors.append(float(np.sqrt(sums @ sums * len(sums) / max(len(sums) - 1, 1))) / len(gains))
    return max(errors)


def beats_chance(scores: Scores) -> bool:
    """Useless matches cannot show the harm that a map does, so no map is taken on their word."""
    return _is_clear(scores.lead, tuning.CLEAR_SIGNAL)


def best_of(options: list[Scores], default: int = 0) -> int:
    """The best among those whose top ten is not a standard error or more below the default's.

    Where few of the relevant documents are listed, the top ten is mostly noise, so a large gain in merit
    excuses a small loss there.
    """
    usual = options[default]

    def merit(own: Scores) -> float:
        excused = tuning.EXCUSED_LOSS * max(own.merit.mean() - usual.merit.mean(), 0)
        return -np.inf if _is_clear(usual.top - own.top - excused, 1.0) else own.merit.mean()

    return int(np.argmax(list(map(merit, options))))


def choose(options: list[Scores], default: int = 0) -> int:
    """The best option if it is clearly above the default, else the default, and 0 on too little evidence."""
    best = best_of(options, default)
    if not is_better(options[best], options[default]):
        best = default
    return best if beats_chance(options[best]) else 0


def is_better(scores: Scores, rival: Scores) -> bool:
    """Few queries must show more, since the best of several options is then more likely a fluke."""
    n_errors = min(tuning.CLEAR_GAIN, (MOST_HELD_OUT / max(len(scores.merit), 1)) ** 0.5)
    return _is_clear(scores.merit - rival.merit, n_errors)


def _is_clear(gains: np.ndarray, n_errors: float) -> bool:
    return len(gains) >= FEWEST_HELD_OUT and gains.mean() > n_errors * standard_error(gains) + 1e-4
