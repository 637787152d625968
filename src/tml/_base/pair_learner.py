"""What RDML, TML, STML and the multi-task learner share: their parameters, and the solver's results."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from tml._base.learner import RowLearner
from tml._core.fit import Fit, FoldFit, Supervision, given_or
from tml._core.maps import LinearMap, Metric
from tml._inputs.fields import Report
from tml._inputs.parameters import AUTO, BOOLEAN, NON_NEGATIVE, NONE, POSITIVE, Rule, integer, one_of
from tml._numerics.runtime.messages import progress, warn
from tml._numerics.runtime.threads import share_out
from tml._pairs import tuning
from tml._pairs.loss.task import PairOptions
from tml._pairs.settings import Optimum, PairSettings
from tml._pairs.solver.batch import Solution, Stop
from tml._pairs.solver.coupling import correlations

_MOST_AUTOMATIC_ROWS = 20_000
WEIGHT = NON_NEGATIVE | one_of("auto", "bayes")
_MOST_SEARCHED_ROWS = 5000  # Past this, the quadratic search would be most of a wide fit.


class PairLearner(RowLearner):
    ridge_: Report[float]
    objective_: Report[float]
    duality_gap_: Report[float]
    n_iter_: Report[int]
    history_: Report[dict[str, np.ndarray]]

    _n_buckets: ClassVar[int] = 0
    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "ridge": POSITIVE | one_of("auto", "bayes"),
        "transfer_weight": WEIGHT,
        "blend": BOOLEAN | AUTO,
        "pairs": one_of("auto", "neighbors", "balanced", "all"),
        "n_pair_neighbors": integer(1) | AUTO,
        "max_samples": integer(4) | AUTO | NONE,
        "max_directions": integer(1) | AUTO | NONE,
        "prior_shape": POSITIVE,
        "prior_rate": POSITIVE,
    }

    @contextmanager
    def _settings(self, keep_folds: bool, **own: Any) -> Iterator[PairSettings]:
        """The solver's settings, with a progress bar that is open meanwhile."""
        self._refuse_idle_parameters()
        n_neighbors = int(given_or(self.n_pair_neighbors, tuning.PAIR_NEIGHBORS))
        pairs = PairOptions(
            pairs="neighbors" if self.pairs == "auto" else self.pairs,
            n_neighbors=n_neighbors,
            margin=float(self.margin),
            rescale=self.scale == "auto",
            dtype=np.dtype(self.dtype),
            n_threads=self._n_threads,
            most_searched=_MOST_SEARCHED_ROWS if self.pairs == "auto" else None,
        )
        max_samples = self.max_samples
        if isinstance(max_samples, str):
            max_samples = _MOST_AUTOMATIC_ROWS if self.pairs == "auto" else None
        blend = self._blends()
        directions = self.max_directions
        if directions == "auto" and not (blend and pairs.rescale):
            directions = None
        with progress(self.verbose, type(self).__name__, "pass") as report:
            yield PairSettings(
                pairs=pairs,
                stop=Stop(self.tol, self.max_iter, report),
                max_samples=max_samples,
                seed=int(self._generator().integers(2**63)),
                ridge=self.ridge,
                prior_shape=self.prior_shape,
                prior_rate=self.prior_rate,
                blend=blend,
                max_directions=directions,
                n_components=self.n_components,
                choose_pairs=self.pairs == "auto" and pairs.rescale,
                keep_folds=keep_folds,
                **own,
            )

    def _blends(self) -> bool:
        return bool(given_or(self.blend, self.scale == "auto"))

    def _refuse_idle_parameters(self) -> None:
        if self.scale is None and self.max_directions not in ("auto", None):
            raise ValueError("max_directions has no effect with scale=None. Leave it at 'auto'.")
        if self.n_pair_neighbors != "auto" and self.pairs not in ("auto", "neighbors"):
            raise ValueError(f"n_pair_neighbors has no effect with pairs={self.pairs!r}. Leave it at 'auto'.")
        weights = [getattr(self, name, None) for name in ("ridge", "transfer_weight", "manifold_weight")]
        if (self.prior_shape, self.prior_rate) != (1, 1) and "bayes" not in weights:
            raise ValueError("prior_shape and prior_rate have no effect unless a weight is 'bayes'.")

    def _fit_of(
        self, labels: Supervision, metrics: list[Metric], optimum: Optimum, folds: Sequence[Sequence[FoldFit]]
    ) -> Fit:
        """The last step of `_learn`. There is a metric for each task, and there may be folds."""
        self._store_optimum(optimum)
        self._warn_unless_converged(optimum.solution)
        turn = partial(LinearMap.on_principal_axes, n_components=self.n_components)
        fit = Fit(labels, share_out(lambda own: turn(own.as_map()), metrics, self._n_threads), folds=folds)
        return fit.with_fold_maps(turn) if self.n_components else fit  # Turning alone changes no distance.

    def _store_optimum(self, optimum: Optimum) -> None:
        solution = optimum.solution
        self.ridge_ = optimum.weights.ridge
        self.objective_ = solution.objective
        self.duality_gap_ = solution.gap
        self.n_iter_ = solution.n_iter
        self.history_ = solution.history

    def _warn_unless_converged(self, solution: Solution) -> None:
        if not solution.converged:
            warn(
                f"{type(self).__name__} did not converge: it stopped after {solution.n_iter} iterations "
                f"(max_iter={self.max_iter}) with a relative duality gap of {solution.gap:.2g} "
                f"(tol={self.tol:g}). Raise max_iter or tol.",
                ConvergenceWarning,
            )


class CoupledLearner(PairLearner):
    """A pair learner with a covariance Ω between its tasks."""

    transfer_weight_: Report[float]
    task_covariance_: Report[Annotated[np.ndarray, "float[tasks, tasks]"]]
    task_correlation_: Report[Annotated[np.ndarray, "float[tasks, tasks]"]]

    def _store_optimum(self, optimum: Optimum) -> None:
        self.transfer_weight_, self.task_covariance_ = optimum.weights.transfer, optimum.covariance
        self.task_correlation_ = correlations(optimum.covariance)
        super()._store_optimum(optimum)
