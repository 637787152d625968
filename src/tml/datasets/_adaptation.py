"""Domains with the same classes, for adaptation to a target with no labels."""

from functools import partial

from sklearn.preprocessing import StandardScaler, normalize

from tml.datasets._dataset import Dataset, stack_tasks
from tml.datasets._folder import DataHome, read_file
from tml.datasets._readers import Task, read_matlab

_OFFICE_ROWS = {"caltech": 1123, "amazon": 958, "webcam": 295, "dslr": 157}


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
    data_home : path or None, default=None
        The folder of the files. None means the environment variable TML_DATA, or else ~/tml_data.
    download : bool, default=True
        Download missing files into that folder.

    Returns
    -------
    dataset : Dataset
        The rows, labels, tasks and credit.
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
        As in `load_office_caltech`, which also returns a `Dataset`.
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
        As in `load_office_caltech`, which also returns a `Dataset`.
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
        As in `load_office_caltech`, which also returns a `Dataset`.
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
