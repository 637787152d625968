"""Python values as JSON. None, booleans, finite numbers, strings and lists stand for themselves.

Any other value is an object with one key, which names its kind:

    estimator                "class", a public name; "parameters" and "state"; "output"; "requests"
    array, scalar            a position among the file's arrays; a NumPy scalar, as an array of no dimensions
    objects, strings         the shape and the flat items of an object or StringDType array
    sparse                   the data, indices, row starts and shape of a CSR array
    tuple, dict, mapping     the items; those under string keys; the [key, value] pairs of any other mapping
    frame                    the ids and the rows of a preprocessor, which need pandas to load
    float, bytes             "inf", "-inf" or "nan"; hexadecimal digits
    dtype, type              a name such as "float32"
    random_state, generator  the state of a NumPy bit generator
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from tml._inputs.features import as_array, is_frame
from tml._inputs.keys import RowsById
from tml._persistence.container import is_storable

_BIT_GENERATORS = {
    kind.__name__: kind
    for kind in (np.random.MT19937, np.random.PCG64, np.random.PCG64DXSM, np.random.Philox, np.random.SFC64)
}
_FLOAT_TYPES = {"float": float, "float32": np.float32, "float64": np.float64}


class Encoder:
    """Collects the arrays on the way. `where` names a value in errors."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._positions: dict[int, int] = {}

    def encode(self, value: Any, where: str) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind in (list, tuple):
            items = [self.encode(item, f"{where}[{index}]") for index, item in enumerate(value)]
            return items if kind is list else {"tuple": items}
        if kind is dict and all(isinstance(key, str) for key in value):
            return {"dict": {key: self.encode(item, f"{where}[{key!r}]") for key, item in value.items()}}
        if isinstance(value, Mapping):
            items = [self.encode([key, item], f"{where}[{key!r}]") for key, item in value.items()]
            return {"mapping": items}
        if kind is bytes:
            return {"bytes": value.hex()}
        if isinstance(value, np.generic):
            return {"scalar": self._array(np.asarray(value), where)}
        if isinstance(value, np.ndarray) and not np.ma.is_masked(value):
            return self._array(np.asarray(value), where)
        if kind is RowsById:
            return {"frame": self.encode(list(value), where)}
        if is_frame(value) or hasattr(value, "detach") or hasattr(value, "to_numpy"):
            return self._array(as_array(value), where)
        if sp.issparse(value):
            rows = sp.csr_array(value)
            return {"sparse": self.encode([rows.data, rows.indices, rows.indptr, rows.shape], where)}
        if isinstance(value, np.dtype) and (is_storable(value) or value.kind == "O"):
            return {"dtype": value.name}
        if any(value is known for known in _FLOAT_TYPES.values()):
            return {"type": value.__name__}
        if kind is np.random.RandomState:
            return {"random_state": self._random_state(value.get_state(legacy=False), where)}
        if kind is np.random.Generator:
            return {"generator": self._random_state(value.bit_generator.state, where)}
        return self.encode_other(value, where)

    def encode_other(self, value: Any, where: str) -> Any:
        raise TypeError(f"Cannot save {where}: a {type(value).__name__} cannot be stored without pickle.")

    def _array(self, array: np.ndarray, where: str) -> dict[str, Any]:
        if array.dtype.kind in "OT":
            items = self.encode(array.ravel().tolist(), where)
            return {"objects" if array.dtype.kind == "O" else "strings": [list(array.shape), items]}
        if not is_storable(array.dtype):
            raise TypeError(f"Cannot save {where}: arrays of dtype {array.dtype} cannot be stored.")
        if id(array) not in self._positions:
            self._positions[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return {"array": self._positions[id(array)]}

    def _random_state(self, state: Any, where: str) -> Any:
        if state["bit_generator"] not in _BIT_GENERATORS:
            raise TypeError(
                f"Cannot save {where}: {state['bit_generator']} is not one of NumPy's generators."
            )
        return self.encode(state, where)


class Decoder:
    def __init__(self, arrays: list[np.ndarray]) -> None:
        self.arrays = arrays

    def decode(self, encoded: Any) -> Any:
        if isinstance(encoded, list):
            return [self.decode(item) for item in encoded]
        if not isinstance(encoded, dict):
            return encoded
        ((kind, content),) = encoded.items()
        match kind:
            case "float":
                return float(content)
            case "tuple":
                return tuple(self.decode(content))
            case "dict":
                return {key: self.decode(item) for key, item in content.items()}
            case "mapping":
                return dict(self.decode(content))
            case "frame":
                return _frame(*self.decode(content))
            case "bytes":
                return bytes.fromhex(content)
            case "scalar":
                return self.decode(content)[()]
            case "array":
                return self.arrays[content]
            case "objects" | "strings":
                shape, items = self.decode(content)
                array = np.fromiter(items, object, len(items)).reshape(shape)
                return array if kind == "objects" else array.astype(np.dtypes.StringDType())
            case "sparse":
                return _sparse(*self.decode(content))
            case "dtype":
                return np.dtype(str(content))
            case "type":
                return _FLOAT_TYPES[content]
            case "random_state":
                state = self.decode(content)
                random_state = np.random.RandomState(_bit_generator(state))
                random_state.set_state(state)
                return random_state
            case "generator":
                return np.random.Generator(_bit_generator(self.decode(content)))
        return self.decode_other(kind, content)

    def decode_other(self, kind: str, content: Any) -> Any:
        raise ValueError(f"it holds a value of the unknown kind {kind!r}. It may come from a newer release.")


def _frame(ids: np.ndarray, rows: np.ndarray) -> Any:
    import pandas as pd  # Only a model that was given a pandas frame needs it.

    return pd.DataFrame(rows, index=ids)


def _sparse(data: np.ndarray, indices: np.ndarray, starts: np.ndarray, shape: tuple[int, int]) -> Any:
    # scipy's compiled loops trust these indices.
    n_rows, n_columns = shape
    if not (
        indices.dtype.kind == starts.dtype.kind == "i"
        and starts.shape == (n_rows + 1,)
        and starts[0] == 0
        and (starts[:-1] <= starts[1:]).all()
        and starts[-1] <= len(indices)
        and ((indices >= 0) & (indices < n_columns)).all()
    ):
        raise ValueError("it is corrupt: the indices of a sparse matrix do not fit its shape.")
    return sp.csr_array((data, indices, starts), shape=shape)


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    # NumPy uses these positions as offsets without checking them.
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("it is corrupt: a random generator's position is out of range.")
    generator = _BIT_GENERATORS[state["bit_generator"]](0)
    generator.state = state  # type: ignore[assignment]
    return generator
