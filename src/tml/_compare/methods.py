"""The methods that `compare` runs, and its verdict.

A target with labels gets cross-validated accuracy and a sign test. One with none gets reverse validation,
which is evidence but no proof.
"""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import binomtest
from sklearn.preprocessing import FunctionTransformer

from tml._compare.rivals import LOGISTIC, RIVALS, SELF_TRAINING
from tml._compare.table import Comparison
from tml._compare.trial import Trial
from tml._estimators.classifier import MetricClassifier
from tml._estimators.rdml import RDML
from tml._estimators.rtml import RTML
from tml._estimators.stml import STML
from tml._estimators.tml import TML
from tml._inputs.labels import require_classes
from tml._inputs.sources import Columns, check_source_factors
from tml._numerics.labels.validation import are_singletons, deal_folds, renumber, why_no_pairs
from tml._numerics.linalg.psd import mean_factor, narrow_factor
from tml._numerics.runtime.memory import read_rows
from tml._numerics.runtime.messages import progress
from tml._pairs.auto.blend import singleton_factor
from tml.evaluation import ReverseValidationScorer, Scores
from tml.evaluation._folds import TargetKFold, scorable_rows

_SIGNIFICANCE = 0.05
_OURS = "MetricClassifier"
_METHODS = {name: (rival, "source labels") for name, rival in RIVALS.items()} | {
    "Self-training": (SELF_TRAINING, "source labels, target rows"),
    "Euclidean": (None, "nothing"),
    "Source only": (RDML(), "source labels"),
    "RTML": (RTML(), "source labels, target rows"),
    "MetricClassifier": (MetricClassifier(RTML(), unlabeled=-1), "source labels, target rows"),
}


@dataclass(frozen=True)
class Method:
    learner: Any
    description: str
    transfers: bool
    pools: bool = False  # It is fitted on the source's rows too.


def compare_few_labels(trial: Trial, given_sources: list[Any]) -> Comparison:
    splits = _splits(trial)
    start = time.perf_counter()
    sources = given_sources + _learn_sources(trial)
    source_seconds = time.perf_counter() - start
    metrics = _metrics(trial, sources)
    rivals = _rivals(trial, shares_classes="Pooled" in metrics)
    methods = rivals | metrics
    methods[_OURS] = Method(
        _classifier(trial, given_sources), "all that it is given", bool(sources), pools=True
    )
    scores, hits = {}, {}
    with progress(trial.verbose, "compare", "fit", len(methods) * len(splits)) as advance:
        for name, method in methods.items():
            right, seconds = [], []
            for train, test in splits:
                model, spent = trial.fit(method.learner, train[(trial.domain[train] < 0) | method.pools])
                right.append(model.predict(trial.X[test]) == trial.codes[test])
                seconds.append(spent + source_seconds * (method.transfers and not method.pools))
                advance()
            scores[name] = Scores(np.array([fold.mean() for fold in right]), np.array(seconds))
            hits[name] = np.concatenate(right)
    helped, verdict = None, against_rivals(scores, hits, list(rivals))
    if sources:
        transferring = [name for name, method in metrics.items() if method.transfers]
        helped, on_transfer = judge({name: scores[name] for name in metrics}, hits, transferring)
        verdict = f"{on_transfer} {verdict}"
    title = (
        f"Accuracy on {len(hits[_OURS]):,} labelled target rows. The spread is the standard deviation over "
        f"{len(splits)} folds. Metrics are scored by {trial.n_neighbors}-NN."
    )
    descriptions = {name: method.description for name, method in methods.items()}
    return Comparison(scores, "accuracy", helped, verdict, title, descriptions)


def _splits(trial: Trial) -> list[tuple[np.ndarray, np.ndarray]]:
    in_target = trial.domain < 0
    n_folds = min(trial.n_splits, len(scorable_rows(trial.codes, trial.domain)))
    reason = why_no_pairs(trial.codes[in_target], "its y")
    if reason is None:
        folds = TargetKFold(n_folds, unlabeled=-1, random_state=trial.seed)
        splits = list(folds.split(trial.X, trial.codes, trial.domain))
        if not any(why_no_pairs(trial.codes[train[in_target[train]]]) for train, _ in splits):
            return splits
        reason = "Once a fold is held out, no class has two labelled rows left."
    raise ValueError(
        f"The target has too few labels to cross-validate: {reason[0].lower()}{reason[1:]} Label three "
        "rows of each class, or mark all target rows as unlabelled to compare the methods that need none."
    )


