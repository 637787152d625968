import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from tml import OnlineTML
from tml._classify.thresholds import best_threshold


def merit(accepted, similar, strategy, min_rate, beta):
    hits, tpr, tnr = np.sum(accepted & similar), accepted[similar].mean(), (~accepted)[~similar].mean()
    return {
        "accuracy": np.mean(accepted == similar),
        "f_beta": (1 + beta**2) * hits / (beta**2 * similar.sum() + accepted.sum()),
        "max_tpr": tpr if tnr >= (min_rate or 0) else -1,
        "max_tnr": tnr if tpr >= (min_rate or 0) else -1,
    }[strategy]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    criterion=st.sampled_from(
        [("accuracy", None, 1), ("f_beta", None, 0.5), ("f_beta", None, 2)]
        + [(strategy, rate, 1) for strategy in ("max_tpr", "max_tnr") for rate in (0, 0.8, 1)]
    ),
)
def test_no_threshold_does_better_even_with_ties(seed, criterion):
    rng = np.random.default_rng(seed)
    similar = np.arange(20) % 3 == 0
    distances = rng.integers(6, size=20) + seed % 3 * ~similar * 1.0
    threshold = best_threshold(distances, similar, *criterion)
    best = max(merit(distances < cut, similar, *criterion) for cut in range(10))
    assert merit(distances < threshold, similar, *criterion) == pytest.approx(best)


@pytest.mark.parametrize(
    ("similar", "criterion", "cause"),
    [
        ([True, True], ("accuracy", None, 1), "both similar and dissimilar"),
        ([True, False], ("best", None, 1), "strategy"),
        ([True, False], ("max_tpr", None, 1), "min_rate"),
        ([True, False], ("accuracy", 0.9, 1), "min_rate"),
    ],
)
def test_bad_requests_are_named(similar, criterion, cause):
    pairs = np.array([[[0], [1.0]], [[0], [2.0]]])
    model = OnlineTML().fit(pairs, [1, 0])
    with pytest.raises(ValueError, match=cause):
        model.calibrate_threshold(pairs, similar, *criterion)


def test_verification_methods_agree_with_each_other():
    rng = np.random.default_rng(0)
    y = rng.random(600) < 0.3
    pairs = rng.normal(size=(600, 2, 4)) * np.where(y, 0.5, 1)[:, None, None]
    model = OnlineTML().fit(pairs, y).calibrate_threshold(pairs, y, "max_tpr", min_rate=0.95)
    assert 0.95 <= np.mean(~model.predict(pairs)[~y]) < 0.97
    np.testing.assert_array_equal(model.predict(pairs), model.decision_function(pairs) > 0)
    assert model.score(pairs, y) == pytest.approx(roc_auc_score(y, model.pair_score(pairs)))
    threshold = model.threshold_
    assert model.partial_fit(pairs, y).threshold_ == threshold
