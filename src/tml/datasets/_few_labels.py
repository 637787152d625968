"""Families of tasks for transfer to a target with few labels."""

import string
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state, check_scalar

from tml.datasets._dataset import Dataset, stack_tasks
from tml.datasets._folder import DataHome, read_file
from tml.datasets._readers import read_heart, read_letters, read_matlab, read_usps, read_wine

_LETTER_PAIRS = ("c/e", "g/y", "m/n", "a/g", "a/o", "f/t", "h/n")
_HEART_ROWS = {"cleveland": 303, "hungarian": 294, "switzerland": 123, "va": 200}
_HEART_MISSING, _CHOLESTEROL = -9, 4
_ISOLET_ROWS = {"Isolet1": 1560, "Isolet2": 1560, "Isolet3": 1560, "Isolet4": 1558, "isolet5": 1559}


def load_wine_quality(
    *, standardize: bool = True, data_home: DataHome = None, download: bool = True
) -> Dataset:
    """Wine Quality: the tasks "red" (1,599 rows) and "white" (4,898), 11 features, graded from 3 to 9.

    Parameters
    ----------
    standardize : bool, default=True
        Standardise the columns within each task. The raw columns differ 10,000-fold in scale.
    data_home : path or None, default=None
        The folder of the files. None means the environment variable TML_DATA, or else ~/tml_data.
    download : bool, default=True
        Download missing files into that folder.

    Returns
    -------
    dataset : Dataset
        The rows, labels, tasks and credit.
    """
    tasks = {}
    for colour, n_rows in (("red", 1599), ("white", 4898)):
        X, y = read_file(f"winequality-{colour}.csv", partial(read_wine, n_rows=n_rows), data_home, download)
        tasks[colour] = (StandardScaler().fit_transform(X) if standardize else X, y)
    return stack_tasks(tasks, "Cortez, Cerdeira, Almeida, Matos and Reis 2009")


def load_heart_disease(
    *, impute: bool = True, standardize: bool = True, data_home: DataHome = None, download: bool = True
) -> Dataset:
    """Heart disease at four hospitals: 13 features, and class 1 for any grade of disease.

    The tasks are "cleveland" (303 rows), "hungarian" (294), "switzerland" (123) and "va" (200).

    Parameters
    ----------
    impute : bool, default=True
        Fill each missing value with its column's median over all hospitals. False leaves NaN. The files
        write −9 for one, or a cholesterol of 0.
    standardize : bool, default=True
        Standardise the columns, over all hospitals.
    data_home, download
        As in `load_wine_quality`, which also returns a `Dataset`.
    """
    tasks = {}
    for name, n_rows in _HEART_ROWS.items():
        X, grades = read_file(f"heart_{name}.data", partial(read_heart, n_rows=n_rows), data_home, download)
        tasks[name] = (X, grades > 0)
    dataset = stack_tasks(tasks, "Janosi, Steinbrunn, Pfisterer and Detrano")
    X = dataset.data
    missing = X == _HEART_MISSING
    missing[:, _CHOLESTEROL] |= X[:, _CHOLESTEROL] == 0
    X[missing] = np.nan
    if impute:
        X[:] = np.where(missing, np.nanmedian(X, axis=0), X)
    if standardize:
        X[:] = StandardScaler().fit_transform(X)
    return dataset


def load_letters(
    *,
    pairs: bool = True,
    max_per_class: int | None = 1000,
    random_state: Any = 0,
    data_home: DataHome = None,
    download: bool = True,
) -> Dataset:
    """Handwritten letters of 16 x 8 binary pixels. The classes run from 0 for "a" to 25 for "z".

    Parameters
    ----------
    pairs : bool, default=True
        True gives seven tasks, "c/e", "g/y", "m/n", "a/g", "a/o", "f/t" and "h/n". False gives one task,
        "all", with all 52,152 rows.
    max_per_class : int or None, default=1000
        The most rows of one letter in a pair task, drawn at random for each task. None keeps all.
    random_state : int, RandomState or None, default=0
        Seeds that draw.
    data_home, download
        As in `load_wine_quality`, which also returns a `Dataset`.
    """
    if max_per_class is not None:
        check_scalar(max_per_class, "max_per_class", Integral, min_val=1)
    random = check_random_state(random_state)
    X, y = read_file("letter.data.gz", read_letters, data_home, download)
    credit = "Collected by Kassel; prepared by Taskar"
    if not pairs:
        return stack_tasks({"all": (X, y)}, credit)
    tasks = {}
    for name in _LETTER_PAIRS:
        members = [np.flatnonzero(y == string.ascii_lowercase.index(letter)) for letter in name.split("/")]
        rows = np.sort(np.concatenate([random.permutation(each)[:max_per_class] for each in members]))
        tasks[name] = (X[rows], y[rows])
    return stack_tasks(tasks, credit)


def load_usps(*, pairs: bool = True, data_home: DataHome = None, download: bool = True) -> Dataset:
    """USPS digits of 16 x 16 grey pixels. The class is the digit.

    Parameters
    ----------
    pairs : bool, default=True
        True gives the nine tasks "0/1", "1/2", ... "8/9", from the training file. False gives "train"
        (7,291 rows) and "test" (2,007), with all ten digits.
    data_home, download
        As in `load_wine_quality`, which also returns a `Dataset`.
    """
    credit = "LeCun et al. 1990; distributed by Hastie, Tibshirani and Friedman"
    X, y = read_file("zip.train.gz", read_usps, data_home, download)
    if not pairs:
        test = read_file("zip.test.gz", read_usps, data_home, download)
        return stack_tasks({"train": (X, y), "test": test}, credit)
    members = {f"{digit}/{digit + 1}": np.isin(y, (digit, digit + 1)) for digit in range(9)}
    return stack_tasks({name: (X[rows], y[rows]) for name, rows in members.items()}, credit)


def load_isolet(
    *, n_components: int | None = 100, data_home: DataHome = None, download: bool = True
) -> Dataset:
    """Isolet spoken letters: five groups of speakers, "1" to "5", of about 1,560 rows and 26 classes each.

    Parameters
    ----------
    n_components : int or None, default=100
        Keep this many principal components of all rows. None keeps the 617 original features.
    data_home, download
        As in `load_wine_quality`, which also returns a `Dataset`.
    """
    if n_components is not None:
        check_scalar(n_components, "n_components", Integral, min_val=1, max_val=617)
    tasks = {}
    for stem, n_rows in _ISOLET_ROWS.items():
        reader = partial(read_matlab, shapes={("fea", "gnd"): (n_rows, 617)})
        (tasks[stem[-1]],) = read_file(f"{stem}.mat", reader, data_home, download)
    if n_components is not None:
        pca = PCA(n_components, svd_solver="covariance_eigh").fit(np.vstack([X for X, _ in tasks.values()]))
        tasks = {name: (pca.transform(X), y) for name, (X, y) in tasks.items()}
    return stack_tasks(tasks, "Cole and Fanty")
