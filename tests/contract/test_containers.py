"""X in any dtype, layout or container gives the result of its float64 copy."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from tests.contract.problems import as_bytes
from tests.contract.subjects import (
    ALL,
    METRICS,
    TRANSFORMERS,
    assert_close,
    assert_same_metric,
    cases,
    each,
    fitted,
    index_pairs,
    learner_of,
    output,
)
from tests.reference.tensor import Tensor
from tml import OnlineTML


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


DENSE_FORMS = {
    "uint8": lambda X: X.astype(np.uint8),
    "list of integers": lambda X: X.astype(np.int64).tolist(),
    "tensor of float32": Tensor,
    "fortran, read-only": lambda X: read_only(X.T).T,
}
FORMS = DENSE_FORMS | {
    "csr_matrix": sp.csr_matrix,
    "coo_array": sp.coo_array,
    "column of float16 vectors": lambda X: pd.DataFrame({"embedding": list(X.astype(np.float16))}),
}


@pytest.fixture(scope="module")
def whole(problem):
    return as_bytes(problem)


@each(ALL)
@cases("form", FORMS)
def test_any_form_of_x(subject, form, whole):
    model, reference = subject.fit(whole.but(X=form(whole.X))), fitted(subject, whole)
    assert_same_metric(model, reference)
    assert_close(output(model, form(whole.X_new)), output(reference, whole.X_new))


@cases("form", DENSE_FORMS)
def test_any_form_of_point_pairs(form, whole):
    indices, signs = index_pairs(whole)
    reference = OnlineTML(preprocessor=whole.X).fit(indices, signs)
    assert_same_metric(OnlineTML().fit(form(whole.X[indices]), signs), reference)


@each(ALL)
def test_boolean_x(subject, problem):
    bits = problem.mapped(lambda X: np.median(problem.X, axis=0) < X)
    assert_same_metric(subject.fit(bits), subject.fit(bits.mapped(lambda X: X.astype(float))))


@each(ALL)
def test_memory_map(subject, whole, tmp_path):
    np.save(tmp_path / "X.npy", whole.X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    model, reference = subject.fit(whole.but(X=mapped)), fitted(subject, whole)
    assert_same_metric(model, reference)
    assert_close(output(model, mapped), output(reference, whole.X))


@each(METRICS)
def test_pair_distance_does_not_wrap_around(subject, whole):
    learner = learner_of(fitted(subject, whole))
    pairs = whole.X_new[:40].reshape(20, 2, -1)
    expected = np.linalg.norm(learner.transform(pairs[:, 0]) - learner.transform(pairs[:, 1]), axis=1)
    assert_close(learner.pair_distance(pairs.astype(np.uint8)), expected, 1e-12)
    assert_close(learner.pair_score(pairs.astype(np.uint8)), -expected, 1e-12)


@each(TRANSFORMERS)
def test_transform_keeps_float32(subject, whole):
    model = fitted(subject, whole)
    assert output(model, whole.X_new.astype(np.float32)).dtype == np.float32
    assert output(model, whole.X_new.astype(np.float16)).dtype == np.float32
    assert output(model, whole.X_new.astype(np.uint8)).dtype == np.float64


def as_pandas(problem):
    index = 3 * np.random.default_rng(0).permutation(len(problem.y)) + 7
    names = [f"column {place}" for place in range(problem.width)]
    return problem.but(
        X=pd.DataFrame(problem.X, index, names),
        y=pd.Series(problem.y, index),
        domain=pd.Series(problem.domain, index),
        X_new=pd.DataFrame(problem.X_new, np.arange(len(problem.X_new))[::-1], names),
    )


def as_polars(problem):
    pl = pytest.importorskip("polars")
    names = [f"column {place}" for place in range(problem.width)]
    frames = problem.mapped(lambda X: pl.DataFrame(X, schema=names, orient="row"))
    return frames.but(y=pl.Series(problem.y), domain=pl.Series(problem.domain))


@each(ALL)
@cases("framed", {"pandas": as_pandas, "polars": as_polars})
def test_data_frames(subject, framed, problem):
    frames = framed(problem)
    model, reference = subject.fit(frames), fitted(subject, problem)
    assert_same_metric(model, reference)
    assert_close(output(model, frames.X_new), output(reference, problem.X_new))
    assert list(model.feature_names_in_) == list(frames.X.columns)
    with pytest.raises(ValueError, match="same order"):
        output(model, frames.X_new[list(frames.X.columns)[::-1]])


@each(METRICS)
def test_set_output_names_the_components(subject, problem):
    frames = as_pandas(problem)
    model = subject.fit(frames, n_components=2).set_output(transform="pandas")
    table = output(model, frames.X_new)
    assert list(table.columns) == [f"{subject.name.lower()}{place}" for place in range(2)]
    assert table.index.equals(frames.X_new.index)
    pl = pytest.importorskip("polars")
    other = output(model.set_output(transform="polars"), frames.X_new)
    assert isinstance(other, pl.DataFrame)
    assert other.columns == list(table.columns)


@each(ALL)
def test_one_row_alone(subject, problem):
    model = fitted(subject, problem)
    batch = output(model, problem.X_new)
    for row in (0, 17):
        assert_close(output(model, problem.X_new[[row]]), batch[[row]], 1e-10)
