"""RankingTML beside cosine and its rivals, on product names (Abt-Buy) and questions (Banking77).

python -m bench.accuracy ranking

Abt-Buy: 60% of the products train, and the others' Abt records search all Buy records; hit@1 over 5 splits.
WordNet: likewise, the words of a noun search all definitions.
Banking77: random same-intent pairs of training rows; mean average precision among the test rows.
Digits: likewise, on the pixels of scikit-learn's.
"""

import argparse
import time
from functools import cache, partial

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize
from tqdm import tqdm

from bench import tables
from bench.accuracy import unseen_data
from bench.embeddings import banking77, embed
from tml import OnlineTML, RankingTML, draw_pairs
from tml.datasets import load_abt_buy
from tml.evaluation import MatchSplit, ranking_scores, retrieval_scores

FEW = (20, 50, 100)
SHORT = 64
COSINE, FIT, STREAM = "Cosine", "`fit`", "Stream"


@cache
def products(letters=False):
    """The shops' records, and their names as embeddings or as hashed runs of three letters."""
    shops = load_abt_buy(download=False)
    if not letters:
        return shops, embed(shops.data)
    hashing = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 3), n_features=2048)
    return shops, hashing.transform(shops.data).toarray()


def on_products(method, n_splits=5, *, labelled=False, letters=False, load=None):
    """`method(X, pairs)` gives all the rows as they are searched. With `labelled`, it also gets y."""
    (shops, X), scores = load() if load else products(letters), []
    gallery = np.flatnonzero(shops.sample_domain == 1)
    for seed, (train, test) in enumerate(
        MatchSplit(0.6, n_splits=n_splits).split(shops.pairs, shops.is_match)
    ):
        train = np.random.default_rng(seed).permutation(train if labelled else train[shops.is_match[train]])
        rows = normalize(method(X, shops.pairs[train], *[shops.is_match[train]] * labelled))
        wanted = shops.pairs[test[shops.is_match[test]]] - [0, gallery[0]]
        scores.append(ranking_scores(rows, wanted, rows[gallery], k=1).hit_rate)
    return 100 * np.mean(scores)


def same_class_pairs(y, rows, n_pairs, seed):
    generator, rows = np.random.default_rng(seed), rows[np.argsort(y[rows], kind="stable")]
    first = generator.integers(len(rows), size=n_pairs)
    start, stop = (np.searchsorted(y[rows], y[rows[first]], side) for side in ("left", "right"))
    second = start + (first - start + generator.integers(1, stop - start)) % (stop - start)
    return rows[np.column_stack([first, second])]


def on_questions(method, n_pairs, n_draws=1, *, intents=slice(None)):
    X, y, _, in_test = banking77()
    used, scores = np.isin(y, np.arange(77)[intents]), []
    for seed in range(n_draws):
        rows = normalize(method(X, same_class_pairs(y, np.flatnonzero(used & ~in_test), n_pairs, seed)))
        scores.append(retrieval_scores(rows[used & in_test], y[used & in_test]).mean_average_precision)
    return 100 * np.mean(scores)


def on_digits(method, n_pairs):
    X, y = load_digits(return_X_y=True)
    scores = []
    for seed in range(3):
        train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [900])
        rows = normalize(method(X, same_class_pairs(y, train, n_pairs, seed)))
        scores.append(retrieval_scores(rows[test], y[test]).mean_average_precision)
    return 100 * np.mean(scores)


def cosine(X, pairs):
    return X


def fitted(X, pairs, y=None, **parameters):
    return RankingTML(preprocessor=X, **parameters).fit(pairs, y).transform(X)


def streamed(X, pairs, y=None, **parameters):
    return RankingTML(preprocessor=X, **parameters).partial_fit(pairs, y).transform(X)


def whitened(X, pairs):
    """The simple rival: whitening by the scatter of the matches, with a ridge of its mean eigenvalue."""
    differences = X[pairs[:10_000, 0]] - X[pairs[:10_000, 1]]
    values, vectors = np.linalg.eigh(differences.T @ differences)
    return (X - X[np.unique(pairs)].mean(axis=0)) @ (vectors / np.sqrt(values + values.mean()))


def principal(X, pairs):
    return PCA(SHORT, svd_solver="covariance_eigh").fit_transform(X)


def changed(method, change):
    return lambda X, pairs: method(X, change(pairs))


def first(n_pairs):
    return lambda pairs: pairs[:n_pairs]


def a_fifth_wrong(pairs):
    pairs, wrong = pairs.copy(), np.arange(0, len(pairs), 5)
    pairs[wrong, 1] = np.roll(pairs[wrong, 1], 1)
    return pairs


def by_intent(pairs):
    return pairs[np.argsort(banking77().y[pairs[:, 0]], kind="stable")]


def with_product_source(X, pairs):
    return fitted(X, pairs[:50], source_metrics=[RankingTML(preprocessor=X).fit(pairs[50:])])


