"""The only classes that a file may name. The keys are public names, so modules are free to move."""

from functools import cache
from importlib import import_module

from tml._estimators.base import Model


@cache
def allowed_classes() -> dict[str, type]:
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
