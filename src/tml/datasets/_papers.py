"""The data sets of the two papers: Zhang and Yeung's tasks with few labels, and Ding and Fu's domains."""

import string
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.utils import check_random_state, check_scalar

from tml.datasets._dataset import Dataset, stack_tasks
from tml.datasets._folder import DataHome, read_file
from tml.datasets._readers import Task, read_heart, read_letters, read_matlab, read_usps, read_wine

_LETTER_PAIRS = ("c/e", "g/y", "m/n", "a/g", "a/o", "f/t", "h/n")
_HEART_ROWS = {"cleveland": 303, "hungarian": 294, "switzerland": 123, "va": 200}
_HEART_MISSING, _CHOLESTEROL = -9, 4
_ISOLET_ROWS = {"Isolet1": 1560, "Isolet2": 1560, "Isolet3": 1560, "Isolet4": 1558, "isolet5": 1559}
_OFFICE_ROWS = {"caltech": 1123, "amazon": 958, "webcam": 295, "dslr": 157}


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


def load_office_caltech(
    *,
    features: str = "surf",
    standardize: bool = True,
    unit_length: bool = True,
    data_home: DataHome = None,
    download: bool = True,
) -> Dataset:
    """Office-Caltech: photographs of ten kinds of object, from up to four domains.

    Parameters
    ----------
    features : {"surf", "decaf6"}, default="surf"
        "surf" gives histograms of 800 visual words for "caltech" (1,123 rows), "amazon" (958), "webcam" (295)
        and "dslr" (157). "decaf6" gives 4,096 network activations for "webcam" and "dslr".
    standardize : bool, default=True
        Divide each row by its sum, then standardise the columns within each domain.
    unit_length : bool, default=True
        Scale each row to unit length, as the last step.
    data_home, download
        As in `load_wine_quality`, which also returns a `Dataset`.
    """
    credit = "Gong, Shi, Sha and Grauman 2012; Saenko et al. 2010; Griffin et al."
    if features == "surf":
        files = {name: f"{name.replace('caltech', 'Caltech10')}_SURF_L10.mat" for name in _OFFICE_ROWS}
        variable, width = "fts", 800
    elif features == "decaf6":
        files = {name: f"{name}_decaf.mat" for name in ("webcam", "dslr")}
        variable, width = "feas", 4096
        credit += "; features by Donahue et al. 2014"
    else:
        raise ValueError(f"features must be 'surf' or 'decaf6'; got {features!r}.")
    tasks = {}
    for name, file in files.items():
        reader = partial(read_matlab, shapes={(variable, "labels"): (_OFFICE_ROWS[name], width)})
        (tasks[name],) = read_file(file, reader, data_home, download)
    return _prepared(tasks, credit, standardize, unit_length)


def load_usps_mnist(
    *, unit_length: bool = True, data_home: DataHome = None, download: bool = True
) -> Dataset:
    """Digits of 16 x 16 pixels from "usps" (1,800 rows) and "mnist" (2,000).

    Parameters
    ----------
    unit_length : bool, default=True
        Scale each row to unit length, as the last step.
    data_home, download
        As in `load_wine_quality`, which also returns a `Dataset`.
    """
    tasks = _two_domains("USPS_vs_MNIST.mat", {"usps": 1800, "mnist": 2000}, 256, True, data_home, download)
    return _prepared(tasks, "Hull; LeCun, Cortes and Burges; sampled by Long et al. 2013", False, unit_length)


def load_coil(*, unit_length: bool = True, data_home: DataHome = None, download: bool = True) -> Dataset:
    """COIL-20: 20 objects in 32 x 32 pixels, from two sets of angles, "coil1" and "coil2" (720 rows each).

    Parameters
    ----------
    unit_length : bool, default=True
        Scale each row to unit length, as the last step.
    data_home, download
        As in `load_wine_quality`, which also returns a `Dataset`.
    """
    tasks = _two_domains("COIL_1.mat", {"coil1": 720, "coil2": 720}, 1024, True, data_home, download)
    return _prepared(tasks, "Nene, Nayar and Murase 1996; split by Long et al. 2013", False, unit_length)


def load_msrc_voc(
    *, standardize: bool = False, unit_length: bool = True, data_home: DataHome = None, download: bool = True
) -> Dataset:
    """Photographs of six classes from "msrc" (1,269 rows) and "voc" (1,530), as counts of 240 visual words.

    Parameters
    ----------
    standardize : bool, default=False
        Divide each row by its sum, then standardise the columns within each domain.
    unit_length : bool, default=True
        Scale each row to unit length, as the last step.
    data_home, download
        As in `load_wine_quality`, which also returns a `Dataset`.
    """
    tasks = _two_domains("MSRC_vs_VOC.mat", {"msrc": 1269, "voc": 1530}, 240, False, data_home, download)
    credit = "Winn et al.; Everingham et al.; features by Long et al. 2014"
    return _prepared(tasks, credit, standardize, unit_length)


def _two_domains(
    file: str, n_rows: dict[str, int], width: int, by_column: bool, data_home: DataHome, download: bool
) -> dict[str, Task]:
    first, second = n_rows.values()
    shapes = {("X_src", "Y_src"): (first, width), ("X_tar", "Y_tar"): (second, width)}
    tasks = read_file(file, partial(read_matlab, shapes=shapes, by_column=by_column), data_home, download)
    return dict(zip(n_rows, tasks, strict=True))


def _prepared(tasks: dict[str, Task], credit: str, standardize: bool, unit_length: bool) -> Dataset:
    prepared = {}
    for name, (X, y) in tasks.items():
        if standardize:
            X = StandardScaler().fit_transform(normalize(X, norm="l1"))
        prepared[name] = (normalize(X) if unit_length else X, y)
    return stack_tasks(prepared, credit)
