"""The coding of labels, unlabelled rows and `sample_domain`."""

import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import DataConversionWarning
from sklearn.multiclass import OneVsRestClassifier

from tests.contract.subjects import (
    CLASSIFIERS,
    FIT_ON_ROWS,
    NEED_TARGET,
    SUPERVISED,
    UNSUPERVISED,
    Subject,
    assert_same_metric,
    cases,
    each,
    fitted,
    group,
    index_pairs,
    metric_of,
    output,
    predict,
)
from tml import RDML, RTML, STML, TML, MetricClassifier, MetricKNN, MultiTaskMetric, OnlineTML
from tml.baselines import ITML, LDML

# The words sort in another order than their codes.
WORDS = np.array(["pear", "apple", "fig", "plum", "date", "lime", "kiwi", "yuzu", "sloe", "nut"])
CODINGS = {
    "strings": lambda codes: WORDS[codes],
    "uint8": lambda codes: (255 - codes).astype(np.uint8),
    "floats": lambda codes: codes / 2 - 0.25,
    "categorical": lambda codes: pd.Series(WORDS[codes], dtype="category"),
    "gaps, and a scale through -1": lambda codes: np.array([5, -1, -2, *range(20, 30)])[codes],
}


@pytest.fixture(scope="module")
def labelled(problem):
    return problem.but(y=problem.truth)


@cache
def classified(subject, problem):
    return subject.classifier(problem)


@each(FIT_ON_ROWS)
@cases("coding", CODINGS)
def test_any_coding(subject, coding, labelled):
    model, reference = subject.classifier(labelled.but(y=coding(labelled.y))), classified(subject, labelled)
    assert_same_metric(model, reference)
    predicted, expected = predict(model, labelled.X_new), coding(predict(reference, labelled.X_new))
    assert predicted.tolist() == expected.tolist()
    assert predicted.dtype.kind == np.asarray(expected).dtype.kind


@each(FIT_ON_ROWS)
def test_minus_one_and_one_are_two_classes(subject, labelled):
    two = labelled.but(y=labelled.y % 2)
    model, reference = subject.classifier(two.but(y=2 * two.y - 1)), subject.classifier(two)
    assert_same_metric(model, reference)
    assert np.array_equal(predict(model, two.X_new), 2 * predict(reference, two.X_new) - 1)


@each(FIT_ON_ROWS)
def test_minus_one_is_a_class_on_request(subject, labelled):
    model = subject.classifier(labelled.but(y=labelled.y - 1), unlabeled=None)
    reference = classified(subject, labelled)
    assert_same_metric(model, reference)
    assert np.array_equal(predict(model, labelled.X_new), predict(reference, labelled.X_new) - 1)


@each(FIT_ON_ROWS)
def test_a_scale_of_three_is_refused(subject, labelled):
    scale = labelled.but(y=labelled.y % 3 - 1)
    with pytest.raises(ValueError, match=r"-1, 0 and 1.*unlabeled=None.*unlabeled=-1"):
        subject.fit(scale)
    if subject.cls is not STML and subject not in UNSUPERVISED:
        with pytest.raises(ValueError, match="-1, 0 and 1"):
            subject.fit(scale.but(domain=None))


@each([Subject(STML), *UNSUPERVISED])
def test_two_classes_and_a_pool_need_no_option_where_the_learner_is_for_a_pool(subject, problem):
    two = problem.but(y=np.where(problem.y < 0, -1, problem.y % 2), domain=None)
    model = subject.classifier(two)
    assert model.classes_.tolist() == [0, 1]
    assert model.score(two.X, two.y) == model.score(two.X[two.y >= 0], two.y[two.y >= 0])


@each(FIT_ON_ROWS)
@pytest.mark.parametrize("marker", [-100, "nan"])
def test_other_likely_markers_are_refused(subject, marker, holed):
    with pytest.raises(ValueError, match=f"unlabeled={marker!r}"):
        subject.fit(holed.but(y=np.array([marker if label < 0 else label for label in holed.y])))


@each(group(RDML, RTML, *CLASSIFIERS))
def test_stray_spaces_make_no_class_and_stray_capitals_are_named_once(subject, labelled):
    y = WORDS[labelled.y].astype(object)
    y[::2] += " "
    y[0] = y[0].upper()
    with pytest.warns(UserWarning, match=y[0].strip()) as caught:
        model = subject.classifier(labelled.but(y=y))
    assert set(model.classes_) <= {*WORDS, y[0].strip()}
    assert [warning.filename.endswith("subjects.py") for warning in caught] == [True]


@each(FIT_ON_ROWS)
def test_column_vector(subject, problem):
    column = problem.but(y=problem.y[:, None])
    if subject.cls in CLASSIFIERS:  # scikit-learn requires this warning of classifiers.
        with pytest.warns(DataConversionWarning):
            model = subject.fit(column)
    else:
        model = subject.fit(column)
    assert_same_metric(model, fitted(subject, problem))


