"""The measurements of Ding and Fu's experiments: a labelled source, and a target with no labels."""

import time
from functools import cache, partial
from itertools import permutations

import numpy as np
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import ParameterGrid

import tml
from bench.accuracy.papers.cells import read_variant
from bench.accuracy.papers.peers import SKADA_ADAPTERS, Skada
from tml import MetricKNN, baselines, datasets
from tml.evaluation import AdaptationSplit, mean_discrepancy

SUITES = {
    "surf": datasets.load_office_caltech,
    "decaf6": partial(datasets.load_office_caltech, features="decaf6"),
    "digits": datasets.load_usps_mnist,
    "coil": datasets.load_coil,
    "msrc-voc": datasets.load_msrc_voc,
    "msrc-voc-standardised": partial(datasets.load_msrc_voc, standardize=True, unit_length=False),
}
BASELINES = ("None", "PCA", "ITML", "GFK", "TCA", "JDA", "CDML", "mSDA")
SKADA = tuple(f"skada {name}" for name in SKADA_ADAPTERS)
OURS, PUBLISHED, TUNED = "RTML", "As published", "Best of the grid"
RTML_FORMS = {PUBLISHED: tml.RTML.as_published, OURS: tml.RTML}
GRID = {
    "denoise_weight": (1, 10, 100),
    "rank_weight": (0.1, 10),
    "n_components": (10, 20, 30, 60),
    "corruption": (0.3, 0.8),
}
# The defaults' two halves. With nothing to restore and no weight on the gaps, the metric is PCA's.
CONTROLS = {
    "RTML's metric alone": {},
    "RTML's labeller alone": {"corruption": 0, "denoise_weight": 1e9, "subspace_size": 100},
}
ABLATIONS = {
    "whole": {},
    "no rank limit": {"rank_weight": 0, "n_components": None},
    "no class terms": {"class_wise": False},
    "no denoising": {"corruption": 0},
}
METHODS = (*BASELINES, *SKADA, *CONTROLS, *RTML_FORMS)
ROWS_A_CLASS = {"amazon": 20, "caltech": 20, "webcam": 8, "dslr": 8}
N_GALLERIES = 5
QUICK_ROWS, QUICK_COLUMNS = 200, 110


@cache
def dataset_of(suite):
    return SUITES[suite](download=False)


def tasks_of(suite):
    return [" → ".join(names) for names in permutations(dataset_of(suite).task_names, 2)]


def problem(suite, task, quick):
    source, target = task.split(" → ")
    X, y, domain = dataset_of(suite).transfer(source=source, target=target)
    if not quick:
        return X, y, domain
    rows, columns = (
        np.linspace(0, n - 1, k, dtype=int) for n, k in zip(X.shape, (QUICK_ROWS, QUICK_COLUMNS), strict=True)
    )
    return X[np.ix_(rows, columns)], y[rows], domain[rows]


def model_for(method, suite):
    name, changes = read_variant(method)
    if name in SKADA:
        return Skada(name.removeprefix("skada "))
    if name in CONTROLS:
        return MetricKNN(tml.RTML(**CONTROLS[name]), use_transduction="labeller" in name)
    if name in RTML_FORMS:
        learner = RTML_FORMS[name](**changes)
        # Only the defaults search the target's own rows. The paper's rule is 1-NN among the source's.
        return MetricKNN(learner, use_transduction=name == OURS)
    if name in ("TCA", "JDA") and suite in ("surf", "decaf6"):  # The settings of Long et al.
        return MetricKNN(getattr(baselines, name)(kernel="linear", ridge=1))
    if name == "PCA":
        return MetricKNN(PCA(100, random_state=0).set_params(**changes))
    return MetricKNN(None if name == "None" else getattr(baselines, name.upper())())


def fit_and_score(model, X, y, domain):
    """The target's labels go to the scorer alone."""
    in_target = domain < 0
    start = time.process_time()
    model.fit(X, np.where(in_target, -1, y), sample_domain=domain)
    seconds = time.process_time() - start
    return {"accuracy": 100 * np.mean(model.predict(X[in_target]) == y[in_target]), "seconds": seconds}


def whole_source(suite, task, method, split, quick):
    X, y, domain = problem(suite, task, quick)
    if X.shape[1] > len(X) and method in ("ITML", "CDML"):
        # A rotation into the span of the rows leaves these methods unchanged, without their d x d arrays.
        X = X @ np.linalg.qr(X.T)[0]
    model = model_for(method, suite)
    result = fit_and_score(model, X, y, domain)
    if isinstance(model, MetricKNN):
        embedded = X if model.learner_ is None else model.learner_.transform(X)
        result["discrepancy"] = mean_discrepancy(embedded, y, sample_domain=domain, relative=True)
        result["objective"] = np.asarray(
            getattr(model.learner_, "history_", {}).get("objective", [])
        ).tolist()
    return result


def sampled_source(suite, task, method, split, quick):
    X, y, domain = problem(suite, task, quick)
    cv = AdaptationSplit(per_class=ROWS_A_CLASS[task.split(" → ")[0]], n_splits=1, random_state=split)
    ((train, _),) = cv.split(X, y, domain)
    return fit_and_score(model_for(method, suite), X[train], y[train], domain[train])


def best_of_grid(suite, task, part, split, quick):
    """The paper's protocol, which chooses by the target's labels. `part` is one of ABLATIONS."""
    X, y, domain = problem(suite, task, quick)
    in_target = domain < 0
    grid = {name: values[: 1 if quick else None] for name, values in GRID.items()}
    accuracies = []
    for setting in ParameterGrid(grid | {name: [value] for name, value in ABLATIONS[part].items()}):
        model = tml.RTML.as_published(n_threads=1, **setting).fit(X, np.where(in_target, -1, y), domain)
        accuracies.append(100 * np.mean(model.transduction_[in_target] == y[in_target]))
    return {"accuracy": max(accuracies)}


def disjoint_classes(suite, task, method, split, quick):
    """The protocol of the BUAA faces: each domain keeps half of the classes, and each target class gets one
    reference row, five times over.
    """
    X, y, domain = problem(suite, task, quick)
    generator, classes = np.random.default_rng(split), np.unique(y)
    kept = np.isin(y, generator.permutation(classes)[: len(classes) // 2]) == (domain >= 0)
    X, y, domain = X[kept], y[kept], domain[kept]
    learner = model_for(method, suite).fit(X, np.where(domain < 0, -1, y), sample_domain=domain).learner_
    X, y, accuracies = X[domain < 0], y[domain < 0], []
    for _ in range(N_GALLERIES):
        order = generator.permutation(len(y))
        references = order[np.unique(y[order], return_index=True)[1]]
        gallery = MetricKNN(learner and FrozenEstimator(learner)).fit(X[references], y[references])
        queries = np.setdiff1d(order, references)
        accuracies.append(100 * gallery.score(X[queries], y[queries]))
    return {"accuracy": np.mean(accuracies)}
