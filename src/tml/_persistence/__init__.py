"""`save` and `load`: models in one file, with no pickle."""

import os
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from tml._persistence.container import read_file, write_file
from tml._persistence.estimators import ModelDecoder, ModelEncoder, public_name

# What a description of the wrong structure can raise on its way through constructors and checks.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to one file, which every later release can open.

    The file appears whole or not at all: if saving fails, an earlier file at `path` is untouched.

    Parameters
    ----------
    model : estimator
        Any fitted estimator of this library, a stream in progress included, or a `Pipeline` of these and
        common scikit-learn transformers. A callable or memory-mapped `preprocessor` is left out, with a
        warning.
    path : str or path
        Where to write. The usual suffix is ".tml".

    Raises
    ------
    TypeError
        If the model holds something that cannot be stored without code. The message names it.
    """
    public_name(model, "model")
    check_is_fitted(model)
    encoder = ModelEncoder()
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