@cases(
    "coding",
    {
        "0, 1": lambda signs: (signs > 0).astype(np.uint8),
        "boolean": lambda signs: signs > 0,
        "floats": lambda signs: signs.astype(float),
        "categorical": lambda signs: pd.Series(signs, dtype="category"),
        "column vector": lambda signs: signs[:, None],
    },
)
def test_any_coding_of_pairs(coding, problem):
    pairs, signs = index_pairs(problem)
    model, reference = (OnlineTML(preprocessor=problem.X).fit(pairs, y) for y in (coding(signs), signs))
    assert_same_metric(model, reference)
    assert model.predict(pairs).tolist() == np.ravel(coding(reference.predict(pairs))).tolist()


def among_words(*markers):
    return lambda y: [
        markers[row % len(markers)] if code < 0 else str(WORDS[code]) for row, code in enumerate(y)
    ]


MARKERS = {
    "-1": (lambda y: y, {}),
    "NaN": (lambda y: np.where(y < 0, np.nan, y), {}),
    "None, NaN and blanks among strings": (among_words(None, np.nan, "", " "), {}),
    "? among strings": (among_words("?"), {"unlabeled": "?"}),
}


@pytest.fixture(scope="module")
def holed(problem):
    """Unlabelled rows in both domains, the first row among them."""
    return problem.but(y=np.where(np.arange(len(problem.y)) % 5 == 0, -1, problem.truth))


@pytest.fixture(scope="module")
def without_holes(holed):
    return holed.rows(holed.y >= 0)


@each(FIT_ON_ROWS)
@pytest.mark.parametrize(("mark", "params"), MARKERS.values(), ids=MARKERS.keys())
def test_unlabelled_rows_anywhere(subject, mark, params, holed, without_holes):
    y = mark(holed.y)
    model = subject.classifier(holed.but(y=y), **params)
    classes = {y[row] for row in np.flatnonzero(holed.y >= 0)}
    for holder in (model, model.learner_):
        assert set(getattr(holder, "classes_", classes)) == classes
        assert set(getattr(holder, "transduction_", classes)) <= classes
    assert set(predict(model, holed.X)) <= classes
    assert_same_metric(model, classified(subject, without_holes if subject in SUPERVISED else holed))


@each(SUPERVISED)
def test_dropping_minus_ones_is_announced(subject, holed):
    with pytest.warns(UserWarning, match="-1.*unlabeled=None"):
        subject.fit(holed.but(domain=None))


@each(UNSUPERVISED)
@cases(
    "disguise",
    {
        "true": lambda truth: truth,
        "scrambled": lambda truth: np.random.default_rng(0).permutation(truth),
        "masked": lambda truth: np.full(len(truth), -1),
        "new classes": lambda truth: np.arange(len(truth)) + 100,
    },
)
def test_target_labels_are_never_read(subject, disguise, problem):
    y = np.where(problem.domain < 0, disguise(problem.truth), problem.truth)
    model, reference = subject.classifier(problem.but(y=y)), classified(subject, problem)
    assert np.array_equal(metric_of(model), metric_of(reference))
    assert np.array_equal(model.classes_, reference.classes_)
    assert np.array_equal(model.predict(problem.X), reference.predict(problem.X))


@each(UNSUPERVISED)
def test_unlabelled_rows_are_the_target_without_sample_domain(subject, problem):
    bare = problem.but(y=np.where(problem.domain < 0, -1, problem.truth), domain=None)
    assert_same_metric(subject.fit(bare), fitted(subject, problem))
    with pytest.warns(UserWarning, match="without adapting"):
        subject.fit(bare.but(y=problem.truth))


USELESS_LABELS = {
    "one class": (lambda n_rows: np.zeros(n_rows, int), "one class"),
    "singletons": (np.arange, "singleton"),
    "no labelled row": (lambda n_rows: np.full(n_rows, np.nan), "no labelled row"),
}


@each(FIT_ON_ROWS)
@pytest.mark.parametrize(("labels", "cause"), USELESS_LABELS.values(), ids=USELESS_LABELS.keys())
@pytest.mark.parametrize("with_domain", [True, False])
def test_labels_that_teach_nothing(subject, labels, cause, with_domain, problem):
    useless = problem.but(y=labels(len(problem.y)), domain=problem.domain if with_domain else None)
    needs_no_pairs = subject.cls is MetricClassifier or (subject in UNSUPERVISED and with_domain)
    if cause == "singleton" and needs_no_pairs:
        assert np.isfinite(output(subject.fit(useless), problem.X_new)).all()
        return
    with pytest.raises(ValueError, match=cause):
        subject.fit(useless)


