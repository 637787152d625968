"""The default stream rule: gather the gradient's two halves over a batch, then step in closed form.

The gradient of the pair loss is the scatter of the similar pairs less that of the dissimilar pairs inside the
margin. As in dual averaging, the rule keeps their running means and derives each metric from those, so there
is no step size to tune. Per-sign entries of the state have the similar pairs first.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, TypedDict

import numpy as np

from tml._kernels.stream import fold, scatter_pass
from tml._numerics.runtime.threads import ordered_map
from tml._numerics.runtime.tiling import uses_own_gemm
from tml._streams import closed_form, tuning
from tml._streams.closed_form import Evidence
from tml._streams.rule import Differences, PairBatch, Square, StreamMetric
from tml._streams.triangles import add_to_diagonal, pack, packed_length, unpack

# Recent pairs of each sign that are kept to weigh the metrics and to place the threshold.
_FEWEST_PROBES, _MOST_PROBES = 32, 256
# Values in the scatters of all the chunks that threads hold at once.
_MOST_HELD = 2**25


class MiniBatchState(TypedDict):
    given: list[Square]
    prior: Annotated[np.ndarray, "float[*]"]  # Of `given`, then of Euclidean and standardised distance.
    source_weights: Annotated[np.ndarray, "float[*]"]
    unit: float  # The power of two that differences are divided by, once one of them is not zero.
    fixed: Annotated[np.ndarray, "float[*]"]  # A diagonal, or a packed matrix.
    learned: Annotated[np.ndarray, "float[d (d + 1) / 2]"] | None
    share: float  # The metric is fixed + share * learned.
    scatters: Annotated[np.ndarray, "float[2, d (d + 1) / 2]"]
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
        given = [np.asfortranarray(metric / np.trace(metric)) for metric in given]
        return {
            "given": given,
            "prior": prior,
            "source_weights": prior[: len(sources)],
            "unit": 0.0,
            "fixed": _start_metric(given, prior, np.zeros((1, n_features))),
            "learned": None,
            "share": 0.0,
            "scatters": np.zeros((2, packed_length(n_features))),
            "n_counted": np.zeros(2),
            "n_seen": np.zeros(2, np.int64),
            "n_at_step": np.zeros(2, np.int64),
            "probes": [np.empty((0, n_features))] * 2,
            "held_out": [np.empty(0)] * 2,
            "new_probes": [(), ()],
        }

    def chunk_lengths(self, state: MiniBatchState) -> Iterator[int]:
        left = self._batch_length(state) - _n_since_step(state)
        length = int(np.clip(2**19 // _width(state), 512, 16384))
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
            self._measure, state["unit"] or 1.0, fold(_metric(state), self.dtype), length, _thinning(state)
        )
        measured = ordered_map(measure, chunks, n_threads, most_held=_MOST_HELD // _width(state) ** 2)
        del measure
        for new in measured:
            state = state | {
                "scatters": np.add(new.scatters, state["scatters"], out=new.scatters),
                "n_counted": state["n_counted"] + new.n_counted,
                "n_seen": state["n_seen"] + new.n_seen,
                "new_probes": [(*state["new_probes"][kind], new.probes[kind]) for kind in (0, 1)],
            }
            if _n_since_step(state) == length:
                measured.close()  # That was the batch's last chunk, and the step needs the memory.
                state = self._step(state)
            yield state, new.distances

    def conclude(self, state: MiniBatchState) -> StreamMetric:
        if _n_since_step(state):
            state = self._step(state)
        factor = closed_form.cholesky_factor(_metric(state))
        factor /= state["unit"] or 1.0
        return StreamMetric(factor, state["source_weights"], np.vstack(state["probes"]))

    def _batch_length(self, state: MiniBatchState) -> int:
        """Batches grow with the stream, so that the O(d³) steps become a small share of the work."""
        width, grown = _width(state), int(state["n_at_step"].sum()) // 2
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
            tuning.ALWAYS_COUNTED,
            tuning.LONGEST_PAIR,
            thinning,
            uses_own_gemm(),
        )
        scatters[1] *= thinning
        n_counted[1] *= thinning
        largest = np.maximum(np.abs(distances).max(), scatters.max())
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
        evidence = Evidence(state["scatters"], state["n_counted"], state["probes"], state["held_out"])
        step = closed_form.closed_form_step(
            evidence, state["given"], state["prior"], self.rescale, self.learning_rate
        )
        return state | {
            "fixed": _compact(step.fixed),
            "share": step.share,
            "learned": step.learned,
            "source_weights": step.fixed_weights[: len(state["source_weights"])],
            "scatters": state["scatters"] * kept[:, None],
            "n_counted": state["n_counted"] * kept,
        }


def packed_state(state: dict[str, Any]) -> dict[str, Any]:
    """A state of format 1, whose matrices were whole and whose metric was one of them, as it is kept now."""
    metric, learned = state["metric"], state["learned"]
    return {name: value for name, value in state.items() if name != "metric"} | {
        "fixed": pack(metric),
        "learned": None if learned is None else pack(learned),
        "share": 0.0,
        "scatters": np.array([pack(upper.T) for upper in state["scatters"]]),
    }


def _width(state: MiniBatchState) -> int:
    return state["probes"][0].shape[1]


def _compact(metric: np.ndarray) -> np.ndarray:
    return metric if metric.ndim == 1 else pack(metric)


def _metric(state: MiniBatchState) -> np.ndarray:
    """The lower triangle of the metric."""
    fixed, learned, width = state["fixed"], state["learned"], _width(state)
    part = np.zeros(packed_length(width)) if learned is None else state["share"] * learned
    return add_to_diagonal(unpack(part), fixed) if len(fixed) == width else unpack(part + fixed)


def _n_since_step(state: MiniBatchState) -> int:
    return int((state["n_seen"] - state["n_at_step"]).sum())


def _thinning(state: MiniBatchState) -> int:
    """Where dissimilar pairs abound, a share of them gives a scatter far more exact than the similar one."""
    n_similar, n_dissimilar = state["n_at_step"]
    return int(np.clip(n_dissimilar // (4 * max(n_similar, 32 * _width(state))), 1, 8))


def _start_metric(given: list[np.ndarray], prior: np.ndarray, differences: np.ndarray) -> np.ndarray:
    fixed = [*given, np.ones(differences.shape[1])]
    sizes = [closed_form.mean_size(closed_form.squared_distances(differences, metric)) for metric in fixed]
    return _compact(closed_form.weighted_sum(prior[:-1] / sizes, fixed))


def _with_unit(state: MiniBatchState, differences: np.ndarray) -> MiniBatchState:
    largest = np.abs(differences).max()
    if largest == 0:
        return state
    if largest < 1e-100:
        raise ValueError("The pairs differ by less than 1e-100. Multiply the points by a constant.")
    unit = 2.0 ** round(np.log2(largest))
    return state | {"unit": unit, "fixed": _start_metric(state["given"], state["prior"], differences / unit)}


def _with_probes_filed(state: MiniBatchState) -> MiniBatchState:
    """Add the batch's probes, with their distances under the L that has not seen them."""
    probes, held_out, learned = [], [], None if state["learned"] is None else unpack(state["learned"])
    for kind in (0, 1):
        new = np.vstack([state["probes"][kind][:0], *state["new_probes"][kind]])
        distances = (
            np.full(len(new), np.nan) if learned is None else closed_form.squared_distances(new, learned)
        )
        # The older half of the stream was measured by an L that knew much less than today's.
        kept = int(np.clip(state["n_seen"][kind] // 2, _FEWEST_PROBES, _MOST_PROBES))
        probes.append(np.vstack([state["probes"][kind], new])[-kept:])
        held_out.append(np.concatenate([state["held_out"][kind], distances])[-kept:])
        # A sign that has dried up cannot be held out. After many pairs, having been seen matters little.
        if learned is not None and len(new) == 0 and state["n_seen"][kind] > len(learned):
            held_out[kind] = closed_form.squared_distances(probes[kind], learned)
    return state | {"probes": probes, "held_out": held_out, "new_probes": [(), ()]}
