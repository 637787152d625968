"""Which queries are held out together, so that they stand for queries on topics that are yet to come."""

from dataclasses import dataclass

import numpy as np

from tml._numerics.linalg.statistics import group_means, unit_rows
from tml._numerics.runtime.memory import block_slices
from tml._ranking import tuning
from tml._ranking.holdout import MOST_HELD_OUT, ValidationSet, validation_set
from tml._ranking.matches import Matches, Side, renumbered

_N_FOLDS = 5
_FEWEST_TOPICS, _MOST_TOPICS = 3 * _N_FOLDS, 512
_ROUNDS, _MOST_CLUSTERED_VALUES = 3, 2**23


@dataclass(frozen=True)
class Fold:
    training: Matches
    validation: ValidationSet
    topics: np.ndarray  # Of the validation set's queries.


def make_folds(known: Matches, topics: np.ndarray, corpus: Side | None = None) -> list[Fold]:
    """As many of five as hold out enough queries. `topics` has a number for each of `known.asked`."""
    generator, (names, topics) = np.random.default_rng(0), renumbered(topics)
    fold_of = generator.permutation(len(names))[topics] % _N_FOLDS
    folds, n_held_out = [], 0
    for fold in range(min(_N_FOLDS, len(names))):
        own = generator.permutation(np.flatnonzero(fold_of == fold))
        if (
            n_held_out < MOST_HELD_OUT
            and (training := known.without(known.queries.prints[known.asked[own]])).n_matches
        ):
            validation = validation_set(known, known.asked[own], corpus)
            folds.append(Fold(training, validation, topics[own[:MOST_HELD_OUT]]))
            n_held_out += len(own)
    return folds


def find_topics(known: Matches) -> np.ndarray:
    """A small cluster for each of `known.asked`, by k-means on the query and its best match side by side."""
    asked, width = known.asked, known.queries.width + known.documents.width
    n_topics = min(max(len(asked) // tuning.TOPIC_SIZE, _FEWEST_TOPICS), _MOST_TOPICS)
    if len(asked) <= n_topics:
        return np.arange(len(asked))

    def points(queries: np.ndarray) -> np.ndarray:
        best = known.pairs[known.starts[queries], 1]
        return np.hstack([known.queries.read(queries), known.documents.read(best)])

    n_sampled = max(_MOST_CLUSTERED_VALUES // width, n_topics)
    sample = points(np.random.default_rng(0).permutation(asked)[:n_sampled])
    mean = sample.mean(axis=0)
    sample -= mean
    centres = unit_rows(sample[:n_topics])
    for _ in range(_ROUNDS):
        means = group_means(sample, (sample @ centres.T).argmax(axis=1), n_topics)[1]
        centres = unit_rows(means).astype(np.float32)
    blocks = block_slices(len(asked), width)
    return np.concatenate([((points(asked[where]) - mean) @ centres.T).argmax(axis=1) for where in blocks])
