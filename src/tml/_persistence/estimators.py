"""Estimators as JSON: a public class name, the constructor's arguments and the fitted attributes."""

import inspect
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import sklearn
from sklearn.frozen import FrozenEstimator

from tml._base.learner import Embedder
from tml._base.model import Model, shallow_copy
from tml._core.maps import LinearMap
from tml._estimators.rdml import RDML
from tml._inputs.fields import declared_fields, is_report
from tml._inputs.pairs import stored_table
from tml._inputs.sources import Columns, inner_learner, is_learner, map_of
from tml._numerics.runtime.messages import warn
from tml._persistence.values import Decoder, Encoder

# scikit-learn has public setters for these two settings, but no public getters.
_OUTPUT, _REQUESTS = "_sklearn_output_config", "_metadata_request"
# Callbacks are code, and only watch a fit.
_CALLBACKS = ("_skl_callbacks", "_skl_callbacks_to_teardown", "_callback_fit_ctx", "_parent_callback_ctx")
_SOURCES = {
    "source_metrics": None,
    "prior": "identity",
}  # The parameters that hold models, and their defaults.
_ROUTED_METHODS = (
    "fit",
    "partial_fit",
    "transform",
    "inverse_transform",
    "predict",
    "predict_proba",
    "decision_function",
    "score",
)


def public_name(estimator: Any, where: str) -> str:
    """The name in the file. A subclass has none, since its code would be lost."""
    for name, kind in allowed_classes().items():
        if type(estimator) is kind:
            return name
    others = ", ".join(
        kind.__name__ for name, kind in allowed_classes().items() if name.startswith("sklearn")
    )
    raise TypeError(
        f"Cannot save {where}: a {type(estimator).__name__} cannot be stored without pickle. tml.save takes "
        f"this library's estimators, and scikit-learn's {others}."
    )


def _parameter_names(kind: type) -> tuple[str, ...]:
    return tuple(inspect.signature(kind).parameters)


def _is_state_name(kind: type, key: str) -> bool:
    """What a user has attached is stored too, but must not take the place of a method or a setting."""
    hides = key.startswith("__") or key in (_OUTPUT, _REQUESTS) or callable(getattr(kind, key, None))
    return key in declared_fields(kind) or not hides


def _check_state(
    estimator: Any, complaint: str, *, with_fields: bool = True, with_parameters: bool = True
) -> None:
    try:
        if isinstance(estimator, Model) and "n_features_in_" in vars(estimator):
            if with_fields:
                estimator._check_state()
            if with_parameters:
                estimator._check_parameters_fit()
    except ValueError as error:
        raise ValueError(f"{complaint}: {error}") from error


class ModelEncoder(Encoder):
    def __init__(self, resumable: bool) -> None:
        super().__init__()
        self.resumable = resumable

    def describe(self, model: Any) -> dict[str, Any]:
        return {"scikit-learn": sklearn.__version__, "model": self.encode(model, type(model).__name__)}

    def encode_other(self, value: Any, where: str) -> Any:
        if not hasattr(value, "get_params"):
            return super().encode_other(value, where)
        name = public_name(value, where)
        if isinstance(value, Model):
            _check_state(value, f"Cannot save {where}", with_parameters=False)
            whole, value = value, value._to_save(self.resumable)
            _check_state(value, f"Cannot save {where}", with_fields=value is not whole)
        state = value.__getstate__() if isinstance(value, Model) else vars(value)
        state = {key: item for key, item in state.items() if key not in _CALLBACKS}
        parameters = {key: state.pop(key) for key in _parameter_names(type(value))}
        for key in parameters.keys() & _SOURCES.keys():
            parameters[key] = _as_maps(parameters[key], f"{where}.{key}")
        if parameters.get("preprocessor") is not None:
            parameters["preprocessor"] = stored_table(parameters["preprocessor"])
        output, requests = state.pop(_OUTPUT, {}), state.pop(_REQUESTS, None)
        for key in state:
            if not _is_state_name(type(value), key):
                raise TypeError(f"Cannot save {where}.{key}: it hides an attribute of the class.")
        entry = {
            "class": name,
            "parameters": {key: self.encode(item, f"{where}.{key}") for key, item in parameters.items()},
            "state": {key: self.encode(item, f"{where}.{key}") for key, item in state.items()},
            "output": output.get("transform"),
            "requests": {m: getattr(requests, m).requests for m in _ROUTED_METHODS} if requests else {},
        }
        return {"estimator": entry}


