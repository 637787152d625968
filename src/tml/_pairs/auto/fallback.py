"""The metric of a target or a source whose labels give no pairs to learn from, or to hold out."""

import numpy as np

from tml._core.maps import Metric
from tml._numerics.cleaning.units import choose_units
from tml._numerics.linalg.psd import mean_factor, narrow_factor
from tml._numerics.runtime.memory import Rows
from tml._pairs import tuning
from tml._pairs.settings import Blend, Optimum, PairSettings, TargetFit, Weights
from tml._pairs.solver.batch import Solution
from tml._pairs.space.frames import has_narrow_span, make_frame
from tml._pairs.space.tasks import read_dense

_ROWS_FOR_SIZES = 2000
_WIDEST_WHOLE_IDENTITY = 1024


def singleton_factor(X: Rows, rows: np.ndarray, rescale: bool = True) -> np.ndarray:
    """The metric of a source with one row of each class: it has only the directions in which they differ."""
    sample = _centred_sample(X, rows)
    units = np.ones(X.shape[1])
    if rescale:
        units = choose_units([(sample, np.arange(len(sample)))], np.random.default_rng(0))
    return narrow_factor((sample / units).T / (np.linalg.norm(sample / units) or 1.0)) / units[:, None]


def fall_back_on_sources(
    X: Rows, rows: np.ndarray, sources: list[np.ndarray], settings: PairSettings
) -> TargetFit:
    """The mean of the sources and, in a blend, the identity: a metric of other classes overfits those.

    With rescaling, each first gives the listed rows the same variance.
    """
    count = len(sources)
    sample = _centred_sample(X, rows)
    share = tuning.UNTESTED_IDENTITY * settings.blend if count else 1.0
    parts = [np.zeros((X.shape[1], 0))]
    if count:
        parts.append(np.sqrt(1 - share) * mean_factor(sources, sample if settings.pairs.rescale else None))
    plain = None
    if share:
        units = np.ones(X.shape[1])
        if settings.pairs.rescale:
            units = choose_units([(sample, np.arange(len(sample)))], settings.generator())
        size = (
            (np.linalg.norm(sample / units) / np.sqrt(len(sample)) or 1.0) if settings.pairs.rescale else 1.0
        )
        if X.shape[1] <= _WIDEST_WHOLE_IDENTITY or not has_narrow_span(sample, sources):
            plain = np.sqrt(share) / size / units
        else:
            frame = make_frame(sample, units, sources, whole_space=False)
            parts.append(np.sqrt(share) / size * frame.factor_out(np.eye(frame.width)))
    factor = narrow_factor(np.hstack(parts))
    unsolved = Solution([factor], np.inf, np.inf, 0, {"objective": np.zeros(0)}, converged=True)
    optimum = Optimum(unsolved, Weights(0.0), np.eye(count + 1) / (count + 1))
    return TargetFit(
        Metric(factor, plain),
        optimum,
        np.zeros(count),
        Blend(0.0, share, np.full(count, (1 - share) / (count or 1))),
    )


def _centred_sample(X: Rows, rows: np.ndarray) -> np.ndarray:
    sample = read_dense(X, rows[:: -(-len(rows) // _ROWS_FOR_SIZES)])
    return sample - sample.mean(axis=0)
