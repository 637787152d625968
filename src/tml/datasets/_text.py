"""Labelled text, for an embedding model of the user's choice."""

from functools import partial

import numpy as np

from tml.datasets._dataset import Dataset
from tml.datasets._folder import DataHome, read_file
from tml.datasets._readers import read_banking

_BANKING_ROWS = {"train": 10_003, "test": 3080}


def load_banking77(*, data_home: DataHome = None, download: bool = True) -> Dataset:
    """Banking77: customers' questions of 77 intents, in the tasks "train" (10,003) and "test" (3,080).

    `data` holds the questions as text, and `class_names` the intents. The licence is CC BY 4.0.

    Parameters
    ----------
    data_home, download
        As in `load_wine_quality`, which also returns a `Dataset`.
    """
    tables = [
        read_file(f"banking77_{name}.csv", partial(read_banking, n_rows=n_rows), data_home, download)
        for name, n_rows in _BANKING_ROWS.items()
    ]
    text, intents = map(np.concatenate, zip(*tables, strict=True))
    names, target = np.unique(intents, return_inverse=True)
    return Dataset(
        data=text,
        target=target.astype(np.int64),
        sample_domain=np.repeat([0, 1], list(_BANKING_ROWS.values())),
        task_names=tuple(_BANKING_ROWS),
        credit="Casanueva, Temčinas, Gerz, Henderson and Vulić 2020",
        class_names=tuple(names),
    )
