import numpy as np
import pytest
import sklearn
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import cross_validate

from tml.evaluation import AdaptationSplit, FewLabelSplit

ORDER = np.random.default_rng(0).permutation(300)
X = np.zeros((300, 2))
Y = (np.arange(300) % 4)[ORDER]
DOMAIN = np.repeat([0, 3, -1], 100)[ORDER]
TARGET = np.flatnonzero(DOMAIN < 0)


def test_a_share_of_the_target_trains_with_every_source_row():
    splits = list(FewLabelSplit(share=0.1, n_splits=3).split(X, Y, DOMAIN))
    for train, test in splits:
        assert (DOMAIN[train] < 0).sum() == 10
        assert (DOMAIN[test] < 0).all()
        assert sorted([*train, *test]) == list(range(300))
    assert len({tuple(test) for _, test in splits}) == 3


def test_a_count_of_each_class_trains_whatever_the_coding():
    cv = FewLabelSplit(per_class=3)
    train, _ = next(cv.split(X, Y, DOMAIN))
    assert np.bincount(Y[train][DOMAIN[train] < 0]).tolist() == [3] * 4
    np.testing.assert_array_equal(next(cv.split(X, np.array(list("zbya"))[Y], DOMAIN))[0], train)


def test_unlabelled_rows_train_and_are_never_scored():
    y = np.where(np.arange(300) < 100, -1, Y)
    train, test = next(FewLabelSplit(share=0.25).split(X, y))
    assert test.min() >= 100
    assert len(train) == 150


def test_transductive_splits_train_on_every_row():
    train, test = next(FewLabelSplit(share=0.1, transductive=True).split(X, Y, DOMAIN))
    assert (len(train), len(test)) == (300, 90)


def test_the_whole_source_is_one_split():
    ((train, test),) = AdaptationSplit().split(X, Y, DOMAIN)
    assert len(train) == 300
    np.testing.assert_array_equal(test, TARGET)


@pytest.mark.parametrize(("per_class", "expected"), [(8, 8), (40, 25)])
def test_each_class_of_each_source_is_sampled(per_class, expected):
    splits = list(AdaptationSplit(per_class=per_class).split(X, Y, DOMAIN))
    assert len(splits) == 20
    for train, _ in splits:
        assert np.isin(TARGET, train).all()
        for source in (0, 3):
            assert np.bincount(Y[train][DOMAIN[train] == source]).tolist() == [expected] * 4


@pytest.mark.parametrize("routing", [False, True])
def test_scikit_learn_passes_the_domains(routing):
    given = {"params": {"sample_domain": DOMAIN}} if routing else {"groups": DOMAIN}
    with sklearn.config_context(enable_metadata_routing=routing):
        result = cross_validate(
            DummyClassifier(), X, Y, cv=FewLabelSplit(share=0.1), return_indices=True, **given
        )
    assert [len(test) for test in result["indices"]["test"]] == [90] * 10


@pytest.mark.parametrize(
    ("cv", "y", "domain", "message"),
    [
        (FewLabelSplit(), Y, DOMAIN, "exactly one"),
        (FewLabelSplit(share=5), Y, DOMAIN, "between 0 and 1"),
        (FewLabelSplit(share=0.001), Y, DOMAIN, "0 would train"),
        (FewLabelSplit(per_class=25), Y, DOMAIN, "0 be scored"),
        (FewLabelSplit(share=0.1), Y, abs(DOMAIN), "no target row"),
        (AdaptationSplit(), Y, None, "needs sample_domain"),
        (AdaptationSplit(), np.where(DOMAIN < 0, -1, Y), DOMAIN, "true labels"),
    ],
)
def test_impossible_splits_are_refused(cv, y, domain, message):
    with pytest.raises(ValueError, match=message):
        list(cv.split(X, y, domain))
