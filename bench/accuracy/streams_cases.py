"""The settings and the hard cases of `OnlineTML`'s default rule, each as one accuracy, for the ablations."""

from functools import cache

import numpy as np

from bench.accuracy import few_label_trials as trials
from bench.accuracy.pairs_cases import mean_of, mean_over, shuffled, table
from bench.accuracy.streams import accuracy
from tml import OnlineTML, draw_pairs
from tml._streams import tuning

__all__ = ["HARD_CASES", "NEUTRAL", "SETTINGS", "tuning"]

NEUTRAL = {
    "ALWAYS_COUNTED": 2**30,
    "LONGEST_PAIR": 1e9,
    "SHRINKAGE_FLOOR": 0.0,
    "SHRINKAGE": 0.0,
    "EXPECTED_SHARE": 0.0,
    "FIXED_SHARE": 0.0,
    "FARTHEST_PROBE": 1e9,
    "SURPRISE": 0.0,
}
TABLES = ("isolet", "letters", "digits", "wine")


@cache
def isolet_sources(are_useless):
    sources, generator = trials.sources_for("isolet", 0), np.random.default_rng(0)
    return [trials.shuffled(source, generator) for source in sources] if are_useless else sources


def streamed(name, n_pairs, fault, seed):
    """1-NN on one half of the rows, after pairs among the other half."""
    (X, y), generator = shuffled(*table(name), seed), np.random.default_rng(seed)
    train, test = np.array_split(np.arange(len(y))[:2000], 2)
    pairs, signs = next(draw_pairs(y[train], n_pairs, batch_size=n_pairs, random_state=seed))
    rows = X[train]
    if fault == "wrong labels":
        signs = np.where(generator.random(n_pairs) < 0.02, -signs, signs)
    if fault == "far rows":
        rows[:3] += 100 * X.std() * generator.normal(size=rows[:3].shape)
    sources = isolet_sources(fault == "useless sources") if fault.endswith("sources") else None
    model = OnlineTML(preprocessor=rows, source_metrics=sources).fit(pairs, signs)
    return accuracy(model.transform(X), y, train, test)


SETTINGS = {
    f"{n_pairs:,} pairs": mean_over(mean_of(n_draws, streamed, name, n_pairs, "") for name in TABLES)
    for n_pairs, n_draws in [(300, 10), (3000, 10), (30_000, 5), (10**6, 2)]
} | {"300 pairs, sources": mean_of(10, streamed, "isolet", 300, "sources")}
HARD_CASES = {
    "useless sources": mean_of(10, streamed, "isolet", 3000, "useless sources"),
    **{
        f"{fault}, {name}": mean_of(4, streamed, name, 100_000, fault)
        for fault in ("wrong labels", "far rows")
        for name in TABLES
    },
}
