"""The comparison for a target with no labels, where there is evidence but no proof."""

import numpy as np

from tml._compare.table import Comparison
from tml._compare.trial import RIVALS, Trial
from tml._estimators.classifier import MetricClassifier
from tml._estimators.rdml import RDML
from tml._estimators.rtml import RTML
from tml._numerics.labels.sampling import deal_folds, renumber, why_no_pairs
from tml._numerics.runtime.messages import progress
from tml.evaluation import ReverseValidationScorer, Scores

_METHODS = {name: (rival, "source labels") for name, rival in RIVALS.items()} | {
    "Euclidean": (None, "nothing"),
    "Source only": (RDML(), "source labels"),
    "RTML": (RTML(), "source labels, target rows"),
    "MetricClassifier": (MetricClassifier(RTML(), unlabeled=-1), "source labels, target rows"),
}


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
