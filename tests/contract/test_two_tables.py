"""The contract, for the estimator that takes queries and documents apart."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

import tml
from tests.contract.subjects import cases
from tests.estimators.test_search_adapter import task
from tml import SearchAdapter

Q, D = (np.float32(rows) for rows in task(120, 12))
M = np.c_[:80, :80]
QUERY_IDS, DOCUMENT_IDS = np.array([f"q{i}" for i in range(120)]), 1000 + np.arange(120)[::-1]
BY_ID = pd.DataFrame({"query": QUERY_IDS[:80], "document": DOCUMENT_IDS[:80]})
NAMES = list("abcdefghijkl")
USUAL = SearchAdapter(reindex=True).fit(Q, D, M)

FORMS = {
    "float64": (np.float64(Q), np.float64(D), M),
    "lists": (Q.tolist(), D.tolist(), M.tolist()),
    "Fortran order": (np.asfortranarray(Q), np.asfortranarray(D), np.asfortranarray(M)),
    "sparse": (sp.csr_array(Q), sp.coo_matrix(D), M),
    "polars": (pl.DataFrame(Q), pl.DataFrame(D), pl.DataFrame(M)),
    "ids": (pd.DataFrame(Q, QUERY_IDS), pd.DataFrame(D, DOCUMENT_IDS), BY_ID),
    "columns of vectors": (pd.Series(list(Q), QUERY_IDS), pd.Series(list(D), DOCUMENT_IDS), BY_ID),
    "ids and positions": (
        pd.DataFrame(Q, QUERY_IDS),
        D,
        list(zip(QUERY_IDS[:80].tolist(), range(80), strict=True)),
    ),
    "another order, repeats and zero rows": (
        np.vstack([Q, Q[:5], 0 * Q[:1]]),
        np.vstack([D[::-1], 0 * D[:1]]),
        np.vstack([np.c_[:80, 119:39:-1][::-1], np.c_[120:126, 119:113:-1], [0, 120]]),
    ),
    "other lengths": (Q * 2.0**-40, D * 2.0**40, M),
}


@cases("form", FORMS)
def test_any_form_of_the_input_gives_one_result(form):
    adapter = SearchAdapter(reindex=True).fit(*form)
    assert USUAL.report_["left_start"]
    assert_allclose(adapter.components_, USUAL.components_, atol=1e-6)
    assert adapter.report_ == pytest.approx(USUAL.report_)


def spoilt(rows, place, value):
    rows = rows.copy()
    rows[place] = value
    return rows


REFUSED = {
    "unknown id 'q0'": ({}, (pd.DataFrame(Q[1:], QUERY_IDS[1:]), pd.DataFrame(D, DOCUMENT_IDS), BY_ID), {}),
    "id 1001 is repeated in the index of documents": (
        {},
        (Q, pd.DataFrame(D, spoilt(DOCUMENT_IDS, -1, 1001)), M),
        {},
    ),
    "could be positions in documents or ids": ({}, (Q, pd.DataFrame(D, np.arange(120)[::-1]), M), {}),
    "make them the index": ({}, (Q, D, BY_ID), {}),
    "120 is out of range: documents": ({}, (Q, D, [[0, 120]]), {}),
    "-1 is out of range: queries": ({}, (Q, D, [[-1, 0]]), {}),
    "as sample_weight": ({}, (Q, D, np.c_[M, np.ones(80)]), {}),
    r"got \(0, 2\)": ({}, (Q, D, M[:0]), {}),
    "sample_weight.*number 3 is -1": ({}, (Q, D, M), {"sample_weight": spoilt(np.ones(80), 3, -1)}),
    "sample_weight.*number 3 is nan": ({}, (Q, D, M), {"sample_weight": spoilt(np.ones(80), 3, np.nan)}),
    "sample_weight.*each of 80 matches": ({}, (Q, D, M), {"sample_weight": np.ones(120)}),
    "sample_weight is all zero": ({}, (Q, D, M), {"sample_weight": np.zeros(80)}),
    "groups.*each of 120 queries": ({}, (Q, D, M), {"groups": np.arange(80)}),
    "groups has no label at position 2": ({}, (Q, D, M), {"groups": spoilt(np.arange(120.0), 2, np.nan)}),
    "one of the groups": ({}, (Q, D, M), {"groups": ["all"] * 120}),
    "queries has 120 rows and documents has 119": ({}, (Q, D[1:]), {}),
    "different orders": ({}, (pd.DataFrame(Q, QUERY_IDS), pd.DataFrame(D, QUERY_IDS[::-1])), {}),
    "Row 100 of documents holds NaN": ({}, (Q, spoilt(D, 100, np.nan), M), {}),
    "Row 2 of queries holds NaN or infinity": ({}, (spoilt(Q, 2, np.inf), D, M), {}),
    "queries must be a 2-D table": ({}, (QUERY_IDS, D, M), {}),
    "documents needs at least 1 row": ({}, (Q, D[:0], M), {}),
    "all zero": ({}, (0 * Q, D, M), {}),
    "at least 2 different matches": ({}, (Q[:, :5], D, M[:1]), {}),
    "n_components needs reindex": ({"reindex": False, "n_components": 3}, (Q, D, M), {}),
    "n_components=13 is above": ({"n_components": 13}, (Q, D, M), {}),
    "reindex must be True or False": ({"reindex": "yes"}, (Q, D, M), {}),
    "queries has 5 features, but start": ({"start": USUAL}, (Q[:, :5], D, M), {}),
    "documents has 5 features, but start": ({"start": USUAL}, (Q, D[:, :5], M), {}),
    "needs reindex=True": ({"reindex": False, "start": USUAL}, (Q, D, M), {}),
    "start must be a fitted SearchAdapter": ({"start": SearchAdapter()}, (Q, D, M), {}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_bad_input_is_named_and_changes_nothing(cause):
    parameters, arguments, options = REFUSED[cause]
    adapter = pickle.loads(pickle.dumps(USUAL)).set_params(**parameters)
    before = pickle.dumps(adapter)
    with pytest.raises(ValueError, match=cause):
        adapter.fit(*arguments, **options)
    assert pickle.dumps(adapter) == before


def test_the_transforms_check_their_own_table():
    queries, documents = pd.DataFrame(Q[:, :5], columns=NAMES[:5]), pd.DataFrame(D, columns=NAMES)
    adapter = SearchAdapter()
    with pytest.raises(NotFittedError):
        adapter.transform_documents(D)
    adapter.fit(queries, documents)
    assert adapter.transform(queries).dtype == adapter.transform_documents(documents).dtype == np.float32
    for call, table, cause in [
        (adapter.transform, queries[NAMES[4::-1]], "feature names"),
        (adapter.transform_documents, documents[NAMES[::-1]], "feature names of documents"),
        (adapter.transform_documents, Q[:, :5], "documents has 5 features"),
        (adapter.transform_documents, documents * np.nan, "NaN"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call(table)


DEGENERATE = {
    "one column": (Q[:, :1], D[:, :1], M),
    "one document": (Q, D[:1], np.c_[:80, np.zeros(80, int)]),
    "one query": (Q[:1], D, np.c_[np.zeros(80, int), :80]),
    "equal tables": (D, D, None),
    "a constant gap": (D + 1, D, None),
    "a narrow cone": (Q + 1e4, D + 1e4, M),
    "rank two": (Q[:, :2].repeat(6, axis=1), D[:, :2].repeat(6, axis=1), M),
    "one column to many": (Q[:, :1], D, None),
    "two rows of other widths": (Q[:2, :5], D[:2], None),
}


@pytest.mark.parametrize("reindex", [False, True])
@cases("data", DEGENERATE)
def test_degenerate_tables_give_unit_rows(data, reindex):
    adapter = SearchAdapter(reindex=reindex).fit(*data)
    for rows in (adapter.transform(data[0]), adapter.transform_documents(data[1])):
        assert_allclose(np.linalg.norm(rows, axis=1), 1, rtol=1e-5)


def test_a_clone_keeps_its_start_and_threads_change_nothing():
    queries, documents = task(600, 96)
    start = SearchAdapter().fit(queries[:40], documents[:40])
    one = SearchAdapter(start=start, n_threads=1).fit(queries, documents)
    assert_array_equal(
        clone(one).set_params(n_threads=3).fit(queries, documents).components_, one.components_
    )


def test_a_memory_map_is_read_only_where_it_is_needed(tmp_path):
    documents = np.memmap(tmp_path / "documents", np.float32, "w+", shape=(4_000_000, 12))
    documents[:120], documents[-1] = D, np.nan
    tracemalloc.start()
    adapter = SearchAdapter().fit(Q, documents, M)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert adapter.report_["left_start"]
    assert peak < documents.nbytes / 20


@pytest.mark.parametrize("reindex", [False, True])
def test_wide_rows_need_no_square_matrix(reindex, tmp_path):
    queries, documents = (np.float32(rows) for rows in task(100, 5000))
    tracemalloc.start()
    adapter = SearchAdapter(reindex=reindex).fit(queries, documents, M[:40])
    tml.save(adapter, tmp_path / "adapter.tml")
    score = tml.load(tmp_path / "adapter.tml").score(queries, documents, np.c_[40:100, 40:100])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score > 0.9
    assert peak < 8 * 5000**2


def test_a_bridge_between_wide_models_keeps_a_low_rank():
    rng = np.random.default_rng(0)
    new, old = (np.tanh(task(150, 10)[1] @ rng.normal(size=(10, d)) / 3) for d in (1500, 1100))
    bridge = SearchAdapter(reindex=True).fit(new[:100], old[:100])
    assert bridge.score(new[100:], old[100:]) > 0.95
    assert bridge.components_.shape == (1100, 1500)
    assert bridge._sides[0]["inward"].shape[1] <= 100


def test_a_file_holds_no_row(tmp_path):
    tml.save(
        SearchAdapter(reindex=True, start=USUAL).fit(Q, D, M),
        path := tmp_path / "adapter.tml",
        resumable=True,
    )
    loaded = tml.load(path)
    assert len(pickle.dumps(loaded)) < 4 * 8 * 12**2 + 2000 < Q.nbytes + D.nbytes
    assert loaded.start.report_ == USUAL.report_


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
    ],
)
def test_scikit_learns_checks_of_parameters(check):
    check("SearchAdapter", SearchAdapter())
