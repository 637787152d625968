"""Files of format 1 open, and give what they gave when they were written."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone

import tml
from tests.persistence.models import outputs
from tests.persistence.write_format_1 import FOLDER
from tml import baselines
from tml._persistence.classes import allowed_classes

FILES = sorted(FOLDER.glob("*.tml"))


def arrays(name):
    with np.load(FOLDER / name) as file:
        return dict(file)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_the_file_gives_its_recorded_outputs(path):
    model, recorded = tml.load(path), arrays("expected.npz")
    for key, value in outputs(model, arrays("data.npz")).items():
        expected = recorded[f"{path.stem}/{key}"]
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(value, expected, rtol=1e-6, atol=1e-9)
        else:
            np.testing.assert_array_equal(value, expected)
    assert type(clone(model)) is type(model)


@pytest.mark.parametrize("name", ["OnlineTML", "OnlineTML-exact"])
def test_a_stored_stream_goes_on(name):
    model, data = tml.load(FOLDER / f"{name}.tml"), arrays("data.npz")
    before = model.score(data["pairs"], data["similar"])
    model.partial_fit(np.tile(data["pairs"], (10, 1)), np.tile(data["similar"], 10))
    assert model.n_pairs_seen_ == 6400
    assert model.score(data["pairs"], data["similar"]) > before - 0.02


def test_every_public_estimator_is_allowed_and_has_a_file():
    public = {getattr(module, name) for module in (tml, baselines) for name in module.__all__}
    estimators = {kind for kind in public if isinstance(kind, type) and issubclass(kind, BaseEstimator)}
    assert estimators <= set(allowed_classes().values())
    assert estimators == {type(tml.load(path)) for path in FILES}
