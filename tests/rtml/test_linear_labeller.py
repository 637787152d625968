import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.special import softmax

from tests.reference.rtml import shifted_blobs, within_matrix
from tests.rtml.test_shift import as_domains
from tml._rtml import tuning
from tml._rtml.pseudo_labels import LinearLabeller


@pytest.mark.parametrize("n_classes", [4, 150])
def test_probabilities_are_a_softmax_of_whitened_cosines(n_classes):
    X, y, domain = shifted_blobs(n=600, n_classes=n_classes, shift=0.3)
    labeller, source, within = LinearLabeller(as_domains(X, y, domain), True, 1), X[:600], within_matrix(X, y)
    shares = np.random.default_rng(0).dirichlet(np.full(n_classes, 9))
    found = labeller.probabilities(within, shares)

    whiten = np.linalg.cholesky(np.linalg.inv(within + tuning.RIDGE * within.diagonal().mean() * np.eye(12)))
    means = np.array([source[y[:600] == c].mean(axis=0) for c in range(n_classes)])
    cosines = 1 - cdist(*((part - source.mean(axis=0)) @ whiten for part in (X[600:], means)), "cosine")
    assert sp.issparse(found) == (n_classes == 150)
    if sp.issparse(found):
        found = found.toarray()
        cosines[cosines < np.sort(cosines, axis=1)[:, [-tuning.NEIGHBORS]]] = -np.inf
    assert_allclose(found, softmax(labeller.sharpness * cosines + np.log(shares), axis=1), atol=1e-9)


def test_without_unit_length_a_class_at_the_centre_is_found():
    y, domain = np.arange(600) % 3, np.repeat([0, -1], 300)
    X = np.random.default_rng(0).normal(size=(600, 2)) + np.outer(y, [8, 0])
    angles, lifted = (LinearLabeller(as_domains(X, y, domain), unit, 1) for unit in (True, False))
    assert lifted.n_errors <= 1
    assert angles.n_errors > 15


def test_wrong_labels_make_it_less_sure_and_count_as_errors():
    X, y, domain = shifted_blobs(n=300, spread=0.3)
    noisy = np.where(np.arange(600) % 5 < 2, (y + 1) % 3, y)
    clean, dirty = (LinearLabeller(as_domains(X, codes, domain), True, 1) for codes in (y, noisy))
    assert dirty.sharpness < clean.sharpness / 2
    judged = dirty.domains.halves[1]
    assert clean.n_errors == 0
    assert dirty.n_errors == pytest.approx(np.sum(noisy[judged] != y[judged]), abs=2)
