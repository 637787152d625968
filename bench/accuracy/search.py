"""SearchAdapter beside cosine and whitening, on questions of code (CoNaLa) and of Wikipedia (XQuAD).

python -m bench.accuracy search

The score is nDCG@10 of the test questions among all documents. XQuAD's are on articles that training lacks.
"""

import argparse
import time
from functools import cache
from typing import NamedTuple

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import ndcg_score
from sklearn.preprocessing import normalize

from bench import tables
from bench.accuracy import unseen_data
from bench.embeddings import embed
from tml import SearchAdapter
from tml.datasets import SearchTask, load_conala, load_xquad

LOADERS = {
    "CoNaLa": lambda: load_conala(download=False),
    "XQuAD": lambda: load_xquad(download=False),
    "XQuAD, German questions": lambda: load_xquad("de", download=False),
    "WordNet †": unseen_data.wordnet_search,
}
FEW = 50


class Embedded(NamedTuple):
    task: SearchTask
    queries: np.ndarray
    documents: np.ndarray


@cache
def embedded(name):
    task = LOADERS[name]()
    return Embedded(task, embed(task.queries), embed(task.documents))


def training_matches(task, size=None, seed=0):
    return np.random.default_rng(seed).permutation(task.matches[~task.in_test[task.matches[:, 0]]])[:size]


def ndcg(task, scores):
    """`scores` has a row for each test question."""
    relevance = np.zeros((len(task.queries), len(task.documents)), bool)
    relevance[tuple(task.matches.T)] = True
    return 100 * ndcg_score(relevance[task.in_test], scores, k=10, ignore_ties=True)


def cosines(name, method, size=None, seed=0):
    task, queries, documents = embedded(name)
    queries, documents = method(queries, documents, training_matches(task, size, seed))
    return normalize(queries[task.in_test]) @ normalize(documents).T


def on_task(name, method, size=None):
    seeds = range(3 if size else 1)
    return np.mean([ndcg(embedded(name).task, cosines(name, method, size, seed)) for seed in seeds])


def cosine(queries, documents, matches):
    return queries, documents


def whitened(queries, documents, matches):
    """The simple rival: each side less its mean, whitened by the shrunken scatter of the matches."""
    queries, documents = queries - queries[matches[:, 0]].mean(axis=0), documents - documents.mean(axis=0)
    differences = queries[matches[:, 0]] - documents[matches[:, 1]]
    values, vectors = np.linalg.eigh(differences.T @ differences)
    scaled = vectors / np.sqrt(values / values.mean() + 1 + len(values) / len(matches))
    return queries @ scaled, documents @ scaled


def adapted(queries, documents, matches, **parameters):
    adapter = SearchAdapter(**parameters).fit(queries, documents, matches)
    return adapter.transform(queries), adapter.transform_documents(documents)


def reindexed(queries, documents, matches):
    return adapted(queries, documents, matches, reindex=True)


def bm25(task):
    """The test questions' scores, with the usual k1 = 1.5 and b = 0.75."""
    words = CountVectorizer(token_pattern=r"[^\W_]+").fit(task.documents)
    counts = words.transform(task.documents).toarray()
    n_holding, lengths = np.count_nonzero(counts, axis=0), counts.sum(axis=1, keepdims=True)
    rarity = np.log1p((len(counts) - n_holding + 0.5) / (n_holding + 0.5))
    weights = rarity * 2.5 * counts / (counts + 1.5 * (0.25 + 0.75 * lengths / lengths.mean()))
    return words.transform(task.queries[task.in_test]) @ weights.T


def with_words(scores, task):
    """As examples/text_search.py adds them."""
    return sum(
        weight * own / (own.std(axis=1, keepdims=True) + 1e-9)
        for weight, own in ((1, scores), (0.3, bm25(task)))
    )


def main(arguments):
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter).parse_args(
        arguments
    )
    methods = {"Cosine": cosine, "Queries only": adapted, "Whitening": whitened, "Both sides": reindexed}
    missed, table = [], {}
    for name in filter(unseen_data.is_at_hand, LOADERS):
        for title, size in ((name, None), (f"{name}, {FEW} matches", FEW)):
            row = table[title] = {column: on_task(name, method, size) for column, method in methods.items()}
            missed += [
                f"{title}: {own}" for own in ("Queries only", "Both sides") if row[own] < row["Cosine"] - 0.8
            ]
        task, start = embedded(name).task, time.process_time()
        scores = cosines(name, adapted)
        seconds = time.process_time() - start
        table[name] |= {
            "Cosine and BM25": ndcg(task, with_words(cosines(name, cosine), task)),
            "Queries only and BM25": ndcg(task, with_words(scores, task)),
            "Seconds": seconds,
        }
    tables.show("search", "Data", table)
    return missed
