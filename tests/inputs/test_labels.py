import numpy as np
import pandas as pd
import pytest

from tml._inputs.labels import check_labels, read_like_classes
from tml._inputs.supervision import check_domain, read_supervision


@pytest.mark.parametrize(
    ("y", "unlabeled", "classes", "codes"),
    [
        (["b", None, "a", -1, np.nan], "auto", ["a", "b"], [1, -1, 0, -1, -1]),
        (np.array(["b", "-1", "a"]), "auto", ["a", "b"], [1, -1, 0]),
        (np.array(["b", np.nan, "a"]), "nan", ["a", "b"], [1, -1, 0]),
        (np.array(["b", "nan", "a"]), None, ["a", "b", "nan"], [1, 2, 0]),
        ([1, -1, np.nan], "auto", [-1, 1], [1, 0, -1]),
        ([1, -1, 0], "auto", [0, 1], [1, -1, 0]),
        ([1, -1, 0], None, [-1, 0, 1], [2, 0, 1]),
        (["?", "a", "-1"], "?", ["-1", "a"], [-1, 1, 0]),
        (np.array([255, 3], np.uint8), "auto", [3, 255], [1, 0]),
        (pd.Series([2, None, 5], dtype="Int64"), "auto", [2, 5], [0, -1, 1]),
        (pd.Series(["b", None, "a"], dtype="string"), "auto", ["a", "b"], [1, -1, 0]),
        ([0.5, 1.5, 0.5, 1.5], "auto", [0.5, 1.5], [0, 1, 0, 1]),
    ],
)
def test_codes(y, unlabeled, classes, codes):
    labels = check_labels(y, len(codes), unlabeled)
    assert (labels.classes.tolist(), labels.codes.tolist()) == (classes, codes)


@pytest.mark.parametrize("dtype", ["Int64", "category"])
def test_integers_beside_a_null_stay_integers(dtype):
    assert check_labels(pd.Series([2, None, 5], dtype="Int64").astype(dtype), 3).classes.dtype.kind == "i"


def test_unreadable_rows_do_not_decide_what_minus_one_means():
    labels = check_labels([1, -1, 7], 3, readable=np.array([True, True, False]))
    assert labels.codes.tolist() == [1, 0, -1]


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        ([0.1, 0.2, 0.3], "continuous"),
        (["a", 1, 2], "all strings or all numbers"),
        (np.eye(3), "Multi-label"),
    ],
)
def test_bad_labels_name_the_cause(y, cause):
    with pytest.raises(ValueError, match=cause):
        check_labels(y, 3)


@pytest.mark.parametrize("domain", [["s", "t"], [True, False], [0.5, -1], [np.nan, 1], [0]])
def test_bad_domains_explain_the_convention(domain):
    with pytest.raises(ValueError, match="negative value marks the target"):
        check_domain(domain, 2)


def test_a_class_named_nan_does_not_vanish_in_silence():
    y = np.array(["b", "nan", "a"])
    with pytest.warns(UserWarning, match="unlabeled=None if 'nan'"):
        assert check_labels(y, 3).codes.tolist() == [1, -1, 0]
    assert read_like_classes(y, 3, np.sort(y), "auto").codes.tolist() == [1, 2, 0]


def test_a_domain_coded_by_signs_does_not_lose_a_class_in_silence():
    y, domain = np.array([0, 1, 2, -1, 1]), [0, 0, 0, -1, -1]
    with pytest.warns(UserWarning, match="domain -1 .* unlabeled=None"):
        read_supervision(y, domain, 5, "auto", "transfer")
    assert read_supervision(y, domain, 5, None, "transfer").of(np.array([3])) == -1
