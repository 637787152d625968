"""The only classes that a file may name. The keys are public names, so modules are free to move."""

from functools import cache

_OWN = ("RDML", "TML", "STML", "RTML", "MultiTaskMetric", "OnlineTML", "MetricKNN")
_BASELINES = ("CDML", "GFK", "ITML", "JDA", "LDML", "MSDA", "TCA")


@cache
def allowed_classes() -> dict[str, type]:
    # Imported here, so that `import tml` pays for none of them.
    from sklearn.decomposition import PCA, TruncatedSVD
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.frozen import FrozenEstimator
    from sklearn.neighbors import NeighborhoodComponentsAnalysis
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, RobustScaler, StandardScaler

    import tml
    from tml import baselines

    # Each keeps plain arrays, and transforms in NumPy, so a bad file cannot reach compiled code through it.
    borrowed = (
        Pipeline,
        FrozenEstimator,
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
    return (
        {f"tml.{name}": getattr(tml, name) for name in _OWN}
        | {f"tml.baselines.{name}": getattr(baselines, name) for name in _BASELINES}
        | {f"sklearn.{kind.__name__}": kind for kind in borrowed}
    )
