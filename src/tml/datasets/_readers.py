"""One reader for each file format. Each returns (X, y), or raises ValueError with what is wrong."""

import csv
import gzip
import inspect
import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import scipy.io
import scipy.sparse as sp

Task: TypeAlias = tuple[np.ndarray, np.ndarray]

WINE_COLUMNS = (
    "fixed acidity", "volatile acidity", "citric acid", "residual sugar", "chlorides", "free sulfur dioxide",
    "total sulfur dioxide", "density", "pH", "sulphates", "alcohol", "quality",
)  # fmt: skip
LETTER_COUNTS = (
    4034, 1284, 2114, 1442, 4955, 921, 2472, 861, 4913, 189, 909, 3140, 1602,
    5024, 3897, 1377, 341, 2673, 1394, 2136, 2562, 664, 520, 413, 1221, 1094,
)  # fmt: skip
USPS_COUNTS = {
    "zip.train.gz": (1194, 1005, 731, 658, 652, 556, 664, 645, 542, 644),
    "zip.test.gz": (359, 264, 198, 166, 200, 160, 170, 147, 166, 177),
}

# scipy 1.18 warns unless it is told, and 1.14 cannot be.
_MATLAB_OPTIONS = {"spmatrix": False} if "spmatrix" in inspect.signature(scipy.io.loadmat).parameters else {}


def read_wine(path: Path, n_rows: int) -> Task:
    header, *lines = path.read_text(encoding="utf-8-sig").splitlines() or [""]
    # A copy with commas circulates under the same name.
    delimiter = max(";,\t", key=header.count)
    names = [name.strip(' "').lower() for name in header.split(delimiter)]
    if missing := [name for name in WINE_COLUMNS if name.lower() not in names]:
        raise ValueError(f"its first line does not name the column {missing[0]!r}")
    rows = [line for line in lines if line.strip(delimiter + " ")]
    if any(row.rstrip(delimiter).count(delimiter) >= len(names) for row in rows):
        raise ValueError("a row has more values than the first line has names")
    columns = [names.index(name.lower()) for name in WINE_COLUMNS]
    table = _table(rows, delimiter=delimiter, quotechar='"', usecols=columns)
    return _checked(table[:, :-1], table[:, -1], (n_rows, len(WINE_COLUMNS) - 1))


def read_heart(path: Path, n_rows: int) -> Task:
    """Missing values keep their codes."""
    table = _table(path.read_text(encoding="utf-8-sig").splitlines()[1:], delimiter=",", quotechar='"')
    return _checked(table[:, :-1], table[:, -1], (n_rows, 13))


def read_banking(path: Path, n_rows: int) -> Task:
    """The questions and their intents, both as text."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = [row for row in csv.reader(file) if any(row)] or [[]]
    if header != ["text", "category"]:
        raise ValueError("its first line is not 'text,category'")
    if len(rows) != n_rows or any(len(row) != 2 for row in rows):
        raise ValueError(f"it does not hold {n_rows:,} rows of one question and one intent")
    text, intents = np.array(rows, dtype=object).T
    return text, intents


def read_letters(path: Path) -> Task:
    table = _table(
        _unzipped_lines(path),
        dtype=np.uint8,
        usecols=[1, *range(6, 134)],
        converters={1: string.ascii_lowercase.index},
    )
    return _checked(table[:, 1:], table[:, 0], (sum(LETTER_COUNTS), 128), LETTER_COUNTS)


def read_usps(path: Path) -> Task:
    table, counts = _table(_unzipped_lines(path)), USPS_COUNTS[path.name]
    return _checked(table[:, 1:], table[:, 0], (sum(counts), 256), counts)


def read_matlab(
    path: Path, shapes: dict[tuple[str, str], tuple[int, int]], by_column: bool = False
) -> list[Task]:
    """One task for each pair of variable names (rows, labels) in `shapes`. Classes count from 0."""
    with path.open("rb") as file:
        variables = scipy.io.loadmat(file, **_MATLAB_OPTIONS)
    tasks = []
    for names, shape in shapes.items():
        if missing := [name for name in names if name not in variables]:
            raise ValueError(f"it has no variable {missing[0]!r}")
        X, y = (_dense(variables[name]) for name in names)
        tasks.append(_checked(X.T if by_column else X, y.ravel() - 1, shape))
    return tasks


def _dense(array: Any) -> np.ndarray:
    if sp.issparse(array):
        array.check_format()  # toarray trusts the indices.
        array = array.toarray()
    return np.asarray(array, dtype=np.float64)


def _unzipped_lines(path: Path) -> list[str]:
    return gzip.decompress(path.read_bytes()).decode("utf-8-sig").splitlines()


def _table(lines: list[str], **options: Any) -> np.ndarray:
    if not any(line.strip() for line in lines):
        raise ValueError("it holds no rows")
    return np.loadtxt(lines, ndmin=2, comments=None, **options)


def _checked(X: np.ndarray, y: np.ndarray, shape: tuple[int, int], counts: Sequence[int] = ()) -> Task:
    if X.shape != shape or len(y) != len(X):
        raise ValueError(
            f"it holds features of shape {X.shape} and {len(y)} labels, where {shape} is published"
        )
    if not np.isfinite(X).all():
        raise ValueError("it holds NaN or infinity")
    if not np.isin(y, np.arange(26)).all():
        raise ValueError("it holds a label that is not one of the published classes")
    y = y.astype(np.int64)
    if counts and (found := tuple(np.bincount(y).tolist())) != counts:
        raise ValueError(f"its classes have {found} rows, where {counts} is published")
    return X, y
