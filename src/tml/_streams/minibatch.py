"""The default stream rule: gather the gradient's two halves over a batch, then step in closed form.

The gradient of the pair loss is the scatter of the similar pairs less that of the dissimilar pairs inside the
margin. As in dual averaging, the rule keeps their running means and derives each metric from those, so there
is no step size to tune. Per-sign entries of the state have the similar pairs first.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, TypedDict

import numpy as np

from tml._kernels.stream import fold, scatter_pass
from tml._numerics.threads import ordered_map
from tml._streams.closed_form import (
    Evidence,
    cholesky_factor,
    closed_form_step,
    mean_size,
    squared_distances,
    weighted_sum,
)
from tml._streams.pair_batch import PairBatch
from tml._streams.rule import Differences, Square, StreamMetric

# One dissimilar pair in so many counts wherever it lies. Else, with classes apart, only wrong labels would.
_ALWAYS_COUNTED = 16
# A pair counts as no longer than this squared distance, so that wild rows cannot swamp the scatters.
_LONGEST = 4.0
# Recent pairs of each sign that are kept to weigh the metrics and to place the threshold.
_FEWEST_PROBES, _MOST_PROBES = 32, 256


class MiniBatchState(TypedDict):
    given: list[Square]
    prior: Annotated[np.ndarray, "float[*]"]  # Of `given`, then of Euclidean and standardised distance.
    source_weights: Annotated[np.ndarray, "float[*]"]
    unit: float  # The power of two that differences are divided by, once one of them is not zero.
    metric: Square
    learned: Square | None
    scatters: Annotated[np.ndarray, "float[2, d, d]"]  # Upper triangles.
    n_counted: Annotated[np.ndarray, "float[2]"]
    n_seen: Annotated[np.ndarray, "int[2]"]
    n_at_step: Annotated[np.ndarray, "int[2]"]
    probes: list[Differences]
    held_out: list[Annotated[np.ndarray, "number[*]"]]
    new_probes: list[tuple[Differences, ...]]


@dataclass(frozen=True)
class _Measured:
    distances: np.ndarray
    scatters: np.ndarray
    n_counted: np.ndarray
    n_seen: list[int]
    probes: list[np.ndarray]


@dataclass(frozen=True)
class MiniBatchRule:
    learning_rate: float
    margin: float
    rescale: bool
    batch_size: int | None
    dtype: str

    def start(self, n_features: int, sources: list[np.ndarray], init: np.ndarray | None) -> MiniBatchState:
        given = [*sources, init] if init is not None and init.any() else sources
        prior = np.zeros(len(given) + 2)
        if sources and init is None:
            prior[: len(sources)] = 1 / len(sources)
        else:
            prior[len(sources)] = 1  # `init`, or else Euclidean distance.
        given = [metric / np.trace(metric) for metric in given]
        return {
            "given": given,
            "prior": prior,
            "source_weights": prior[: len(sources)],
            "unit": 0.0,
            "metric": _start_metric(given, prior, np.zeros((1, n_features))),
            "learned": None,
            "scatters": np.zeros((2, n_features, n_features)),
            "n_counted": np.zeros(2),
            "n_seen": np.zeros(2, np.int64),
            "n_at_step": np.zeros(2, np.int64),
            "probes": [np.empty((0, n_features))] * 2,
            "held_out": [np.empty(0)] * 2,
            "new_probes": [(), ()],
        }

    def chunk_lengths(self, state: MiniBatchState) -> Iterator[int]:
        left = self._batch_length(state) - _n_since_step(state)
        length = int(np.clip(2**19 // len(state["metric"]), 512, 16384))
        for first in range(0, left, length):
            yield min(length, left - first)
            if state["unit"] == 0:  # Any chunk may be the one that sets it.
                return

    def learn(
        self, state: MiniBatchState, chunks: list[PairBatch], n_threads: int
    ) -> Iterator[tuple[MiniBatchState, np.ndarray]]:
        if state["unit"] == 0:
            state = _with_unit(state, chunks[0].differences())
        length = self._batch_length(state)
        measure = partial(
            self._measure, state["unit"] or 1.0, fold(state["metric"], self.dtype), length, _thinning(state)
        )
        for new in ordered_map(measure, chunks, n_threads):
            state = state | {
                "scatters": np.add(new.scatters, state["scatters"], out=new.scatters),
                "n_counted": state["n_counted"] + new.n_counted,
                "n_seen": state["n_seen"] + new.n_seen,
                "new_probes": [(*state["new_probes"][kind], new.probes[kind]) for kind in (0, 1)],
            }
            if _n_since_step(state) == length:
                state = self._step(state)
            yield state, new.distances

    def conclude(self, state: MiniBatchState) -> StreamMetric:
        if _n_since_step(state):
            state = self._step(state)
        factor = cholesky_factor(state["metric"]) / (state["unit"] or 1.0)
        return StreamMetric(factor, state["source_weights"], np.vstack(state["probes"]))

    def _batch_length(self, state: MiniBatchState) -> int:
        """Batches grow with the stream, so that the O(d³) steps become a small share of the work."""
        width, grown = len(state["metric"]), int(state["n_at_step"].sum()) // 2
        return self.batch_size or min(max(grown, 64, width // 2), max(1024 * width, 65536))

    def _measure(
        self, unit: float, folded: np.ndarray, batch_length: int, thinning: int, chunk: PairBatch
    ) -> _Measured:
        ready = chunk.for_kernel()
        distances, scatters, n_counted = scatter_pass(
            ready.table,
            ready.pairs,
            ready.signs,
            1 / unit,
            folded,
            1 + self.margin,
            _ALWAYS_COUNTED,
            _LONGEST,
            thinning,
        )
        scatters[1] *= thinning
        n_counted[1] *= thinning
        largest = np.maximum(np.abs(distances).max(), np.einsum("kii->", scatters))
        if not largest < np.sqrt(np.finfo(folded.dtype).max):
            chunk.differences()  # Names the pair, if a row is to blame.
            raise ValueError(f"These pairs are too much longer than the first ones for {self.dtype}.")
        kinds = [np.flatnonzero(chunk.signs == sign) for sign in (1, -1)]
        quota = -(-_MOST_PROBES * len(chunk) // batch_length)
        picked = [kind[:: max(len(kind) // quota, 1)][:quota] for kind in kinds]
        probes = np.split(chunk[np.concatenate(picked)].differences() / unit, [len(picked[0])])
        return _Measured(distances, scatters, n_counted, [len(kind) for kind in kinds], probes)

    def _step(self, state: MiniBatchState) -> MiniBatchState:
        # A pair weighs in proportion to its position, so the rule follows drift. Each sign keeps its own
        # count, so a long run of one sign does not erase the other.
        kept = (state["n_at_step"] + 1) / (state["n_seen"] + 1)
        state = _with_probes_filed(state) | {"n_at_step": state["n_seen"]}
        if state["unit"] == 0:
            return state
        means = state["scatters"] / np.maximum(state["n_counted"], 1e-300)[:, None, None]
        means += np.triu(means, 1).transpose(0, 2, 1)
        evidence = Evidence(means, float(state["n_counted"].min()), state["probes"], state["held_out"])
        step = closed_form_step(evidence, state["given"], state["prior"], self.rescale, self.learning_rate)
        return state | {
            "metric": step.metric,
            "learned": step.learned,
            "source_weights": step.fixed_weights[: len(state["source_weights"])],
            "scatters": state["scatters"] * kept[:, None, None],
            "n_counted": state["n_counted"] * kept,
        }


def _n_since_step(state: MiniBatchState) -> int:
    return int((state["n_seen"] - state["n_at_step"]).sum())


def _thinning(state: MiniBatchState) -> int:
    """Where dissimilar pairs abound, a share of them gives a scatter far more exact than the similar one."""
    n_similar, n_dissimilar = state["n_at_step"]
    return int(np.clip(n_dissimilar // (4 * max(n_similar, 32 * len(state["metric"]))), 1, 8))


def _start_metric(given: list[np.ndarray], prior: np.ndarray, differences: np.ndarray) -> np.ndarray:
    fixed = [*given, np.eye(differences.shape[1])]
    sizes = [mean_size(squared_distances(differences, metric)) for metric in fixed]
    return weighted_sum(prior[:-1] / sizes, fixed)


def _with_unit(state: MiniBatchState, differences: np.ndarray) -> MiniBatchState:
    largest = np.abs(differences).max()
    if largest == 0:
        return state
    if largest < 1e-100:
        raise ValueError("The pairs differ by less than 1e-100. Multiply the points by a constant.")
    unit = 2.0 ** round(np.log2(largest))
    return state | {"unit": unit, "metric": _start_metric(state["given"], state["prior"], differences / unit)}


def _with_probes_filed(state: MiniBatchState) -> MiniBatchState:
    """Add the batch's probes, with their distances under the L that has not seen them."""
    probes, held_out, learned = [], [], state["learned"]
    for kind in (0, 1):
        new = np.vstack([state["probes"][kind][:0], *state["new_probes"][kind]])
        distances = np.full(len(new), np.nan) if learned is None else squared_distances(new, learned)
        # The older half of the stream was measured by an L that knew much less than today's.
        kept = int(np.clip(state["n_seen"][kind] // 2, _FEWEST_PROBES, _MOST_PROBES))
        probes.append(np.vstack([state["probes"][kind], new])[-kept:])
        held_out.append(np.concatenate([state["held_out"][kind], distances])[-kept:])
        # A sign that has dried up cannot be held out. After many pairs, having been seen matters little.
        if learned is not None and len(new) == 0 and state["n_seen"][kind] > len(learned):
            held_out[kind] = squared_distances(probes[kind], learned)
    return state | {"probes": probes, "held_out": held_out, "new_probes": [(), ()]}
