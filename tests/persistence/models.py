"""One small fitted model of every estimator, and what each gives on fixed input."""

import copy
from functools import cache

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.frozen import FrozenEstimator

import tml
from tml import baselines

COLUMNS = ["length", "width", "höhe"]


def make_data():
    rng, codes = np.random.default_rng(0), np.arange(60) % 3
    domain = np.repeat([0, -1], 30)
    X = 2 * np.eye(3)[codes] + rng.normal(size=(60, 3)) + 0.5 * domain[:, None]
    pairs = rng.integers(60, size=(600, 2))
    similar = codes[pairs[:, 0]] == codes[pairs[:, 1]]
    return {"X": X, "codes": codes, "domain": domain, "pairs": pairs, "similar": similar}


def frame(data):
    return pd.DataFrame(data["X"], columns=COLUMNS)


def fit_models(data):
    X, domain = frame(data), data["domain"]
    y = np.array(["ash", "elm", "oak"], dtype=object)[data["codes"]]
    source = tml.RDML(random_state=np.random.RandomState(0)).fit(X[:30], y[:30])
    sources = [source, FrozenEstimator(source), np.diag([1.0, 2.0, 3.0])]
    tables = {
        "RDML": tml.RDML(n_components=2, random_state=np.random.default_rng(0)),
        "TML": tml.TML(source_metrics=sources),
        "STML": tml.STML(),
        "RTML": tml.RTML(),
        "MultiTaskMetric": tml.MultiTaskMetric(),
        "MetricKNN": tml.MetricKNN(tml.RTML(), n_neighbors=3),
        "MetricClassifier": tml.MetricClassifier(reject_rate=0.1, unknown="other", class_weight={"elm": 2}),
        "MetricClassifier-tasks": tml.MetricClassifier(tml.MultiTaskMetric()),
        "MetricKNN-tasks": tml.MetricKNN(tml.MultiTaskMetric(), dtype=np.float32),
    } | {name: getattr(baselines, name)() for name in baselines.__all__}
    streams = {
        "OnlineTML": tml.OnlineTML(source_metrics=sources, preprocessor=X),
        "OnlineTML-exact": tml.OnlineTML(source_metrics=sources, preprocessor=X, batch_size=1),
    }
    pairs, similar = data["pairs"][:400], data["similar"][:400]
    streams["OnlineTML"].fit(pairs, similar).calibrate_threshold(pairs, similar)
    streams["OnlineTML-exact"].fit(pairs, similar)
    streams["RankingTML"] = tml.RankingTML(source_metrics=sources, preprocessor=X, n_components=2)
    streams["RankingTML"].fit(pairs[:100], similar[:100]).partial_fit(data["pairs"], data["similar"])
    bridge = tml.SearchAdapter().fit(X, documents(data))
    adapters = {
        "SearchAdapter-bridge": bridge,
        "SearchAdapter": tml.SearchAdapter(reindex=True, start=bridge, n_components=3),
    }
    adapters["SearchAdapter"].fit(X, documents(data), pairs[similar])
    return (
        {name: model.fit(X, y, sample_domain=domain) for name, model in tables.items()} | streams | adapters
    )


def documents(data):
    return np.tanh(data["X"] @ np.cos(np.arange(12.0) ** 2).reshape(3, 4))


def widened(X):
    return np.maximum(np.cos(X @ np.sin(np.arange(3 * 520.0) ** 2).reshape(3, -1)), 0)


def fit_wide_models(data):
    """Those whose stored form differs at width: a map of low rank, and sparse references."""
    X, y = widened(np.vstack([data["X"] + shift for shift in (0, 0.3, -0.4)])), np.tile(data["codes"], 3)
    return {
        "RDML-wide": tml.RDML(max_directions=4).fit(X, y),
        "MetricKNN-sparse": tml.MetricKNN().fit(sp.csr_array(X[:6]), y[:6]),
    }


def outputs(model, data):
    X, domain = frame(data), data["domain"]
    if model.n_features_in_ > len(COLUMNS):
        X, domain = widened(data["X"][:3]), domain[:3]
    if isinstance(model, tml.MetricKNN):
        distances, rows = model.kneighbors(X + 0.1, 2, sample_domain=domain)
        labels = model.predict(X + 0.1, sample_domain=domain).astype(str)
        return {"distances": distances, "rows": rows, "labels": labels}
    if isinstance(model, tml.MetricClassifier):
        tasks = domain[:3] if isinstance(model.learner_, tml.MultiTaskMetric) else None
        grown = copy.deepcopy(model).partial_fit(X[:3] + 5, ["fir"] * 3, sample_domain=tasks)
        return {
            "labels": model.predict(X + 0.1, domain).astype(str),
            "familiarity": model.score_samples(X + 0.1, domain),
            "probabilities": model.predict_proba(X + 0.1, domain),
            "grown": grown.predict_proba(X + 0.1, domain),
        }
    if isinstance(model, tml.SearchAdapter):
        sides = {"transform": model.transform(X), "documents": model.transform_documents(documents(data))}
        return sides | {"gain": model.report_["gain"]}
    if isinstance(model, tml.MultiTaskMetric):
        return {"transform": model.transform(X, sample_domain=domain)}
    results = {"transform": model.transform(X), "names": model.get_feature_names_out().astype(str)}
    if isinstance(model, tml.OnlineTML | tml.RankingTML):
        pairs = data["X"][data["pairs"]] if model.preprocessor is None else data["pairs"]
        results |= {"decisions": model.decision_function(pairs), "n_pairs": model.n_pairs_seen_}
    return results


@cache
def models():
    """Shared between tests, which must not change them."""
    return fit_models(make_data())