class ModelDecoder(Decoder):
    def __init__(self, description: dict[str, Any], arrays: list[np.ndarray], format_version: int) -> None:
        super().__init__(arrays)
        self.description, self.format_version = description, format_version

    def model(self) -> Any:
        return self.decode_other("estimator", self.description["model"]["estimator"])

    def decode_other(self, kind: str, content: Any) -> Any:
        if kind != "estimator":
            return super().decode_other(kind, content)
        name = content["class"]
        estimator = self._construct(name, content["parameters"])
        state = {key: self.decode(item) for key, item in content["state"].items()}
        for key, item in state.items():
            if not _is_state_name(type(estimator), key):
                raise ValueError(f"it is corrupt: {key!r} is not an attribute that a {name} stores.")
            vars(estimator)[key] = item
        if isinstance(estimator, Model):
            estimator.__dict__ = estimator._upgrade_state(estimator.__dict__)
        if content["output"] is not None:
            if content["output"] not in ("default", "pandas", "polars") and self.format_version > 1:
                raise ValueError(f"it asks for output of the unknown kind {content['output']!r}.")
            estimator.set_output(transform=str(content["output"]))
        with sklearn.config_context(enable_metadata_routing=True):
            for method in _ROUTED_METHODS:
                if requests := content["requests"].get(method):
                    getattr(estimator, f"set_{method}_request")(**requests)
        # Format 1 was written whatever the parameters, and `set_params` can still mend those.
        _check_state(estimator, "it is corrupt", with_parameters=self.format_version > 1)
        if name.startswith("sklearn") and content["state"]:
            self._warn_of_other_version(name)
        return estimator

    def _construct(self, name: str, parameters: dict[str, Any]) -> Any:
        """Parameters that the file lacks, since they were added later, take their defaults."""
        if name not in allowed_classes():
            raise ValueError(f"it names the class {name!r}, which is not allowed or is from a newer release.")
        kind = allowed_classes()[name]
        unknown = set(parameters) - set(_parameter_names(kind))
        # scikit-learn also removes parameters; this library does not.
        if unknown and not name.startswith("sklearn"):
            raise ValueError(
                f"it gives {name} the unknown parameter {min(unknown)!r}, so it comes from a newer release. "
                "Upgrade transfer-metric-learning."
            )
        return kind(**{key: self.decode(item) for key, item in parameters.items() if key not in unknown})

    def _warn_of_other_version(self, name: str) -> None:
        saved = self.description["scikit-learn"]
        if saved.split(".")[:2] != sklearn.__version__.split(".")[:2]:
            warn(
                f"This {name} was fitted by scikit-learn {saved}, but {sklearn.__version__} is installed. "
                "scikit-learn does not promise that it still works: check its results."
            )


@cache
def allowed_classes() -> dict[str, type]:
    """The only classes that a file may name. The keys are public names, so modules are free to move."""
    # Imported here, so that `import tml` pays for none of them.
    from sklearn.decomposition import PCA, TruncatedSVD
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.frozen import FrozenEstimator
    from sklearn.impute import MissingIndicator, SimpleImputer
    from sklearn.neighbors import NeighborhoodComponentsAnalysis
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, RobustScaler, StandardScaler

    # Each keeps plain arrays, and transforms in NumPy, so a bad file cannot reach compiled code through it.
    borrowed = (
        Pipeline,
        FrozenEstimator,
        SimpleImputer,
        MissingIndicator,
        StandardScaler,
        MinMaxScaler,
        MaxAbsScaler,
        RobustScaler,
        Normalizer,
        PCA,
        TruncatedSVD,
        LinearDiscriminantAnalysis,
        NeighborhoodComponentsAnalysis,
    )
    own = {
        f"{module.__name__}.{name}": kind
        for module in map(import_module, ("tml", "tml.baselines"))
        for name in module.__all__
        if isinstance(kind := getattr(module, name), type) and issubclass(kind, Model)
    }
    return own | {f"sklearn.{kind.__name__}": kind for kind in borrowed}


def _as_maps(sources: Any, where: str) -> Any:
    """A source, or a list of them, with the same metrics but none of the rows that a learner may hold."""
    if isinstance(sources, list | tuple):
        maps = [_as_maps(source, f"{where}[{index}]") for index, source in enumerate(sources)]
        return maps if isinstance(sources, list) else tuple(maps)
    if not is_learner(sources):
        return sources
    own = inner_learner(sources)
    is_public = isinstance(own, Embedder) and type(own).__module__.startswith("tml.")
    kept = _without_data(own) if is_public else _as_rdml(sources, where)
    return FrozenEstimator(kept) if isinstance(sources, FrozenEstimator) else kept


def _without_data(learner: Embedder) -> Embedder:
    """A copy without the sources, rows and reports that its map does not need."""
    defaults = {name: default for name, default in _SOURCES.items() if name in vars(learner)}
    bare = shallow_copy(learner._to_save(resumable=False), **defaults)
    for name, hint in declared_fields(type(learner)).items():
        if is_report(hint) and name.endswith("_") and name != "feature_names_in_":
            bare.__dict__.pop(name, None)
    return bare


def _as_rdml(source: Any, where: str) -> RDML:
    """Any other source comes back as an `RDML` with the same map, since a user can read and reuse that."""
    matrix = map_of(source, where)
    matrix = np.eye(source.n_features_in_) if matrix is None else np.asfortranarray(matrix)
    return RDML()._with_map(
        LinearMap(matrix), Columns(len(matrix), getattr(source, "feature_names_in_", None))
    )