@each([subject for subject in FIT_ON_ROWS if subject.cls is not MultiTaskMetric])
def test_a_source_with_one_row_of_each_class(subject, problem):
    """As embedded class names are."""
    in_target, classes = problem.domain < 0, np.unique(problem.truth)
    names = np.array([problem.X[~in_target & (problem.truth == each)].mean(axis=0) for each in classes])
    named = problem.but(
        X=np.vstack([names, problem.X[in_target]]),
        y=np.r_[classes, problem.y[in_target]],
        domain=np.repeat([0, -1], [len(classes), in_target.sum()]),
    )
    accuracy = np.mean(predict(subject.classifier(named), problem.X_new) == problem.y_new)
    assert accuracy > MetricKNN().fit(names, classes).score(problem.X_new, problem.y_new) - 0.15


@pytest.mark.parametrize(("labels", "cause"), USELESS_LABELS.values(), ids=USELESS_LABELS.keys())
def test_tml_falls_back_on_its_sources(labels, cause, problem):
    source = np.diag(np.arange(1.0, problem.width + 1))
    with pytest.warns(UserWarning, match=cause):
        bare, mixed = (
            TML(source_metrics=[source], blend=blend).fit(problem.X, labels(len(problem.y))).metric_
            for blend in (False, "auto")
        )
    assert np.allclose(bare / bare[0, 0], source)
    assert np.allclose(mixed, (bare + np.eye(problem.width) / problem.X.var(axis=0).sum()) / 2)


def test_pairs_of_one_kind_are_named(problem):
    pairs, signs = index_pairs(problem)
    with pytest.warns(UserWarning, match="one class"):
        OnlineTML(preprocessor=problem.X).fit(pairs[signs > 0], signs[signs > 0])


@each(NEED_TARGET)
def test_domain_without_a_target(subject, problem):
    with pytest.raises(ValueError, match=r"no target.*negative"):
        subject.fit(problem.but(domain=-problem.domain))


@each(UNSUPERVISED)
def test_domain_without_a_source(subject, problem):
    with pytest.raises(ValueError, match=r"no source.*negative"):
        subject.fit(problem.but(domain=problem.domain - 1))


@each(group(RDML, MultiTaskMetric, ITML))
def test_zero_and_one_are_fine_where_no_target_is_needed(subject, problem):
    model, reference = subject.fit(problem.but(domain=problem.domain + 1)), fitted(subject, problem)
    assert_same_metric(model, reference)


@each(FIT_ON_ROWS)
@cases(
    "spoil",
    {
        "strings": lambda domain: np.where(domain < 0, "target", "source"),
        "too short": lambda domain: domain[1:],
        "boolean": lambda domain: domain < 0,
        "fractions": lambda domain: domain + 0.5,
    },
)
def test_domain_of_the_wrong_kind(subject, spoil, problem):
    with pytest.raises(ValueError, match=r"sample_domain.*source.*negative.*target"):
        subject.fit(problem.but(domain=spoil(problem.domain)))


@each(group(TML, STML, LDML, RTML))
def test_negative_domains_are_pooled(subject, problem):
    domain = problem.domain * (1 + np.arange(len(problem.y)) % 2)
    assert_same_metric(subject.fit(problem.but(domain=domain)), fitted(subject, problem))


def test_a_classifier_over_any_learner_needs_a_target(problem):
    for learner in (RDML(), None):
        with pytest.raises(ValueError, match=r"no target.*negative"):
            MetricClassifier(learner).fit(problem.X, problem.truth, problem.domain + 1)


def test_domains_are_refused_where_they_could_only_be_ignored(problem):
    model = copy.deepcopy(fitted(Subject(MetricClassifier), problem))
    before = output(model, problem.X_new)
    with pytest.raises(ValueError, match="sample_domain=0 names a source"):
        model.partial_fit(problem.X, problem.truth + 10, sample_domain=problem.domain)
    assert np.array_equal(output(model, problem.X_new), before)
    pairs, signs = index_pairs(problem)
    with pytest.raises(ValueError, match="sample_domain applies only to a fit on rows"):
        ITML(preprocessor=problem.X).fit(pairs, signs, sample_domain=signs)


@pytest.mark.parametrize("cls", CLASSIFIERS)
def test_multi_label_data_works_as_the_refusal_advises(cls, problem):
    tags = np.column_stack([problem.y_new == 0, problem.y_new != 1]).astype(int)
    with pytest.raises(ValueError, match="OneVsRestClassifier"):
        cls().fit(problem.X_new, tags)
    model = OneVsRestClassifier(cls()).fit(problem.X_new[:100], tags[:100])
    assert np.mean(model.predict(problem.X_new[100:]) == tags[100:]) > 0.8
