"""Unlabelled target rows: the rules' scores are spread over their graph, and become soft labels."""

from bisect import bisect_left

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax

from tml._classify import rules, tuning
from tml._classify.task_model import Predictor, TaskModel, familiarity_of, in_blocks, logits_of
from tml._classify.validation import rule_tables
from tml._classify.views import LABELLED, SOURCE, UNLABELLED, View, changed, fit_view, sample_references
from tml._numerics import tuning as shared_tuning
from tml._numerics.labels import spreading
from tml._numerics.neighbors.graph import neighbor_graph
from tml._numerics.runtime.threads import share_out

_MOST_LABELS_IN_THE_GRAPH, _N_NEIGHBORS, _N_STEPS = 4096, 6, 16
_N_LIKELIEST = 32  # Classes of a row. They keep the scores sparse where there are many.
_MOST_BALANCE = 10.0  # On the logarithm of a class's factor.
_MOST_PROBES = 256
_FACTORS = 2 ** np.arange(-6, 5, 0.125)


def with_pool(model: TaskModel, guesses: np.ndarray | None, n_held_out: int, n_threads: int) -> TaskModel:
    """The model fitted again with its unlabelled rows, of which the learner has made these `guesses`."""

    def predicted(predictor: Predictor, rows: np.ndarray) -> np.ndarray:
        blocks = in_blocks(model, None, rows, predictor, n_threads)
        return np.concatenate([found for _, found in blocks], axis=-1)

    first, even = model["views"][0], np.ones(len(model["members"]))
    logits = logits_of(model, even)
    is_unlabelled = first["kinds"] == UNLABELLED
    pool, row_weights = np.flatnonzero(is_unlabelled), first["weights"] + is_unlabelled
    soft_labels = _soft_labels(model, predicted(logits.then(_likeliest), pool), guesses, n_threads)
    memberships = sp.vstack([first["memberships"][: pool[0]], soft_labels], format="csr")
    probes = pool[:: -(-len(pool) // _MOST_PROBES)]
    # The rule of the given labels stays for `score_samples`, since the pool may hold rows of no known class.
    n_kept = len(first["coefficients"])

    def refit(view: View) -> tuple[View, np.ndarray, np.ndarray]:
        kernel = changed(view["kernel"], ridges=2 * view["kernel"]["ridges"])
        whole = changed(view, memberships=memberships, weights=row_weights, kernel=kernel)
        fitted, table = fit_view(whole, probes, is_first=view is first, n_kept=n_kept)
        return fitted, table, rules.minima_without(view, probes)

    views, own_tables, minima = zip(*share_out(refit, model["views"], n_threads), strict=True)
    weights = np.r_[0, model["weights"]]
    weights[2] *= n_kept == 0  # Centroids add nothing to a kernel rule that has so many rows.
    result = changed(model, views=list(views), weights=weights)

    # Leave-one-out scores stand for new rows. After adaptation, the usual queries are the pool itself.
    has_labels = (first["kinds"] == LABELLED).any()
    if has_labels or guesses is None:
        tables = rule_tables([np.r_[table, [-minima[0]]] for table in own_tables])
        after = np.tensordot(weights[1:-1], tables, 1) + weights[-1] * np.log(model["counts"])[:, None]
    else:
        after = predicted(logits_of(result, even), probes)
    if not has_labels:
        result["yardstick"] = predicted(familiarity_of(model["views"]), probes)
    agreement = float(np.mean(minima[-1].argmin(axis=0) == after.argmax(axis=0)))
    accuracy = _expected_accuracy(model, predicted(logits, probes), agreement, n_held_out)
    return changed(result, weights=_calibrating_factor(after, accuracy) * weights)


def _calibrating_factor(logits: np.ndarray, accuracy: float) -> float:
    """The one of _FACTORS that brings the mean confidence nearest to `accuracy`. That rises with them."""

    def excess(factor: float) -> float:
        return _confidence(factor * logits) - accuracy

    above = bisect_left(_FACTORS, 0.0, key=excess)
    return min(_FACTORS[max(above - 1, 0) : above + 1], key=lambda factor: abs(excess(factor)))


def _likeliest(logits: np.ndarray) -> np.ndarray:
    """Three tables: each row's best classes, their logits, and the deviation of all its logits."""
    codes = np.argsort(-logits, axis=0, kind="stable")[:_N_LIKELIEST]
    deviations = np.broadcast_to(logits.std(axis=0), codes.shape)
    return np.array([codes, np.take_along_axis(logits, codes, 0), deviations])


def _soft_labels(
    model: TaskModel, likeliest: np.ndarray, guesses: np.ndarray | None, n_threads: int
) -> sp.csr_array:
    first, n_classes = model["views"][0], len(model["members"])
    codes, logits, deviations = likeliest.transpose(0, 2, 1)
    chances = softmax(tuning.SEED_SHARPNESS * logits / (deviations.mean() or 1.0), axis=1)
    seeds = spreading.class_scores(codes.astype(np.intp), n_classes, chances)
    own_weights = first["weights"] * (first["kinds"] == LABELLED)
    shares = np.bincount(first["codes"], own_weights, n_classes) + 1
    if guesses is not None:  # The learner has estimated the pool's class shares.
        trust = np.mean(guesses == codes[:, 0]) ** tuning.AGREEMENT_POWER
        shares = shares ** (1 - trust) * (np.bincount(guesses + 1, minlength=n_classes + 1)[1:] + 1) ** trust

    # The given labels together weigh as much as the pool. Those of the sources have had their say.
    own = sample_references(changed(first, weights=own_weights), _MOST_LABELS_IN_THE_GRAPH)
    n_given = len(own) + tuning.SOURCE_CENTROID_ROWS * np.count_nonzero(first["kinds"] == SOURCE)
    labels = spreading.class_scores(first["codes"][own, None], n_classes) * max(len(codes) / n_given, 1)
    seeds = (sp.vstack if sp.issparse(seeds) else np.vstack)([labels, seeds])

    rows = np.r_[own, np.flatnonzero(first["kinds"] == UNLABELLED)]
    # Each space counts as its kernel does.
    sizes = np.sqrt([model["weights"][0] or 1.0, model["weights"][-2]])
    points = np.hstack([sizes[index] * view["points"][rows] for index, view in enumerate(model["views"])])
    graph = neighbor_graph(points, _N_NEIGHBORS, n_threads=n_threads, sharpness=shared_tuning.EDGE_SHARPNESS)
    scores = spreading.spread_scores(graph, seeds, tuning.SMOOTHING, _N_STEPS)[len(own) :]
    return sp.csr_array(spreading.sharpen_and_balance(scores, shares / shares.sum(), _MOST_BALANCE))


def _expected_accuracy(model: TaskModel, before: np.ndarray, agreement: float, n_held_out: int) -> float:
    """From the logits `before` the pool, as far as held-out labels have calibrated those.

    Beyond that, it is the `agreement` of the answers with the nearest labelled row, which errs in other ways.
    With few rows a class the two are much the same rule, and the prior sharpness takes over.
    """
    sharpness = tuning.SEED_SHARPNESS * (1 - len(before) ** -0.5)  # Among few classes, a lead means less.
    prior = _confidence(sharpness * before / (before.std(axis=0).mean() or 1.0))
    unaided = agreement + (prior - agreement) * len(before) / np.count_nonzero(model["views"][0]["weights"])
    n_rows = n_held_out, tuning.AGREEMENT_ROWS
    # Classes of one row suggest others of none (Good and Turing), unless one row each was the plan.
    sizes = np.bincount(model["views"][0]["codes"], model["views"][0]["weights"] > 0)
    lone = np.count_nonzero(sizes == 1) / sizes.sum()
    return float(np.average([_confidence(before), unaided], weights=n_rows) * (1 - lone * (1 - lone)))


def _confidence(logits: np.ndarray) -> float:
    return float(softmax(logits, axis=0).max(axis=0).mean())
