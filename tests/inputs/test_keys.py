"""Pairs that name their rows by id, and records that only look like triplets."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import tml
from tml._inputs.keys import positions_of
from tml._inputs.pairs import tuple_array
from tml.baselines import ITML
from tml.evaluation import MatchSplit

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(600, 4))
NAMES = np.array([f"item-{row}" for row in range(600)], dtype=object)
PAIRS, SIGNS = RANDOM.integers(600, size=(200, 2)), np.tile([1, -1], 100)
QUERIES, DOCUMENTS = np.arange(200), 300 + RANDOM.integers(300, size=200)


@pytest.mark.parametrize("cls", [tml.OnlineTML, tml.RankingTML, ITML])
@pytest.mark.parametrize("ids", [NAMES, 1000 + 7 * RANDOM.permutation(600)], ids=["strings", "integers"])
def test_ids_are_looked_up_also_after_saving(cls, ids, tmp_path):
    expected = cls(preprocessor=X).fit(PAIRS, SIGNS).pair_distance(PAIRS)
    model = cls(preprocessor=pd.DataFrame(X, ids)).fit(pd.DataFrame(ids[PAIRS]), SIGNS)
    tml.save(model, tmp_path / "model.tml", resumable=True)
    for own in (model, tml.load(tmp_path / "model.tml")):
        assert_array_equal(own.pair_distance(ids[PAIRS].tolist()), expected)


@pytest.mark.parametrize(
    ("index", "keys", "positions"),
    [
        ([0, 1, 2], [2, 0], [2, 0]),
        (["a", "b", "c"], [2, 0], [2, 0]),
        (["2", "1", "0"], ["2", "0"], [0, 2]),
        ([10, 20, 30], [2, 0], [2, 0]),
        ([1, 2, 3], [3.0, 1.0], [2, 0]),
        ([0, 1, 7], [1, 0], [1, 0]),
        (["a", "a", "c"], ["c", "c"], [2, 2]),
    ],
)
def test_keys_that_have_one_reading(index, keys, positions):
    assert positions_of(np.array([keys]), pd.Series([[1.0]] * 3, index), 3).tolist() == [positions]


@pytest.mark.parametrize(
    ("index", "keys", "cause"),
    [
        ([2, 0, 1], [0, 1], "positions.*ids.*reset_index.*loc"),
        ([1, 2, 3], [1, 2], "positions.*ids"),
        ([1, 2, 5], [0, 1, 2], "positions.*ids"),  # Perhaps row 0 was filtered out of the frame.
        ([0, 1, 0], [0, 1], "positions.*ids"),  # As pandas.concat leaves it.
        ([10, 20, 30], [10, 40], "id 40"),
        (["a", "b", "c"], ["a", "d"], "id 'd'"),
        (["a", "a", "c"], ["a", "c"], "id 'a' is repeated"),
        ([0, 1, 2], ["a", "b"], "index of a pandas frame"),
    ],
)
def test_keys_that_have_two_readings_or_none(index, keys, cause):
    with pytest.raises(ValueError, match=cause):
        positions_of(np.array([keys]), pd.DataFrame(np.eye(3), index), 3)


THIRD_COLUMNS = {
    "clicked": RANDOM.integers(2, size=200),
    "always clicked": np.ones(200, int),
    "true or false": RANDOM.random(200) < 0.5,
    "signs": SIGNS,
    "grades": RANDOM.integers(5, size=200),
    "counts": RANDOM.zipf(1.7, size=200),
    "even counts": RANDOM.integers(1, 60, size=200),
    "scores": RANDOM.random(200),
}


@pytest.mark.parametrize("third", THIRD_COLUMNS.values(), ids=THIRD_COLUMNS)
@pytest.mark.parametrize("ids", [np.arange(600), NAMES], ids=["positions", "names"])
def test_a_column_of_labels_is_not_read_as_rows(third, ids):
    log = pd.DataFrame({"query": ids[QUERIES], "document": ids[DOCUMENTS], "third": third})
    model = tml.RankingTML(preprocessor=pd.DataFrame(X, ids))
    for use in (model.fit, model.partial_fit, MatchSplit().split):
        for records in (log, list(log.itertuples(index=False))):
            with pytest.raises(ValueError, match=r"third column.* as y"):
                use(records)


@pytest.mark.parametrize("words", [["0", "1"], ["no", "yes"]])
def test_nor_is_a_column_of_labels_that_was_read_as_text(words):
    log = np.c_[NAMES[PAIRS], np.tile(words, 100)].astype(str)
    with pytest.raises(ValueError, match=r"third column.* as y"):
        tml.RankingTML(preprocessor=pd.DataFrame(X, NAMES)).fit(log)


def test_a_null_among_arrow_categories_is_no_id():
    pa = pytest.importorskip("pyarrow")
    log = pa.table({"query": NAMES[:2], "document": pa.array([NAMES[5], None]).dictionary_encode()})
    with pytest.raises(ValueError, match="id None"):
        tml.RankingTML(preprocessor=pd.DataFrame(X, NAMES)).fit(log)


@pytest.mark.parametrize(
    "triplets",
    [
        np.c_[QUERIES, DOCUMENTS, RANDOM.integers(600, size=200)],
        np.c_[QUERIES, DOCUMENTS, RANDOM.choice(DOCUMENTS[:3], 200)],
        np.c_[QUERIES, DOCUMENTS, np.full(200, 599)],
        np.c_[QUERIES + 200, DOCUMENTS + 200, QUERIES],
        np.c_[QUERIES + 10, QUERIES % 10, (QUERIES + 1) % 10],
        np.c_[QUERIES + 2, QUERIES % 2, 1 - QUERIES % 2],
        np.array([[500, 501, 0]]),
        NAMES[np.c_[QUERIES, DOCUMENTS, QUERIES % 2]],
    ],
    ids=["random", "few", "one", "first rows", "prototypes", "two prototypes", "single", "names"],
)
def test_triplets_are_triplets(triplets):
    assert_array_equal(tuple_array(triplets, triplets=True), triplets)
