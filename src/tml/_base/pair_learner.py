"""What RDML, TML, STML and the multi-task learner share: their parameters, and the solver's results."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any, ClassVar, Self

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

# What the paper gives, and our readings of what it leaves open. docs/papers.md has the reasons.
_PUBLISHED_LEARNING_RATE = 0.01
_PUBLISHED_FORM = {
    "pairs": "all",
    "margin": 0.0,
    "scale": 4.0,
    "solver": "online",
    "n_steps": 20_000,
    "covariance_solver": "socp",
    "ridge": "bayes",
    "transfer_weight": "bayes",
    "manifold_weight": "bayes",
    "prior_count": "corrected",
    "self_training": False,
    "tol": 0.05,
}


def _idle_parameters(given: Mapping[str, Any]) -> dict[str, tuple[Any, str]]:
    """The default of each parameter that the solver and the weights leave without effect, and the cause."""
    idle: dict[str, tuple[Any, str]] = {}
    if given["solver"] == "batch":
        cause = "with solver='batch'"
        idle |= {"learning_rate": ("auto", cause), "n_steps": (None, cause)}
    if "bayes" not in [given.get(name) for name in ("ridge", "transfer_weight", "manifold_weight")]:
        cause = "unless a weight is 'bayes'"
        idle |= {"prior_shape": (1.0, cause), "prior_rate": (1.0, cause), "prior_count": ("printed", cause)}
    return idle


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
        "prior_count": one_of("printed", "corrected"),
        "scale": one_of("auto", None) | POSITIVE,
        "solver": one_of("batch", "online"),
        "learning_rate": POSITIVE | AUTO,
        "n_steps": integer(1) | NONE,
    }

    @classmethod
    def as_published(cls, **changes: Any) -> Self:
        """The estimator in Zhang and Yeung's form, with any parameter changed by name.

        It runs their online rule on 20,000 random pairs, with Bayesian weights and no blend. The defaults
        are more accurate.
        """
        names = cls().get_params()
        form = {name: value for name, value in _PUBLISHED_FORM.items() if name in names} | changes
        for name in _idle_parameters(form).keys() - changes.keys():
            form.pop(name, None)
        return cls(**form)

    @contextmanager
    def _settings(self, keep_folds: bool, **own: Any) -> Iterator[PairSettings]:
        """The solver's settings, with a progress bar that is open meanwhile."""
        self._refuse_idle_parameters()
        step = given_or(self.learning_rate, _PUBLISHED_LEARNING_RATE)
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
                prior_count=vars(self).get("prior_count", "printed"),
                mean_distance=given_or(self.scale, None),
                learning_rate=step if self.solver == "online" else None,
                n_steps=self.n_steps,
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
        if self.scale != "auto" and self.max_directions not in ("auto", None):
            raise ValueError(f"max_directions has no effect with scale={self.scale}. Leave it at 'auto'.")
        if self.n_pair_neighbors != "auto" and self.pairs not in ("auto", "neighbors"):
            raise ValueError(f"n_pair_neighbors has no effect with pairs={self.pairs!r}. Leave it at 'auto'.")
        for name, (default, cause) in _idle_parameters(vars(self)).items():
            if getattr(self, name, default) != default:
                raise ValueError(f"{name} has no effect {cause}. Leave it at {default!r}.")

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
