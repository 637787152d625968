import hashlib
import os
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import pairwise_distances_argmin

from tml import datasets
from tml.datasets._remotes import REMOTES

pytestmark = pytest.mark.usefixtures("data_home")


def test_checksums_are_those_of_the_files():
    for name, remote in REMOTES.items():
        assert remote.sha256 in (
            None,
            hashlib.sha256(Path(os.environ["TML_DATA"], name).read_bytes()).hexdigest(),
        )


@pytest.mark.parametrize(
    ("loader", "options", "shape", "n_tasks", "n_classes"),
    [
        (datasets.load_wine_quality, {}, (6497, 11), 2, 7),
        (datasets.load_letters, {}, (13782, 128), 7, 11),
        (datasets.load_letters, {"pairs": False}, (52152, 128), 1, 26),
        (datasets.load_usps, {}, (12744, 256), 9, 10),
        (datasets.load_usps, {"pairs": False}, (9298, 256), 2, 10),
        (datasets.load_isolet, {}, (7797, 100), 5, 26),
        (datasets.load_office_caltech, {"features": "decaf6"}, (452, 4096), 2, 10),
        (datasets.load_heart_disease, {}, (920, 13), 4, 2),
        (datasets.load_banking77, {}, (13083,), 2, 77),
        (datasets.load_abt_buy, {}, (2103,), 2, 1075),
        (datasets.load_msrc_voc, {}, (2799, 240), 2, 6),
    ],
)
def test_sizes(loader, options, shape, n_tasks, n_classes):
    dataset = loader(**options, download=False)
    assert (dataset.data.shape, len(dataset.tasks), len(set(dataset.target))) == (shape, n_tasks, n_classes)


@pytest.mark.parametrize(
    ("loader", "options", "published"),
    [
        (
            datasets.load_office_caltech,
            {"unit_length": False},
            {"caltech amazon": 23.70, "caltech webcam": 25.76, "amazon caltech": 26.00, "webcam dslr": 59.24},
        ),
        (datasets.load_usps_mnist, {}, {"usps mnist": 44.70, "mnist usps": 65.94}),
        (datasets.load_coil, {}, {"coil1 coil2": 83.61, "coil2 coil1": 82.78}),
    ],
)
def test_nearest_neighbour_gives_the_figures_of_long_et_al(loader, options, published):
    tasks = loader(**options, download=False).tasks
    for names, figure in published.items():
        (X_source, y_source), (X, y) = (tasks[name] for name in names.split())
        assert 100 * np.mean(y_source[pairwise_distances_argmin(X, X_source)] == y) == pytest.approx(
            figure, abs=0.01
        )


def test_missing_heart_values_are_nan_or_filled():
    raw = datasets.load_heart_disease(impute=False, standardize=False, download=False)
    filled = datasets.load_heart_disease(standardize=False, download=False).data
    assert np.isnan(raw.tasks["switzerland"][0][:, 4]).all()
    assert np.nanmin(raw.data) > -9
    np.testing.assert_array_equal(filled, np.where(np.isnan(raw.data), np.nanmedian(raw.data, 0), raw.data))


def test_questions_keep_their_commas_and_their_intents():
    questions = datasets.load_banking77(download=False)
    text, intents = questions.tasks["test"]
    assert text[1] == "I still have not received my new card, I ordered over a week ago."
    assert questions.class_names[intents[1]] == "card_arrival"


def test_products_keep_their_names_and_their_matches():
    shops = datasets.load_abt_buy(download=False)
    assert (shops.sample_domain[shops.pairs] == [0, 1]).all()
    assert not np.diff(shops.target[shops.pairs[shops.is_match]]).any()
    assert (shops.is_match.sum(), len(shops.pairs)) == (1028, 9575)
    assert (
        shops.data[shops.pairs[0, 0]]
        == "lg 24 ' lds4821ww semi integrated built in white dishwasher lds4821wh"
    )


def test_questions_find_their_answers():
    code, english, german = (
        datasets.load_conala(download=False),
        *(datasets.load_xquad(language, download=False) for language in ("en", "de")),
    )
    assert (len(code.queries), len(code.documents), len(code.matches)) == (2762, 2810, 2860)
    query, document = code.matches[code.in_test[code.matches[:, 0]]][0]
    assert code.queries[query] == "send a signal `signal.SIGUSR1` to the current process"
    assert code.documents[document] == "os.kill(os.getpid(), signal.SIGUSR1)"
    assert english.queries[0] == "How many points did the Panthers defense surrender?"
    assert "308 points" in english.documents[english.matches[0, 1]]
    assert german.queries[0].startswith("Wie viele Punkte")
    assert np.array_equal(german.documents, english.documents)
    assert not set(english.groups[english.in_test]) & set(english.groups[~english.in_test])
