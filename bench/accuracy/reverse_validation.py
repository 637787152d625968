"""How well reverse validation chooses among methods, judged by the target labels that it never reads.

Each domain is cut to 700 rows and 80 principal components; one half fits and the other is scored.
"""

import argparse

import numpy as np
from scipy.stats import spearmanr
from sklearn.decomposition import PCA

from bench import tables
from tml import RTML, MetricKNN, datasets
from tml.baselines import GFK, JDA, TCA
from tml.evaluation import ReverseValidationScorer

TASKS = {
    datasets.load_office_caltech: [("caltech", "amazon"), ("amazon", "webcam"), ("webcam", "caltech")],
    datasets.load_usps_mnist: [("usps", "mnist"), ("mnist", "usps")],
    datasets.load_coil: [("coil1", "coil2")],
    datasets.load_msrc_voc: [("msrc", "voc"), ("voc", "msrc")],
    datasets.load_isolet: [("1", "2")],
}
CANDIDATES = [
    RTML(),
    RTML(n_components=5),
    RTML(denoise_weight=10.0),
    RTML(pseudo_labels="nearest"),
    JDA(n_components=5),
    JDA(n_components=30),
    TCA(n_components=30),
    GFK(),
    GFK(subspace_size=3),
    None,
]


def shrink(X, truth, domain):
    random = np.random.default_rng(0)
    rows = np.concatenate([random.permutation(np.flatnonzero(domain == side))[:700] for side in (0, -1)])
    return X[rows] @ PCA(80, random_state=0).fit(X[rows]).components_.T, truth[rows], domain[rows]


def measure(X, truth, domain):
    """The rank correlation, and the points lost against the best candidate by three ways to choose."""
    y, fits = np.where(domain < 0, -1, truth), np.arange(len(X)) % 2 == 0
    scored = ~fits & (domain < 0)
    models = [MetricKNN(learner).fit(X[fits], y[fits], domain[fits]) for learner in CANDIDATES]
    accuracy = 100 * np.array([model.score(X[scored], truth[scored]) for model in models])
    reverse = [ReverseValidationScorer()(model, X[~fits], y[~fits]) for model in models]
    chosen = [accuracy[np.argmax(reverse)], accuracy.mean(), accuracy[0]]
    return [spearmanr(accuracy, reverse).statistic, *(accuracy.max() - chosen)]


def main(arguments):
    argparse.ArgumentParser(description=__doc__).parse_args(arguments)
    results = [
        measure(*shrink(*load(download=False).transfer(source=source, target=target)))
        for load, pairs in TASKS.items()
        for source, target in pairs
    ]
    means = np.mean(results, axis=0)
    columns = ("Rank correlation", "By reverse validation", "At random", "Always `RTML()`")
    row = {f"{len(results)} tasks, {len(CANDIDATES)} candidates": dict(zip(columns, means, strict=True))}
    tables.show("reverse-validation", "Mean of", row, ["correlation"])
    return ["reverse validation chooses no better than chance"] * bool(means[1] >= means[2])
