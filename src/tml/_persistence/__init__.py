"""`save` and `load`: models in one file, with no pickle."""

import os
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from tml._inputs.parameters import BOOLEAN
from tml._persistence.container import read_file, write_file
from tml._persistence.estimators import ModelDecoder, ModelEncoder, public_name

# What a description of the wrong structure can raise on its way through constructors and checks.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def save(model: Any, path: str | os.PathLike[str], resumable: bool = False) -> None:
    """Write a fitted model to one file, which every later release can open.

    The file holds what prediction needs. That is no row of yours, except that the reference rows of
    `MetricKNN` and `MetricClassifier` are their model. Sources are stored as their maps.

    The file appears whole or not at all: if saving fails, an earlier file at `path` is untouched.

    Parameters
    ----------
    model : estimator
        Any fitted estimator of this library, a stream in progress included, or a `Pipeline` of these and
        common scikit-learn transformers.
    path : str or path
        Where to write. The usual suffix is ".tml".
    resumable : bool, default=False
        Also store what a stream needs to go on bit for bit, which includes rows: its `preprocessor`, unless
        that is a callable or a memory map, and its recent pairs. Otherwise a loaded stream goes on from its
        map, and takes index pairs once it is given a `preprocessor` again.

    Raises
    ------
    TypeError
        If the model holds something that cannot be stored without code. The message names it.
    """
    BOOLEAN.check("resumable", resumable)
    public_name(model, "model")
    check_is_fitted(model)
    encoder = ModelEncoder(bool(resumable))
    description = encoder.describe(model)
    write_file(Path(path), description, encoder.arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by `save`. Nothing in the file is run, and only listed classes are built.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    model : estimator

    Raises
    ------
    ValueError
        If the file is foreign, truncated, corrupt or from a newer release. The message says which.
    """
    path = Path(path)
    try:
        return ModelDecoder(*read_file(path)).model()
    except _MALFORMED as error:
        reason = error if type(error) is ValueError else f"it is corrupt ({type(error).__name__}: {error})."
        raise ValueError(f"Cannot load {path}: {reason}") from error
