"""Files and pickles of every release open, and give what they gave when they were written."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import InconsistentVersionWarning

import tml
from tests.persistence.models import frame, outputs
from tests.promises.record_release import RELEASES, WITHOUT_ROWS, distances, resumed

FILES = [path for folder in RELEASES for path in sorted([*folder.glob("*.tml"), *folder.glob("*.pickle")])]


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}/{path.name}")


def opened(path):
    if path.suffix == ".tml":
        return tml.load(path)
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        return pickle.loads(path.read_bytes())


def arrays(path):
    with np.load(path) as file:
        return dict(file)


def assert_as_recorded(path, measure, record):
    found = measure(opened(path), arrays(path.with_name("data.npz")))
    recorded = {
        key: a for key, a in arrays(path.with_name(record)).items() if key.startswith(f"{path.stem}/")
    }
    assert recorded
    for key, expected in recorded.items():
        value = found[key.split("/")[1]]
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(value, expected, rtol=1e-6, atol=1e-9)
        else:
            np.testing.assert_array_equal(value, expected)


@each(FILES)
def test_the_model_gives_its_recorded_outputs(path):
    assert_as_recorded(path, outputs, "expected.npz")


@each([path for path in FILES if path.stem.startswith("MetricClassifier")])
def test_an_old_classifier_depends_on_no_constant_of_today(path, other_constants):
    assert_as_recorded(path, outputs, "expected.npz")


@each([path for path in FILES if path.stem == "MetricClassifier" and path.parent.name == "0.2.0"])
def test_an_old_classifier_weighs_its_rules_again_but_cannot_name_its_rows(path):
    model, data = opened(path), arrays(path.with_name("data.npz"))
    X = pd.DataFrame(np.r_[data["X"] + 0.1, data["X"] - 0.1], columns=model.feature_names_in_)
    labels = model.set_params(reject_rate=0).predict(X)
    assert len(model.partial_fit(X, labels)._panels[0]["weights"]) == 5
    assert model.score(X, labels) > 0.95
    with pytest.raises(ValueError, match="kept no positions"):
        model.kneighbors(X)


@each([path for path in FILES if path.stem == "MetricKNN"])
def test_an_old_limit_on_references_is_lifted(path):
    assert opened(path).max_references is None


@each([path for path in FILES if path.stem.startswith("OnlineTML") and WITHOUT_ROWS not in path.stem])
def test_a_stored_stream_goes_on_as_its_release_did(path):
    assert_as_recorded(path, resumed, "resumed.npz")


@each([path for path in FILES if path.stem == "RankingTML" or WITHOUT_ROWS in path.stem])
def test_an_old_stream_goes_on_from_its_map_by_todays_rule(path):
    model, data = opened(path), arrays(path.with_name("data.npz"))
    model.set_params(preprocessor=frame(data))
    pairs, similar = data["pairs"], data["similar"]
    before, n_before = model.score(pairs, similar), model.n_pairs_seen_
    assert model.partial_fit(pairs, similar).n_pairs_seen_ == n_before + len(pairs)
    assert model.score(pairs, similar) > before - 0.02 > 0.7


@pytest.mark.usefixtures("other_constants")
def test_ranking_streams_that_were_pickled_unread_give_their_recorded_answers():
    """Release 0.2.0 wrote the file, and then read each stream for its distances and source weights."""
    for pickled, pairs, margins, weights in opened(RELEASES[1] / "unread" / "streams.pickle"):
        with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
            model = pickle.loads(pickled)
        np.testing.assert_allclose(model.decision_function(pairs), margins, atol=1e-5)
        np.testing.assert_allclose(model.source_weights_, weights, atol=1e-5)


@each(FILES)
def test_the_model_can_be_cloned_and_saved_again(path, tmp_path):
    model, data = opened(path), arrays(path.with_name("data.npz"))
    assert type(clone(model)) is type(model)
    tml.save(model, tmp_path / "again.tml")
    np.testing.assert_equal(outputs(tml.load(tmp_path / "again.tml"), data), outputs(model, data))


@each([release / "get_metric" / "functions.pickle" for release in RELEASES[1:]])  # The first had none.
def test_pickled_metric_functions_give_their_recorded_distances(path):
    found = distances(opened(path), arrays(path.parents[1] / "data.npz"))
    recorded = {name: float(value) for name, value in arrays(path.with_name("distances.npz")).items()}
    assert found == pytest.approx(recorded, rel=1e-6)


@pytest.mark.parametrize("suffix", [".tml", ".pickle"])
@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_every_estimator_of_a_release_has_a_file(release, suffix):
    signatures = (release / "signatures.json").read_text().splitlines()
    estimators = {line.split(".")[-2] for line in (s.split('"')[1] for s in signatures if '.fit"' in s)}
    assert estimators == {type(opened(path)).__name__ for path in release.glob(f"*{suffix}")}