@cache
def intent_source(useless=False):
    """Learned on the odd intents. A useless one has its features shuffled."""
    X, y, _, in_test = banking77()
    pairs = same_class_pairs(y, np.flatnonzero(~in_test & (y % 2 == 1)), 20_000, 0)
    columns = np.random.default_rng(0).permutation(X.shape[1]) if useless else slice(None)
    return RankingTML(preprocessor=X[:, columns]).partial_fit(pairs)


def with_intent_source(X, pairs, useless=False):
    return fitted(X, pairs, source_metrics=[intent_source(useless)])


def labelled_rival(X, pairs):
    y, train = banking77().y, ~banking77().in_test
    return (
        OnlineTML(preprocessor=X[train])
        .fit_stream(draw_pairs(y[train], 200_000, pairs="balanced"))
        .transform(X)
    )


def comparisons():
    """A title, a measure, the methods, and the goals: (method, the method that it must beat, by how much)."""
    usual, safe = {COSINE: cosine, "Whitening": whitened, FIT: fitted}, [(FIT, COSINE, -0.5)]
    both, both_safe = usual | {STREAM: streamed}, [*safe, (STREAM, COSINE, -0.5)]
    many, even = partial(on_questions, n_pairs=100_000), partial(on_questions, intents=slice(0, None, 2))
    noisy = {name: changed(method, a_fifth_wrong) for name, method in both.items()}
    short = {"PCA": principal} | {name: partial(both[name], n_components=SHORT) for name in (FIT, STREAM)}
    helped = [("with a source", FIT, 0.1)]

    yield "Abt-Buy", on_products, both, [(FIT, COSINE, 8), *both_safe]
    yield "Banking77", many, both | {"`OnlineTML`": labelled_rival}, [(STREAM, COSINE, 22)]
    yield "WordNet †", partial(on_products, n_splits=2, load=unseen_data.wordnet_matches), both, both_safe

    for n_pairs in (300, 5000):
        yield f"Digits, {n_pairs:,} matches", partial(on_digits, n_pairs=n_pairs), both, both_safe

    online = {"`OnlineTML`": lambda X, pairs, y: OnlineTML(preprocessor=X).fit(pairs, y).transform(X)}
    yield "Abt-Buy, with non-matches", partial(on_products, labelled=True), {FIT: fitted} | online, []
    yield "Abt-Buy, 2,048 hashed runs of letters", partial(on_products, n_splits=2, letters=True), usual, safe
    yield "Abt-Buy, a fifth wrong", on_products, noisy, both_safe
    for n_pairs in FEW:
        few = {name: changed(method, first(n_pairs)) for name, method in both.items()}
        source = {"with a source": with_product_source} if n_pairs == 50 else {}
        yield f"Abt-Buy, {n_pairs} matches", on_products, few | source, both_safe + helped * len(source)
    yield f"Abt-Buy, {SHORT} components", on_products, short, [(FIT, "PCA", 0.1)]

    yield "Banking77, a fifth wrong", many, noisy, both_safe
    ordered = {name: changed(method, by_intent) for name, method in both.items()} | {"shuffled `fit`": fitted}
    yield (
        "Banking77, sorted by intent",
        many,
        ordered,
        [*both_safe, (FIT, "shuffled `fit`", -2), (STREAM, COSINE, 22)],
    )
    for n_pairs in FEW:
        yield (
            f"Banking77, {n_pairs} matches",
            partial(on_questions, n_pairs=n_pairs, n_draws=5),
            both,
            both_safe,
        )
    sourced = usual | {
        "with a source": with_intent_source,
        "with a useless one": partial(with_intent_source, useless=True),
    }
    yield "Half of the intents, 50 matches", partial(even, n_pairs=50, n_draws=5), sourced, helped
    yield f"Banking77, {SHORT} components", many, short, [(FIT, "PCA", 0.1), (STREAM, "PCA", 0.1)]


def timed(method, seconds):
    def run(*arguments):
        start = time.process_time()
        rows = method(*arguments)
        seconds.append(time.process_time() - start)
        return rows

    return run


def main(arguments):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", nargs="+", default=[""], help="only those whose names hold one of these")
    cases, missed, table = parser.parse_args(arguments).cases, [], {}
    for title, measure, methods, goals in tqdm(list(comparisons()), disable=None):
        if any(case in title for case in cases) and unseen_data.is_at_hand(title):
            seconds = {name: [] for name in methods}
            scores = {name: measure(timed(method, seconds[name])) for name, method in methods.items()}
            missed += [f"{title}: {a} at {b} {by:+}" for a, b, by in goals if scores[a] < scores[b] + by]
            row = table[title] = {name: scores.pop(name, "") for name in (COSINE, "Whitening", FIT, STREAM)}
            row["Seconds of `fit`"] = np.mean(seconds[FIT])
            row["Others"] = "; ".join(f"{name} {score:.1f}" for name, score in scores.items())
    tables.show("ranking", "Work", table)
    return missed
