import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits, load_wine

from tests.reference import rules as reference
from tml import MetricKNN, suggest_rows
from tml._classify import suggestions, tuning

X, Y = load_digits(return_X_y=True)
SOME = X[:200]


@given(st.integers(1, 60), st.integers(1, 8), st.integers(0, 1000))
def test_each_lazy_choice_has_the_highest_gain(n_rows, width, seed):
    points = np.random.default_rng(seed).normal(size=(n_rows, width)).astype(np.float32) / 2
    chosen = suggestions.cover_greedily(points, np.zeros(n_rows, np.float32), n_rows, 1)
    assert sorted(chosen) == list(range(n_rows))
    covered, sharpness = np.zeros(n_rows), tuning.COVERAGE_SHARPNESS
    for row in chosen:
        gains = reference.coverage_gains(points, points, covered, sharpness)
        assert gains[row] > gains.max() - 1e-4
        covered = np.maximum(covered, np.exp(-sharpness * np.square(points - points[row]).sum(axis=1)))


@pytest.mark.parametrize(("load", "n"), [(load_digits, 20), (load_wine, 6)])
def test_suggested_rows_teach_more_than_random_ones(load, n):
    rows, y = load(return_X_y=True)
    points = rows / (rows.std(axis=0) if load is load_wine else 1)
    draws = [suggest_rows(rows, n), *(np.random.default_rng(s).permutation(len(y))[:n] for s in range(5))]
    ours, *others = (MetricKNN().fit(points[few], y[few]).score(points, y) for few in draws)
    assert ours > np.mean(others) + 0.03


def test_a_second_batch_goes_on_from_the_first():
    whole = suggest_rows(SOME, 20)
    first, mask = whole[:12], np.isin(np.arange(200), whole[:12])
    for labeled in (first, first.tolist(), set(first.tolist()), mask, pd.Series(mask, dtype="boolean")):
        assert np.array_equal(suggest_rows(SOME, 8, labeled), whole[12:])


def test_clusters_on_a_line_get_a_row_each_before_copies_and_outliers():
    line = np.r_[np.repeat([0.0, 10, 20], 30), 1e9][:, None]
    assert sorted(line[suggest_rows(line, 3), 0]) == [0, 10, 20]
    assert sorted(suggest_rows(np.ones((5, 2)), 5)) == list(range(5))
    assert suggest_rows(line, 0).shape == (0,)


@pytest.mark.parametrize("form", [sp.csr_array, pd.DataFrame, np.ndarray.tolist, lambda rows: 1e30 * rows])
def test_other_forms_give_the_same_rows(form):
    assert np.array_equal(suggest_rows(form(SOME), 10), suggest_rows(SOME, 10))


def test_a_sample_still_covers_every_class_and_threads_change_nothing(monkeypatch):
    monkeypatch.setattr(suggestions, "MOST_ROWS", 300)
    monkeypatch.setattr(suggestions, "_VALUES_A_TASK", 6400)
    one, two = (suggest_rows(X, 30, np.arange(5), n_threads=count) for count in (1, 2))
    assert np.array_equal(one, two)
    assert one.min() >= 5
    assert len(set(Y[one])) == 10


@pytest.mark.parametrize(
    ("rows", "n", "labeled", "cause"),
    [
        (SOME, 201, None, "n=201 is above the limit"),
        (SOME, 200, [3], "only 199 rows"),
        (SOME, -1, None, "n must"),
        (SOME, 2.5, None, "n must"),
        (SOME, 5, np.ones(199, bool), "mask of 199 rows, but X has 200"),
        (SOME, 5, [1, np.nan], "labeled must list"),
        (SOME, 5, ["a"], "labeled must list"),
        (SOME, 5, [200], "labeled names row 200"),
        (SOME, 5, [-1], "labeled names row -1"),
        (SOME, 5, np.arange(200) % 2, r"astype\(bool\)"),
        (np.where(SOME > 15, np.nan, SOME), 5, None, "NaN"),
    ],
)
def test_refusals(rows, n, labeled, cause):
    with pytest.raises(ValueError, match=cause):
        suggest_rows(rows, n, labeled)
