"""`OnlineTML`: a metric learned from a stream of pairs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from tml._base.learner import map_view
from tml._base.model import one_at_a_time
from tml._base.stream import NO_PAIRS, StreamLearner
from tml._core.maps import LinearMap
from tml._inputs.pairs import check_calibration, check_pair_labels, check_pairs, tuple_array
from tml._inputs.parameters import AUTO, POSITIVE, Rule, integer
from tml._inputs.sources import check_source_factors, check_symmetric, source_list
from tml._numerics.cleaning.rows import far_rows, warn_of_far_rows
from tml._numerics.linalg.psd import project_psd
from tml._numerics.runtime.memory import require_memory
from tml._numerics.runtime.messages import progress, warn
from tml._streams import stream
from tml._streams.rule import PairBatch
from tml._streams.stream import Stream, StreamSettings
from tml._streams.triangles import packed_length

_MATCHES_ALONE = "To learn from matches alone, use tml.RankingTML."


class OnlineTML(StreamLearner):
    """Learn a metric from a stream of similar and dissimilar pairs, in memory that does not grow.

    The result depends on the order of the pairs, but not on how they are cut into calls.

    Parameters
    ----------
    source_metrics : list of (d, d) matrices or fitted learners, default=None
        Metrics of related tasks. Learning starts from their mean, and the default rule weighs them anew as
        pairs arrive. They are read when the stream begins.
    init : (d, d) symmetric matrix, default=None
        The start, in place of the sources' mean. It is projected onto the PSD cone. With neither, it is
        zero for `batch_size=1` and the identity otherwise. The default rule uses its shape, not its size.
    learning_rate : float or "auto", default="auto"
        With `batch_size=1`, the step η: "auto" is min(d / 100, 1), or the paper's 0.01 under `scale=None`.
        Otherwise, how readily the metric leaves its start: "auto" is 1.
    margin : float, default=0.5
        The margin b around the squared distance 1 that separates the two kinds. The paper has 0.
    scale : "auto" or None, default="auto"
        With `batch_size=1`, "auto" makes the step independent of the units of the points, and None takes them
        and the sources as given. Otherwise, "auto" standardises columns where the pairs show that it helps.
    batch_size : int or "auto", default="auto"
        Pairs between updates of the metric. "auto" grows with the stream. 1 is Table I of Zhang and Yeung.
    preprocessor : array, memory map, sparse matrix, data frame or callable, default=None
        The rows that index pairs refer to. A pandas index of ids is looked up. A callable maps a 1-D array of
        indices or keys to their rows.
    n_components : int, default=None
        Keep only this many leading components.
    dtype : {"float64", "float32"}, default="float64"
        The precision of the default rule's products. Its running sums are always float64.
    n_threads : int, default=None
        Threads for the default rule; None is all usable cores. The result does not depend on it.
    verbose : bool, default=False
        Show a progress bar with the running loss in `fit` and `fit_stream`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The linear map, rows by falling eigenvalue.
    metric_ : ndarray of shape (n_features, n_features)
        `components_.T @ components_`.
    n_pairs_seen_ : int
        Pairs learned from so far. After an interruption, the position at which to resume.
    threshold_ : float
        The distance below which `predict` calls a pair similar. It is 1 until `calibrate_threshold` sets it,
        or less where `n_components` drops some.
    source_weights_ : ndarray of shape (n_sources,)
        Each source's share in the best mixture of the sources and Euclidean distance.
    classes_ : ndarray of shape (2,)
        The labels for dissimilar and similar, in the caller's coding.
    history_ : dict of ndarray
        "objective" is the class-balanced hinge loss that pairs had on arrival, averaged over the stretch that
        ends at "n_pairs".
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names of `preprocessor`, if it has any.

    See Also
    --------
    draw_pairs : Streams pairs from labelled rows.
    RankingTML : For matches alone, or triplets.

    Notes
    -----
    `learning_rate`, `margin`, `dtype`, `n_components` and `preprocessor` may change between calls. A change
    of `batch_size` or `scale` is refused.

    To find sorted pairs, it compares 16 runs of 32 pairs, in their signs and their points. A stream then
    shuffles through a buffer of 2²⁴ / d pairs, and at most 262,144 or 256 MB, for as long as each buffer
    turns out to be sorted. It shuffles nothing under `batch_size=1` or above 2,048 features.

    References
    ----------
    Y. Zhang and D.-Y. Yeung, "Transfer metric learning with semi-supervised extension", ACM Transactions on
    Intelligent Systems and Technology 3(3), 2012.

    R. Jin, S. Wang and Y. Zhou, "Regularized distance metric learning: theory and algorithm", NIPS, 2009.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from tml import OnlineTML, draw_pairs
    >>> X, y = load_digits(return_X_y=True)
    >>> model = OnlineTML(preprocessor=X).fit_stream(draw_pairs(y[:1000], 100_000))
    >>> model.n_pairs_seen_
    100000
    >>> pairs, signs = next(draw_pairs(y[1000:], 2000))
    >>> model.score(pairs + 1000, signs)  # The area under the ROC curve, on other rows.
    0.9...
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "learning_rate": POSITIVE | AUTO,
        "batch_size": integer(1) | AUTO,
    }
    _family: ClassVar[Any] = stream
    _stream: Stream

    def __init__(
        self,
        *,
        source_metrics: Any = None,
        init: Any = None,
        learning_rate: float | str = "auto",
        margin: float = 0.5,
        scale: str | None = "auto",
        batch_size: int | str = "auto",
        preprocessor: Any = None,
        n_components: int | None = None,
        dtype: Any = "float64",
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    @one_at_a_time
    def fit(self, X: Any, y: Any, calibration_params: Any = None) -> Self:
        """Start afresh, and learn from a list of pairs. One that is sorted, as by class, is shuffled first.

        `batch_size=1` keeps the order.

        Parameters
        ----------
        X : array of shape (n_pairs, 2, n_features) or (n_pairs, 2)
            Pairs of points, or of indices into `preprocessor`.
        y : array of shape (n_pairs,)
            1 or True for similar pairs; -1, 0 or False for the others.
        calibration_params : dict, default=None
            Arguments of `calibrate_threshold`, which then runs on X and y. None leaves the default threshold.
        """
        check_calibration(calibration_params, y)
        X = tuple_array(X, triplets=False)
        with progress(self.verbose, "OnlineTML", "pairs") as report:
            batch = self._learn(X, y, report, afresh=True)
        if len(batch) == 0:
            raise ValueError(NO_PAIRS)
        self._results()
        self._warn_of_far_rows(batch, by_row=X.ndim == 2 and not callable(self.preprocessor))
        if self.batch_size != 1 and batch.signs.min() == batch.signs.max():
            warn(
                "y has only one class. The metric stays at its start until it has met both similar and "
                f"dissimilar pairs. {_MATCHES_ALONE}"
            )
        return self if calibration_params is None else self.calibrate_threshold(X, y, **calibration_params)

    @one_at_a_time
    def partial_fit(self, X: Any, y: Any) -> Self:
        """Go on with more pairs, given as in `fit`. A refused batch changes nothing.

        A stream that begins sorted is shuffled through a buffer. `batch_size=1` keeps the order.
        """
        self._learn(X, y)
        return self._require_pairs()

    @property
    def history_(self) -> dict[str, np.ndarray]:
        return self._results()["history"]

    @property
    def _map(self) -> LinearMap:
        return map_view(self._results()["components"], self._compaction)

    @property
    def _labels(self) -> np.ndarray:
        return self._stream["labels"]

    def _default_threshold(self) -> float:
        return self._results()["threshold"]

    def _split_batch(self, batch: Any) -> tuple[Any, Any]:
        if not isinstance(batch, tuple | list) or len(batch) != 2:
            raise ValueError(
                f"Each batch must be a tuple (X, y); got a {type(batch).__name__}. {_MATCHES_ALONE}"
            )
        return batch[0], batch[1]

    def _check_batch(self, X: Any, y: Any) -> tuple[PairBatch, np.ndarray]:
        batch = check_pairs(X, self.preprocessor, vars(self).get("n_features_in_"))
        if y is None:
            raise ValueError(f"OnlineTML requires y to be passed, but the target y is None. {_MATCHES_ALONE}")
        signs, labels = check_pair_labels(y, len(batch), self._labels if hasattr(self, "_stream") else None)
        return replace(batch, signs=signs), labels

    def _advance(self, batch: PairBatch, labels: np.ndarray, is_whole_list: bool) -> Iterator[dict[str, Any]]:
        for state in stream.advance(
            self._stream, self._settings(), batch, labels, self._n_threads, is_whole_list
        ):
            yield {"_stream": state}

    def _warn_of_far_rows(self, batch: PairBatch, *, by_row: bool) -> None:
        far = far_rows(batch.table, batch.rows())
        what, places = ("rows of preprocessor", far) if by_row else ("pairs of X", np.unique(far // 2))
        fate = "takes them as given under batch_size=1" if self.batch_size == 1 else "limits their weight"
        warn_of_far_rows(what, places, f"OnlineTML {fate}")

    def _settings(self) -> StreamSettings:
        dtype = np.dtype(self.dtype).name
        if self.batch_size == 1 and dtype != "float64":
            raise ValueError("batch_size=1 is exact, and works only with dtype='float64'.")
        return StreamSettings(
            learning_rate=self.learning_rate,
            scale=self.scale,
            batch_size=self.batch_size,
            n_components=self.n_components,
            margin=float(self.margin),
            dtype=dtype,
        )

    def _first_state(self) -> Stream:
        width = self._width
        require_memory(
            (8 + 3 * len(source_list(self.source_metrics))) * float(width) ** 2,
            f"A stream of pairs with {width:,} features",
            "Reduce the features first, for instance by PCA or a random projection.",
        )
        sources = [factor @ factor.T for factor in check_source_factors(self.source_metrics, self._columns)]
        init = None if self.init is None else project_psd(check_symmetric(self.init, width, "init"))
        return stream.begin(self._settings(), width, sources, init)

    def _upgrade_state(self, state: dict[str, Any]) -> dict[str, Any]:
        return state | {"_stream": stream.upgraded(state["_stream"])} if "_stream" in state else state

    def _check_state(self) -> None:
        super()._check_state()
        stream.check_counts(self._stream, self._width)

    def _stored_sizes(self) -> dict[str, int]:
        return super()._stored_sizes() | {"d (d + 1) / 2": packed_length(self._width)}


def _project(components: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Release 0.2 pickled `get_metric()` with a reference to this function."""
    return block @ components.T
