import errno
import os
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import tml
from tests.persistence.models import frame, make_data, models, outputs
from tml._persistence.estimators import allowed_classes

DATA = make_data()
X, Y, PAIRS, SIMILAR = (DATA[key] for key in ("X", "codes", "pairs", "similar"))


@pytest.fixture
def reload(tmp_path):
    def save_and_load(model, **options):
        tml.save(model, tmp_path / "model.tml", **options)
        return tml.load(str(tmp_path / "model.tml"))

    return save_and_load


def assert_same(loaded, original):
    original = original.to_numpy() if isinstance(original, pd.DataFrame) else original
    assert type(loaded) is type(original)
    if isinstance(original, BaseEstimator):
        states = [model.__getstate__() for model in (loaded, original)]
        if isinstance(sources := states[1].get("source_metrics"), list):  # They come back as their maps.
            for state in states:
                state["source_metrics"] = [getattr(s, "components_", s) for s in state["source_metrics"]]
            assert list(map(type, loaded.source_metrics)) == list(map(type, sources))
        assert_same(*states)
    elif isinstance(original, dict):
        assert loaded.keys() == original.keys()
        assert_same([loaded[key] for key in original], list(original.values()))
    elif isinstance(original, list | tuple):
        for pair in zip(loaded, original, strict=True):
            assert_same(*pair)
    elif isinstance(original, np.random.Generator | np.random.RandomState):
        twins = (pickle.loads(pickle.dumps(generator)) for generator in (loaded, original))
        np.testing.assert_array_equal(*(twin.standard_normal(5) for twin in twins))
    elif sp.issparse(original):
        assert_same(loaded.toarray(), original.toarray())
    elif isinstance(original, np.ndarray | float):
        np.testing.assert_array_equal(loaded, original, strict=True)
    else:
        assert loaded == original


def test_every_estimator_comes_back_whole_without_pickle(reload, monkeypatch):
    for model in models().values():
        with monkeypatch.context() as patch:
            for name in ("load", "loads", "dump", "dumps", "Pickler", "Unpickler"):
                patch.delattr(pickle, name)
            loaded = reload(model, resumable=True)
        assert_same(loaded, model)
        assert_same(outputs(reload(model), DATA), outputs(model, DATA))
        assert_same(outputs(loaded, DATA), outputs(model, DATA))


@pytest.mark.parametrize(
    "y",
    [
        np.array(["é", "b", "猫"])[Y],
        np.array(["a", "b", "c"], dtype=object)[Y],
        np.array(["a", "b", "c"], dtype=np.dtypes.StringDType())[Y],
        np.array([b"a", b"b", b"c"])[Y],
        pd.Series(Y).map({0: "x", 1: "y", 2: "z"}).astype("category"),
        pd.Series(Y, dtype="Int64"),
        Y.astype(np.uint8),
        Y.astype(np.float32),
        Y > 0,
    ],
)
def test_labels_keep_their_type(reload, y):
    model = tml.MetricKNN().fit(X, y)
    np.testing.assert_array_equal(reload(model).predict(X), model.predict(X), strict=True)


@pytest.mark.parametrize(
    "value",
    [
        float("inf"),
        float("nan"),
        2**100,
        b"\x00\xff",
        np.str_("?"),
        np.int8(-1),
        np.float32,
        np.dtype("float32"),
        (1, [2.0, None], {"tuple": "a"}),
        {0: 1, np.int64(1): np.float32(5), True + 1: {2.5: None, (1, "a"): b""}},
        np.asfortranarray(X),
        X[::2, ::2],
        np.empty((0, 3)),
        np.array(["2020-01-01"], "datetime64[D]"),
        np.array([["a", None], [b"b", 1]], dtype=object),
        np.random.RandomState(3),
        np.random.RandomState(np.random.PCG64(3)),
        *(np.random.Generator(kind(3)) for kind in (np.random.MT19937, np.random.Philox, np.random.SFC64)),
    ],
)
def test_every_kind_of_value_comes_back(reload, value):
    model = tml.MetricKNN().fit(X, Y)
    model.note_ = value
    assert_same(reload(model).note_, value)


@pytest.mark.parametrize("name", [name for name in allowed_classes() if name.startswith("sklearn")])
def test_every_listed_scikit_learn_class_works_as_a_learner(reload, name):
    special = {
        "sklearn.Pipeline": lambda: make_pipeline(StandardScaler(), "passthrough", tml.RDML()),
        "sklearn.FrozenEstimator": lambda: FrozenEstimator(tml.RDML().fit(X, Y)),
    }
    model = tml.MetricKNN(special.get(name, allowed_classes()[name])()).fit(X, Y)
    assert_same(reload(model).kneighbors(X + 0.1, 3), model.kneighbors(X + 0.1, 3))


def test_a_pipeline_keeps_names_output_and_requests(reload):
    with sklearn.config_context(enable_metadata_routing=True):
        learner = tml.RDML(n_components=2).set_fit_request(sample_domain="site")
    model = make_pipeline(StandardScaler(), learner).set_output(transform="pandas").fit(frame(DATA), Y)
    loaded = reload(model)
    pd.testing.assert_frame_equal(loaded.transform(frame(DATA)), model.transform(frame(DATA)))
    assert loaded[-1].get_metadata_routing().fit.requests == {"sample_domain": "site"}
    with pytest.raises(ValueError, match="feature names"):
        loaded.transform(frame(DATA).iloc[:, ::-1])


@pytest.mark.parametrize(
    "weights", [{0: 1, 1: 5}, dict(zip(np.arange(3), np.ones(3) / 2, strict=True)), Counter(Y)]
)
def test_weights_of_integer_classes(reload, weights):
    model = tml.MetricClassifier(None, class_weight=weights).fit(X, Y)
    assert reload(model).class_weight == weights
    assert_same(reload(model).predict_proba(X), model.predict_proba(X))