def _learn_sources(trial: Trial) -> list[Any]:
    """The sources hold no target label, so one fit serves every fold."""
    learners: list[Any] = []
    for source in np.unique(trial.domain[trial.domain >= 0]):
        rows = np.flatnonzero((trial.domain == source) & (trial.codes >= 0))
        require_classes(trial.codes[rows], f"the source with sample_domain={source}")
        if are_singletons(trial.codes[rows]):
            factor = singleton_factor(trial.X, rows)
            learners.append(factor @ factor.T)
        else:
            learners.append(RDML().fit(trial.X[rows], trial.codes[rows]))
    return learners


def _classifier(trial: Trial, given_sources: list[Any]) -> MetricClassifier:
    if not given_sources:
        return MetricClassifier(unlabeled=-1)
    learner = STML if (trial.codes[trial.domain < 0] < 0).any() else TML
    return MetricClassifier(learner(source_metrics=given_sources), unlabeled=-1)


def _rivals(trial: Trial, *, shares_classes: bool) -> dict[str, Method]:
    rivals = {name: Method(rival, "target labels", False) for name, rival in RIVALS.items()}
    if shares_classes:
        rivals["Pooled logistic"] = Method(LOGISTIC, "all labelled rows, pooled", True, pools=True)
    if (trial.codes[trial.domain < 0] < 0).any():
        rivals["Self-training"] = Method(SELF_TRAINING, "all target rows", False)
        if shares_classes:
            rivals["Pooled self-training"] = Method(SELF_TRAINING, "all rows, pooled", True, pools=True)
    return rivals


def _metrics(trial: Trial, sources: list[Any]) -> dict[str, Method]:
    target_codes = trial.codes[trial.domain < 0]
    has_unlabelled = (target_codes < 0).any()
    methods = {
        "Euclidean": Method(None, "nothing", False),
        "Target only": Method(RDML(), "target labels", False),
    }
    if has_unlabelled:  # Without this row, what unlabelled rows give would be credited to transfer.
        methods["Self-trained"] = Method(STML(), "all target rows", False)
    if not sources:
        return methods
    methods["Source only"] = Method(_source_only(trial, sources), "source metrics", True)
    methods["TML"] = Method(TML(source_metrics=sources), "source metrics, target labels", True)
    if has_unlabelled:
        methods["STML"] = Method(STML(source_metrics=sources), "source metrics, target rows", True)
    if np.isin(target_codes[target_codes >= 0], trial.codes[trial.domain >= 0]).all():
        methods["Pooled"] = Method(RDML(), "all labelled rows, pooled", True, pools=True)
        methods["RTML"] = Method(
            RTML(use_target_labels=True), "all rows, as shared classes", True, pools=True
        )
    return methods


def _source_only(trial: Trial, sources: list[Any]) -> FunctionTransformer:
    """The mean of the source metrics, each scaled to give the target the same variance."""
    rows = read_rows(trial.X, scorable_rows(trial.codes, trial.domain))
    mean = narrow_factor(
        mean_factor(check_source_factors(sources, Columns(rows.shape[1])), rows - rows.mean(axis=0))
    )
    return FunctionTransformer(lambda block: block @ mean)


def judge(
    scores: dict[str, Scores], hits: dict[str, np.ndarray], transferring: list[str]
) -> tuple[bool | None, str]:
    """Whether transfer helped, and the same in words. `hits` marks the rows that each method got right."""
    plain = [name for name in scores if name not in transferring]
    best, rival = (max(names, key=lambda name: scores[name].mean) for names in (transferring, plain))
    finding = f"{_standing(scores, best, rival)}, the best metric without transfer"
    # The winner was picked among several, so its p-value is multiplied by their number.
    if len(transferring) * max(_sign_test(hits[best], hits[name]) for name in plain) < _SIGNIFICANCE:
        return True, f"Transfer helped: {finding}."
    if len(plain) * max(_sign_test(hits[rival], hits[name]) for name in transferring) < _SIGNIFICANCE:
        return False, f"Transfer hurt: even {finding}."
    return None, f"No clear difference: {finding}. On {len(hits[best]):,} rows, that could be chance."


