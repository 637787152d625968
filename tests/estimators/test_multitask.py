import numpy as np
import pytest

from tests.reference.tasks import related_task
from tml import RDML, TML, MetricKNN, MultiTaskMetric, datasets

TASKS = {-2: related_task(0, 300), 0: related_task(1, 300, n_classes=4), 7: related_task(2, 300, n_classes=6)}
COUNTS = {-2: 15, 0: 12, 7: 24}
X = np.vstack([TASKS[task][0][:count] for task, count in COUNTS.items()])
Y = np.concatenate([TASKS[task][1][:count] for task, count in COUNTS.items()])
DOMAIN = np.repeat(list(COUNTS), list(COUNTS.values()))


@pytest.fixture(scope="module")
def model():
    return MultiTaskMetric().fit(X, Y, DOMAIN)


def test_related_tasks_do_better_together():
    joint = MetricKNN(MultiTaskMetric()).fit(X, Y, sample_domain=DOMAIN)
    gains = [
        joint.score(*rows, sample_domain=task)
        - MetricKNN(RDML()).fit(X[task == DOMAIN], Y[task == DOMAIN]).score(*rows)
        for task, rows in TASKS.items()
    ]
    assert np.mean(gains) > 0.04


def test_each_row_is_mapped_by_its_own_task(model):
    embedded = model.transform(X, DOMAIN)
    assert model.tasks_.tolist() == [-2, 0, 7]
    for task, metric in zip(model.tasks_, model.metrics_, strict=True):
        np.testing.assert_allclose(
            embedded[task == DOMAIN], model.for_task(task).transform(X[task == DOMAIN])
        )
        np.testing.assert_allclose(model.for_task(task).metric_, metric)
        np.testing.assert_allclose(model.transform(X, task), model.for_task(task).transform(X))


def test_passing_the_weights_back_repeats_the_fit(model):
    again = MultiTaskMetric(ridge=model.ridge_, transfer_weight=model.transfer_weight_).fit(X, Y, DOMAIN)
    np.testing.assert_array_equal(again.metrics_, model.metrics_)


def test_a_task_serves_as_a_source(model):
    assert TML(source_metrics=[model.for_task(7)]).fit(*related_task(5, 40)).source_relevance_ > 0.3
    with pytest.raises(ValueError, match="for_task"):
        TML(source_metrics=[model]).fit(*related_task(5, 40))


def test_errors_name_the_task(model):
    with pytest.raises(ValueError, match="task 3"):
        model.transform(X[:1], [3])
    with pytest.raises(ValueError, match="sample_domain"):
        model.transform(X)
    with pytest.raises(ValueError, match="task 7 has only one class"):
        MultiTaskMetric().fit(X, np.where(DOMAIN == 7, 0, Y), DOMAIN)


def test_many_faint_directions_do_not_stall_the_solver(data_home):
    tasks = datasets.load_letters(data_home=data_home, download=False).tasks.values()
    orders = [np.random.default_rng([2, task]).permutation(len(y)) for task, (_, y) in enumerate(tasks)]
    rows = [order[: round(0.02 * len(order))] for order in orders]
    X, y = (
        np.concatenate([task[part][own] for task, own in zip(tasks, rows, strict=True)]) for part in (0, 1)
    )
    domain = np.repeat(range(7), [len(own) for own in rows])
    assert MultiTaskMetric(max_iter=200).fit(X, y, domain).duality_gap_ <= 1e-2
