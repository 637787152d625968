"""Estimators declare what they store, and saving needs nothing else."""

import pickle
from typing import Annotated

import numpy as np
import pytest

import tml
from tests.persistence.models import make_data, models
from tests.promises.record_release import RELEASES
from tests.promises.test_saved_models import opened
from tml._base.learner import MetricLearner, RowLearner
from tml._core.fit import Fit
from tml._core.maps import LinearMap
from tml._inputs.fields import declared_fields
from tml._persistence.estimators import allowed_classes

DATA = make_data()


def test_fit_stores_only_what_is_declared_and_every_estimator_is_tried():
    for model in models().values():
        stored = set(vars(model)) - {"_predictors"}  # Those are made again after loading.
        assert stored - set(model.get_params(deep=False)) <= set(declared_fields(type(model)))
    assert {type(m) for m in models().values()} == {
        c for name, c in allowed_classes().items() if name.startswith("tml")
    }


def test_the_labels_of_a_fit_are_neither_saved_nor_pickled(tmp_path):
    few, many = (tml.baselines.GFK().fit(np.tile(DATA["X"], (n, 1)), [0, 1, -1] * 20 * n) for n in (1, 50))
    tml.save(many, tmp_path / "model.tml")
    assert len(pickle.dumps(few)) == len(pickle.dumps(many))
    assert (tmp_path / "model.tml").stat().st_size < 3000


@pytest.mark.parametrize("name", ["ridge_", "a_new_constant"])
def test_a_new_class_attribute_leaves_old_files_whole(monkeypatch, tmp_path, name):
    model = tml.load(RELEASES[0] / "RDML.tml")
    setattr(model, name, 7.0)
    tml.save(model, tmp_path / "model.tml")
    monkeypatch.setattr(tml.RDML, name, None, raising=False)
    assert getattr(tml.load(tmp_path / "model.tml"), name) == 7


def test_an_old_pickle_takes_the_default_of_a_parameter_added_since():
    model = tml.RDML(margin=0.1)
    del model.tol
    assert pickle.loads(pickle.dumps(model)).get_params() == tml.RDML(margin=0.1).get_params()


@pytest.mark.parametrize("suffix", [".tml", ".pickle"])
def test_old_files_and_pickles_are_migrated(monkeypatch, suffix):
    monkeypatch.setattr(tml.RDML, "_upgrade_state", lambda _, state: state | {"n_iter_": -1})
    assert opened(RELEASES[0] / f"RDML{suffix}").n_iter_ == -1


class Whitener(RowLearner, MetricLearner):
    deviations_: Annotated[np.ndarray, "float[d]"]

    def __init__(self, *, n_components=None, unlabeled="auto"):
        self._keep(locals())

    def _learn(self, X, labels, keep_folds):
        self.deviations_ = X.std(axis=0)
        return Fit(labels, [LinearMap(np.diag(1 / self.deviations_))])


def test_a_new_learner_needs_only_its_class_and_an_export(monkeypatch, tmp_path, request):
    monkeypatch.setattr(Whitener, "__module__", tml.RDML.__module__)
    monkeypatch.setattr(tml, "Whitener", Whitener, raising=False)
    monkeypatch.setattr(tml, "__all__", [*tml.__all__, "Whitener"])
    allowed_classes.cache_clear()
    request.addfinalizer(allowed_classes.cache_clear)
    model = tml.MetricKNN(Whitener()).fit(DATA["X"], DATA["codes"])
    tml.save(model, tmp_path / "model.tml")
    np.testing.assert_array_equal(tml.load(tmp_path / "model.tml").predict(DATA["X"]), DATA["codes"])
    model.learner_.deviations_ = np.ones(4)
    with pytest.raises(ValueError, match=r"deviations_ has shape \(4,\), .* needs \(3\)"):
        tml.save(model, tmp_path / "model.tml")