def against_rivals(scores: dict[str, Scores], hits: dict[str, np.ndarray], rivals: list[str]) -> str:
    """Whether this library is worth using, in words."""
    rival = max(rivals, key=lambda name: scores[name].mean)
    above = max(_sign_test(hits[_OURS], hits[name]) for name in rivals)
    below = len(rivals) * _sign_test(hits[rival], hits[_OURS])
    evidence = "is more than" if min(above, below) < _SIGNIFICANCE else "could be"
    return f"{_standing(scores, _OURS, rival)}, the best of the usual classifiers, which {evidence} chance."


def _standing(scores: dict[str, Scores], name: str, rival: str) -> str:
    gain = 100 * (scores[name].mean - scores[rival].mean)
    where = f"{abs(gain):.1f} points {'above' if gain > 0 else 'below'}" if round(gain, 1) else "level with"
    return f'"{name}" is {where} "{rival}"'


def _sign_test(first: np.ndarray, second: np.ndarray) -> float:
    """The one-sided p-value of the first method being right more often, where only one of the two is."""
    n_differing = int(np.sum(first != second))
    wins = int(np.sum(first & ~second))
    return float(binomtest(wins, n_differing, alternative="greater").pvalue) if n_differing else 1.0


def compare_no_labels(trial: Trial) -> Comparison:
    splits, scorer = _halves(trial), ReverseValidationScorer(unlabeled=-1)
    target = np.flatnonzero(trial.domain < 0)
    scores, guesses = {}, {}
    with progress(trial.verbose, "compare", "fit", len(_METHODS) * len(splits)) as advance:
        for name, (learner, _) in _METHODS.items():
            values, seconds = [], []
            for train, test in splits:
                model, spent = trial.fit(learner, train)
                values.append(scorer(model, trial.X[test], trial.codes[test], trial.domain[test]))
                seconds.append(spent)
                advance()
            scores[name] = Scores(np.array(values), np.array(seconds))
    for name in ("Euclidean", "RTML"):
        model, _ = trial.fit(_METHODS[name][0], np.arange(len(trial.codes)))
        guesses[name] = model.predict(trial.X[target])
    disagreement = np.mean(guesses["RTML"] != guesses["Euclidean"])
    title = (
        "The target has no labels, so accuracy cannot be measured. The reverse score is how well the labels "
        "that a method gives the target label the source in turn. The spread is the standard deviation over "
        f"{len(splits)} random halves."
    )
    # The reverse score can prefer a method that is ten points worse, so the verdict names no winner.
    verdict = (
        "No verdict: a reverse score far below the others is a warning, but the highest need not be the "
        f"best. RTML and Euclidean distance disagree on {disagreement:.1%} of the target, so their "
        "accuracies differ by at most that. To find out, label a few dozen random target rows and compare "
        "again."
    )
    descriptions = {name: description for name, (_, description) in _METHODS.items()}
    return Comparison(scores, "reverse score", None, verdict, title, descriptions)


def _halves(trial: Trial) -> list[tuple[np.ndarray, np.ndarray]]:
    """Random halves of the target, and of each class of the source."""
    if reason := why_no_pairs(trial.codes, "the source"):
        raise ValueError(reason)
    sizes = np.bincount(trial.codes[trial.codes >= 0])
    if np.sum(sizes >= 4) < 2 or np.sum(trial.domain < 0) < 2 * (len(sizes) + 1):
        raise ValueError(
            "There are too few rows to compare methods without target labels. Two source classes need four "
            f"rows each, and the target needs {2 * (len(sizes) + 1)}: more than two for each class."
        )
    groups = np.where(trial.domain < 0, len(sizes), trial.codes)
    random, splits = np.random.default_rng(trial.seed), []
    for _ in range(trial.n_splits):
        rows = random.permutation(np.flatnonzero(groups >= 0))
        first, second = deal_folds(renumber(groups[rows]), 2)
        splits.append((np.sort(rows[first]), np.sort(rows[second])))
    return splits
