import io
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from tests.contract.problems import blobs
from tests.contract.subjects import ALL, each, fit, fitted
from tml import RDML, TML, MetricClassifier, MetricKNN, MultiTaskMetric, plot
from tml.evaluation import FewLabelSplit, evaluate

plt = pytest.importorskip("matplotlib.pyplot")
PROBLEM = blobs()
X, Y, DOMAIN = PROBLEM.X, PROBLEM.y, PROBLEM.domain


@pytest.fixture(autouse=True)
def _off_screen():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


def test_reliability_shows_what_was_stated_and_what_came_true():
    guesser = DummyClassifier().fit(X[:5], [0, 0, 0, 0, 1])
    truth = np.r_[np.zeros(30), np.ones(20), np.full(22, np.nan)]
    fitted_well = MetricClassifier(None).fit(PROBLEM.X_new, PROBLEM.y_new)
    figure = plot.reliability({"_a $x^$": guesser, "ours": fitted_well}, X, truth, n_bins=5)
    figure.canvas.draw()
    _, flat, ours = figure.axes[0].lines
    assert flat.get_xydata().tolist() == [pytest.approx([0.8, 0.6])]
    assert ours.get_xdata().mean() == pytest.approx(fitted_well.predict_proba(X[:50]).max(axis=1).mean())
    assert figure.axes[0].get_legend().texts[0].get_text() == "_a $x^$, error 20.0%"
    with pytest.raises(ValueError, match="RDML has no predict_proba"):
        plot.reliability(RDML(), X, truth)


def test_embedding_keeps_distances_classes_and_domains():
    model = fit(MetricKNN(RDML(n_components=2)), PROBLEM)
    figure = plot.embedding(model, X, PROBLEM.truth, DOMAIN)
    figure.canvas.draw()
    source, target = figure.axes[1].collections
    drawn = pdist(np.vstack([source.get_offsets(), target.get_offsets()]))
    assert np.corrcoef(drawn, pdist(model.learner_.transform(X)))[0, 1] == pytest.approx(1)
    colors = np.vstack([source.get_edgecolors(), target.get_facecolors()])[:, :3]
    assert np.array_equal(pdist(colors) == 0, pdist(PROBLEM.truth[:, None]) == 0)
    assert [text.get_text() for text in figure.axes[1].get_legend().texts] == ["source", "target", *"012"]


@pytest.mark.parametrize("projection", ["pca", "tsne"])
def test_embedding_of_one_component_and_a_sample(projection):
    _, axes = plt.subplots(2)
    plot.embedding(fit(RDML(n_components=1), PROBLEM), X, Y, projection=projection, max_samples=20, ax=axes)
    for panel in axes:
        points = np.vstack([collection.get_offsets() for collection in panel.collections])
        assert points.shape == (20, 2)
        assert np.ptp(points[:, 0]) > 0


def test_task_correlations():
    model = fit(TML(source_metrics=[np.eye(5)]), PROBLEM)
    panel = plot.task_correlations(model, ["a", "b", "mine"]).axes[0]
    cells = panel.images[0].get_array()
    assert np.array_equal(cells[-1], model.task_correlation_[-1])
    assert cells.mask.sum() == 2
    assert panel.get_yticklabels()[1].get_text() == f"b\nrelevance {model.source_relevance_[1]:.2f}"
    joint = fit(MetricKNN(MultiTaskMetric()), PROBLEM)
    panel = plot.task_correlations(joint).axes[0]
    assert np.array_equal(panel.images[0].get_array(), joint.learner_.task_correlation_)
    assert [text.get_text() for text in panel.get_xticklabels()] == ["task -1", "task 0"]


@each(ALL)
def test_convergence_draws_the_history(subject):
    model = fitted(subject, PROBLEM)
    history = getattr(getattr(model, "learner_", model), "history_", None)
    if history is None:
        with pytest.raises(ValueError, match="has no history_"):
            plot.convergence(model)
        return
    series = [values for name, values in history.items() if name not in ("n_iter", "n_pairs")]
    figure = plot.convergence(model)
    figure.canvas.draw()
    for panel, values in zip(figure.axes, series, strict=True):
        assert np.array_equal(panel.lines[0].get_ydata(), values)


def test_accuracy_by_labels():
    learners = {"Euclidean": None, "vote": MetricKNN(n_neighbors=3), "RDML": RDML()}
    panel = plot.accuracy_by_labels(learners, X, PROBLEM.truth, per_class=[20, 2], n_splits=3).axes[0]
    assert [line.get_label() for line in panel.lines] == list(learners)
    assert list(panel.lines[0].get_xdata()) == [2, 20]
    expected = evaluate(MetricKNN(), X, PROBLEM.truth, cv=FewLabelSplit(per_class=20, n_splits=30))
    assert panel.lines[0].get_ydata()[1] == pytest.approx(100 * expected.mean, abs=200 * expected.std)


def test_refusals_leave_no_figure():
    model = fit(TML(), PROBLEM)
    for call, cause in [
        (lambda: plot.embedding(model, X[:, 1:], Y), "features"),
        (lambda: plot.embedding(model, X, Y, projection="umap"), "projection"),
        (lambda: plot.embedding(fit(MultiTaskMetric(), PROBLEM), X, Y), "for_task"),
        (lambda: plot.embedding(make_pipeline(MetricKNN()).fit(X, PROBLEM.truth), X, Y), "no transform"),
        (lambda: plot.task_correlations(model, ["one"]), "2 tasks"),
        (lambda: plot.task_correlations(fit(RDML(), PROBLEM)), "no task_correlation_"),
        (lambda: plot.accuracy_by_labels([RDML()], X, Y), "dict"),
        (lambda: plot.accuracy_by_labels({"a": None}, X, Y, per_class=3), "per_class"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    with pytest.raises(NotFittedError):
        plot.convergence(TML())
    assert not plt.get_fignums()


def test_library_imports_without_its_extras_and_plot_says_what_to_install():
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['matplotlib', 'pandas', 'pooch', 'cvxpy', 'dask']));"
        "import tml; tml.plot.convergence(None)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.strip().endswith("pip install matplotlib")


def test_names_are_drawn_as_they_were_written():
    names, model = ["_base", "$\\x$", "$$"], fit(TML(), PROBLEM)
    curves = plot.accuracy_by_labels(dict.fromkeys(names), X, PROBLEM.truth, per_class=[2], n_splits=2)
    points = plot.embedding(model, X, np.array(names)[PROBLEM.truth])
    for figure in (curves, points):
        assert {text.get_text() for text in figure.axes[-1].get_legend().get_texts()} == set(names)
    for figure in (curves, points, plot.task_correlations(model, names[1:])):
        figure.savefig(io.BytesIO(), dpi=20)
