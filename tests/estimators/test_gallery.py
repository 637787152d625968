"""Search without labels, and votes among very many neighbours."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator

import tml
from tml._classify import references

Y = np.arange(300) % 3
X = np.random.default_rng(0).normal(size=(300, 5)) + np.eye(3, 5)[Y]


@pytest.mark.parametrize("learner", [None, PCA(3), FrozenEstimator(tml.RDML().fit(X, Y))], ids=repr)
def test_a_gallery_is_searched_whole(learner, tmp_path):
    tml.save(tml.MetricKNN(learner).fit(X), tmp_path / "model.tml")
    model = tml.load(tmp_path / "model.tml")
    points = X if learner is None else model.learner_.transform(X)
    assert np.array_equal(model.kneighbors(X, 4)[1], cdist(points, points).argsort()[:, :4])
    with pytest.raises(ValueError, match="without labels"):
        model.predict(X)


def test_votes_are_taken_block_by_block(monkeypatch):
    model, queries = tml.MetricKNN(n_neighbors=200, weights="distance").fit(X, Y), np.tile(X, (20, 1)) + 0.1
    expected = model.predict(queries), model.predict_proba(queries)
    monkeypatch.setattr(references, "_BLOCK_NEIGHBORS", 20_000)
    tracemalloc.start()
    found = model.predict(queries), model.predict_proba(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(found[0], expected[0])
    assert np.allclose(found[1], expected[1])
    assert peak < 8 * 200 * len(queries) / 2