def test_a_pipeline_is_saved_without_its_callbacks(reload):
    callback = pytest.importorskip("sklearn.callback", reason="This scikit-learn has no callbacks.")
    model = make_pipeline(StandardScaler(), tml.MetricKNN())
    model.set_callbacks(callback.ScoringMonitor(scoring="accuracy")).fit(X, Y)
    assert_same(reload(model).predict(X), model.predict(X))


def test_another_scikit_learn_is_reported_only_where_it_matters(tmp_path, monkeypatch):
    tml.save(tml.MetricKNN(StandardScaler()).fit(X, Y), tmp_path / "borrowed.tml")
    tml.save(tml.MetricKNN(FrozenEstimator(tml.RDML().fit(X, Y))).fit(X, Y), tmp_path / "own.tml")
    monkeypatch.setattr(sklearn, "__version__", "9.0.0")
    assert tml.load(tmp_path / "own.tml").score(X, Y) == 1
    with pytest.warns(UserWarning, match="StandardScaler was fitted by scikit-learn"):
        tml.load(tmp_path / "borrowed.tml")


@pytest.mark.parametrize("batch_size", ["auto", 1])
@pytest.mark.parametrize("table", [X, X.astype(">f8"), sp.csc_matrix(X), X.tolist()])
def test_a_stream_goes_on_as_if_never_saved(reload, batch_size, table):
    model = tml.OnlineTML(preprocessor=table, batch_size=batch_size)
    loaded = reload(model.fit_stream(tml.draw_pairs(Y, 5000, batch_size=777)), resumable=True)
    loaded.fit_stream(tml.draw_pairs(Y, 9000, start=loaded.n_pairs_seen_))
    np.testing.assert_array_equal(loaded.metric_, model.fit(*next(tml.draw_pairs(Y, 9000))).metric_)


@pytest.mark.parametrize("kind", ["callable", "memory map"])
def test_an_outside_table_is_left_out_with_a_warning(reload, tmp_path, kind):
    np.save(tmp_path / "rows.npy", X)
    table = X.__getitem__ if kind == "callable" else np.load(tmp_path / "rows.npy", mmap_mode="r")
    model = tml.OnlineTML(preprocessor=table).fit(PAIRS, SIMILAR)
    with pytest.warns(UserWarning, match=f"{kind}, and is not saved") as caught:
        loaded = reload(model, resumable=True)
    assert caught[0].filename == __file__
    assert model.preprocessor is table
    with pytest.raises(ValueError, match="preprocessor is None"):
        loaded.predict(PAIRS)
    np.testing.assert_array_equal(loaded.set_params(preprocessor=table).predict(PAIRS), model.predict(PAIRS))


class Subclass(tml.MetricKNN):
    pass


def with_attribute(name, value):
    model = tml.MetricKNN().fit(X, Y)
    setattr(model, name, value)
    return model


@pytest.mark.parametrize(
    ("make", "error", "cause"),
    [
        (tml.RDML, NotFittedError, "not fitted"),
        (lambda: "model.tml", TypeError, "a str cannot be stored"),
        (lambda: Subclass().fit(X, Y), TypeError, "a Subclass cannot"),
        (lambda: tml.MetricKNN(FunctionTransformer()).fit(X, Y), TypeError, "learner: a FunctionTransformer"),
        (lambda: with_attribute("note", [print]), TypeError, r"MetricKNN.note\[0\]"),
        (lambda: with_attribute("note", X * 1j), TypeError, "complex"),
        (lambda: with_attribute("predict", 1), TypeError, "predict"),
        (lambda: with_attribute("n_features_in_", 7), ValueError, "has shape"),
    ],
)
def test_a_refused_model_leaves_the_old_file_whole(tmp_path, make, error, cause):
    (path := tmp_path / "model.tml").write_bytes(b"old")
    with pytest.raises(error, match=cause):
        tml.save(make(), path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch, step, failure):
    def fail(*_):
        raise failure

    (path := tmp_path / "model.tml").write_bytes(b"old")
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(type(failure)):
        tml.save(tml.MetricKNN().fit(X, Y), path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


@pytest.mark.skipif(os.name != "posix", reason="Needs POSIX links and permissions.")
def test_saving_keeps_a_link_and_the_files_permissions(tmp_path):
    (target := tmp_path / "target.tml").touch(mode=0o600)
    (link := tmp_path / "link.tml").symlink_to(target)
    tml.save(tml.MetricKNN().fit(X, Y), link)
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    assert tml.load(target).score(X, Y) == 1


def test_paths_that_are_no_file_are_named(tmp_path):
    model = tml.MetricKNN().fit(X, Y)
    with pytest.raises(ValueError, match="folder"):
        tml.save(model, tmp_path)
    with pytest.raises(FileNotFoundError, match="missing does not exist"):
        tml.save(model, tmp_path / "missing" / "model.tml")
    with pytest.raises(ValueError, match="folder"):
        tml.load(tmp_path)
    with pytest.raises(FileNotFoundError):
        tml.load(tmp_path / "missing.tml")


@pytest.mark.parametrize("strategy", ["mean", "median", "most_frequent", "constant"])
def test_a_pipeline_with_an_imputer(tmp_path, strategy):
    data = make_data()
    holed = np.where(data["X"] > 2.5, np.nan, data["X"])
    imputer = SimpleImputer(strategy=strategy, add_indicator=True)
    model = make_pipeline(imputer, tml.RDML()).fit(holed, data["codes"])
    tml.save(model, tmp_path / "model.tml")
    assert np.array_equal(tml.load(tmp_path / "model.tml").transform(holed), model.transform(holed))
