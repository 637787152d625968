from ast import literal_eval

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from tml._inputs.labels import check_domain, check_labels, read_like_classes, read_supervision
from tml._inputs.markers import Hints


@pytest.mark.parametrize(
    ("y", "unlabeled", "classes", "codes"),
    [
        (["b", None, "a", -1, np.nan], "auto", ["a", "b"], [1, -1, 0, -1, -1]),
        (np.array(["b", "-1", "a"]), "auto", ["a", "b"], [1, -1, 0]),
        (np.array(["b", np.nan, "a"]), "nan", ["a", "b"], [1, -1, 0]),
        (np.array(["b", np.nan, "a"]), np.nan, ["a", "b"], [1, -1, 0]),
        (np.array(["b", "nan", "a"]), None, ["a", "b", "nan"], [1, 2, 0]),
        (["b", "nan", "a"], "auto", ["a", "b", "nan"], [1, 2, 0]),
        (["nan", "nan", "nan", "a", None], "auto", ["a", "nan"], [1, 1, 1, 0, -1]),
        (["None", "None", "None", "Low"], "auto", ["Low", "None"], [1, 1, 1, 0]),
        ([1, -1, np.nan], "auto", [-1, 1], [1, 0, -1]),
        ([1, -1, 1], "auto", [-1, 1], [1, 0, 1]),
        ([1, -1, 2], "auto", [1, 2], [0, -1, 1]),
        ([1, -1, 0], -1, [0, 1], [1, -1, 0]),
        ([1, -1, 0], None, [-1, 0, 1], [2, 0, 1]),
        ([1, -1, 0, None], "auto", [-1, 0, 1], [2, 0, 1, -1]),
        (["1", "-1", "0", ""], "auto", ["-1", "0", "1"], [2, 0, 1, -1]),
        ([2, -1, -2], "auto", [-2, -1, 2], [2, 1, 0]),
        ([0.5, -1, -0.5] * 3, "auto", [-1, -0.5, 0.5], [2, 0, 1] * 3),
        (["2", "-1", "-2"], "auto", ["-1", "-2", "2"], [2, 0, 1]),
        (["0", "1", -1], "auto", ["0", "1"], [0, 1, -1]),
        ([-100, -50, 0], "auto", [-100, -50, 0], [0, 1, 2]),
        ([-100, 1, 0], -100, [0, 1], [-1, 1, 0]),
        (["-100", "a", "b"], -100, ["a", "b"], [-1, 0, 1]),
        (["?", "a", "-1", " ? "], "?", ["-1", "a"], [-1, 1, 0, -1]),
        (["", "a", " \t", "\xa0"], None, ["a"], [-1, 0, -1, -1]),
        ([3, "", 5], "auto", [3, 5], [0, -1, 1]),
        (np.array([b"a ", b"", b"b"]), "auto", [b"a", b"b"], [0, -1, 1]),
        (["\ufeffa", " a", "a\r\n", "a b"], "auto", ["a", "a b"], [0, 0, 0, 1]),
        (np.array(["2020-01-01", "NaT"], "M8[D]"), "auto", [pd.Timestamp("2020-01-01").date()], [0, -1]),
        (np.array([255, 3], np.uint8), "auto", [3, 255], [1, 0]),
        (np.ma.masked_equal([2, 9, 5], 9), "auto", [2, 5], [0, -1, 1]),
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


@pytest.mark.parametrize("values", [["b", None, "a"], [2**60 + 1, None, 2**60]])
def test_nulls_of_arrow_and_polars_are_unlabelled(values):
    pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
    categories = pa.chunked_array([pa.array(values).dictionary_encode()])
    columns = [pa.array(values), categories, pa.table({"y": categories}), pl.Series(values)]
    for y in [*columns, pl.DataFrame({"y": values}), categories.to_pandas(types_mapper=pd.ArrowDtype)]:
        labels = check_labels(y, 3)
        assert (labels.classes.tolist(), labels.codes.tolist()) == (values[::-2], [1, -1, 0])


@pytest.mark.parametrize(
    ("y", "marker"),
    [
        ([-1, 0, 1], "-1"),
        ([-1.0, 0.0, 1.0], "-1"),
        (["-1", "0", "+1"], "-1"),
        ([-1, 0, 0], "-1"),
        ([-100, 0, 1, 100], "-100"),
        ([-100, -1, 3], "-100"),
        (["-100", "a", "b"], "-100"),
        ([-999.0, 1, 2], "-999"),
        (np.array(["b", "nan", "a"]), "'nan'"),
        (np.array([b"b", b"nan", b""]), "'nan'"),
        (np.array(["b", "<NA>", "a"], np.dtypes.StringDType()), "'<NA>'"),
        (["a", "b", "nan", "nan", "nan"], "'nan'"),
    ],
)
def test_a_label_that_may_be_a_marker_is_refused_with_both_cures(y, marker):
    with pytest.raises(ValueError, match=f"unlabeled=None if {marker} is a class, or unlabeled={marker} if"):
        check_labels(y, len(y))
    assert (check_labels(y, len(y), None).codes >= 0).sum() == np.count_nonzero(np.array(y, object) != b"")
    assert check_labels(y, len(y), literal_eval(marker)).codes.min() == -1


@pytest.mark.parametrize(
    ("y", "domain", "setting", "codes"),
    [
        ([0, 1, -1], None, "adaptation", [0, 1, -1]),
        ([0, 1, 0, 1, -1], [0, 0, -1, -1, -1], "transfer", [0, 1, 0, 1, -1]),
        ([-1, 1, -1, -1], [0, 0, -1, -1], "pooled", [0, 1, -1, -1]),
        ([-2, -1, 0, -1], [0, 0, 0, -1], "pooled", [0, 1, 2, -1]),
        ([0, 1, None, -1], [0, 0, 0, -1], "pooled", [0, 1, -1, -1]),
        ([-1, 0, 1, None], [0, 0, 0, -1], "adaptation", [0, 1, 2, -1]),
        ([1, -1, 7], [0, 0, -1], "adaptation", [1, 0, -1]),
        ([1, 2, -100], [0, 0, -1], "adaptation", [0, 1, -1]),
        ([-1, 0, 1, -1], [0, 0, 0, -1], "adaptation", None),
        ([-1, 0, 1, 5, 6], [0, 0, 0, -1, -1], "transfer", None),
        ([0, 1, 2, -1, 1], [0, 0, 0, -1, -1], "transfer", None),
        ([0, 1, -1, 0, 1], [0, 0, 1, -1, -1], "transfer", None),
    ],
)
def test_what_the_domains_say_of_minus_one(y, domain, setting, codes):
    if codes is None:
        with pytest.raises(ValueError, match="unlabeled=None if -1 is a class"):
            read_supervision(y, domain, len(y), "auto", setting)
    else:
        assert read_supervision(y, domain, len(y), "auto", setting).codes.tolist() == codes


@pytest.mark.parametrize("classes", [["a", "nan"], ["a", "a "], ["", "a"], [-100, 1], [-1, 5]])
def test_what_a_fit_took_for_a_class_stays_one(classes):
    assert read_like_classes(np.array(classes), 2, "auto", Hints(classes=classes)).codes.tolist() == [0, 1]


@pytest.mark.parametrize(
    "y", [["Cat", "cat", "dog"], ["a b", "a  b", "ab"], ["caf\u00e9", "cafe\u0301", "tea"]]
)
def test_labels_that_look_alike_are_named_and_kept_apart(y):
    with pytest.warns(UserWarning, match=y[0]):
        assert len(check_labels(y, 3).classes) == 3
    with pytest.warns(UserWarning, match=y[0]):
        read_like_classes(y[:1], 1, "auto", Hints(classes=y[1:]))
    read_like_classes(y, 3, "auto", Hints(classes=y))  # The fit has named them.


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        ([0.1, 0.2, 0.3], "continuous"),
        (["a", 1, 2], "all strings or all numbers"),
        (np.eye(3), "OneVsRestClassifier"),
        (sp.eye_array(3), "OneVsRestClassifier"),
        ([["a"], ["a", "b"], []], "OneVsRestClassifier"),
        ([{"a"}, {"a", "b"}, set()], "OneVsRestClassifier"),
        (pd.Series([("a", "b"), ("a",), ("c",)]), "OneVsRestClassifier"),
    ],
)
def test_bad_labels_name_the_cause(y, cause):
    with pytest.raises(ValueError, match=cause):
        check_labels(y, 3)


@pytest.mark.parametrize("domain", [["s", "t"], [True, False], [0.5, -1], [np.nan, 1], [0]])
def test_bad_domains_explain_the_convention(domain):
    with pytest.raises(ValueError, match="negative value marks the target"):
        check_domain(domain, 2)
