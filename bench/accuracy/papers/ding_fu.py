"""The measurements of Ding and Fu's experiments: a labelled source, and a target with no labels."""

import time
import warnings
from functools import cache, partial
from itertools import permutations

import numpy as np
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning

import tml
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
OURS = "RTML"
RTML_FORMS = {
    "Algorithm 1": {
        "solver": "projected_gradient",
        "scale": None,
        "pseudo_labels": "nearest",
        "normalize": False,
        "n_components": 60,
        "subspace_size": 200,
    },
    "Paper's terms": {
        "pseudo_labels": "nearest",
        "within_class_weight": 0,
        "denoise_weight": 0.2,
        "n_components": 60,
    },
    OURS: {},
}
# The defaults' two halves. With nothing to restore and no weight on the gaps, the metric is PCA's.
CONTROLS = {
    "RTML's metric alone": {},
    "RTML's labeller alone": {"corruption": 0, "denoise_weight": 1e9, "subspace_size": 100},
}
ABLATIONS = {
    "no rank limit": {"rank_weight": 0},
    "no class terms": {"class_wise": False},
    "no denoising": {"corruption": 0},
}
METHODS = (*BASELINES, *SKADA, *CONTROLS, *RTML_FORMS)
ROWS_A_CLASS = {"amazon": 20, "caltech": 20, "webcam": 8, "dslr": 8}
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


def variant(form, **parameters):
    """The name of a form of RTML with some parameters changed, which `model_for` reads back."""
    return "; ".join([form, *(f"{name}={float(value):g}" for name, value in parameters.items())])


def model_for(method, suite):
    name, *changes = method.split("; ")
    if name in SKADA:
        return Skada(name.removeprefix("skada "))
    if name in CONTROLS:
        return MetricKNN(tml.RTML(**CONTROLS[name]), use_transduction="labeller" in name)
    if name in RTML_FORMS:
        types = {"class_wise": lambda text: text != "0", "max_iter": int, "subspace_size": int}
        changed = {key: types.get(key, float)(text) for key, text in (c.split("=") for c in changes)}
        if changed.get("rank_weight") == 0:
            changed["n_components"] = None
        # Only the defaults search the target's own rows. The paper's rule is 1-NN among the source's.
        return MetricKNN(tml.RTML(**RTML_FORMS[name] | changed), use_transduction=name == OURS)
    if name in ("TCA", "JDA") and suite in ("surf", "decaf6"):  # The settings of Long et al.
        return MetricKNN(getattr(baselines, name)(kernel="linear", ridge=1))
    if name == "PCA":
        return MetricKNN(PCA(100, random_state=0))
    return MetricKNN(None if name == "None" else getattr(baselines, name.upper())())


def fit_and_score(model, X, y, domain):
    """The target's labels go to the scorer alone."""
    in_target = domain < 0
    start = time.process_time()
    # The published algorithm runs its 100 rounds whether or not it has settled.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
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
