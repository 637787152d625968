"""Learning from a stream, through a buffer that is shuffled and learned from whenever it is full.

When it is full depends only on the records so far, and no state is changed once made. So the result does not
depend on how the caller cuts the stream, and any state can be read, stored or abandoned.

The state also keeps an even sample of all the matches. It holds the held-out queries, and it is there to
learn from if the stream is sorted over a longer stretch than the buffer can shuffle.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Annotated, TypedDict

import numpy as np

from tml._core.maps import LinearMap
from tml._ranking import descent, fit, maps, sample, tuning
from tml._ranking.batches import BatchSize, batches
from tml._ranking.descent import Descent
from tml._ranking.folds import find_topics, make_folds
from tml._ranking.holdout import FEWEST_HELD_OUT, choose, validation_set
from tml._ranking.maps import SearchMap, StoredMap
from tml._ranking.matches import Matches, Records, corpus_sample
from tml._ranking.results import MOST_ROWS, Results, final_map, sample_distances
from tml._ranking.sample import Part
from tml._ranking.starts import choose_start, is_mostly_learned

# The buffer is full at this many records, or at so many values in its distinct rows.
_MOST_RECORDS, _MOST_VALUES, _FEWEST_ROWS = 2**17, 2**24, 2048
_LARGEST_SAMPLE = 8192  # Pairs.
_MOST_PARTS = 32  # That wait, before they are joined.
_QUERIES = 512  # In a step. Longer steps spread its fixed cost.
_FULL_PACE_QUERIES = 128  # A step on fewer is shorter.
_MATCHES_PER_CLOSING_STEP, _JUDGED_QUERIES = 32, 2560
# The rank grows with the width between these limits, and so do a step's candidates.
_LOWEST_RANK, _HIGHEST_RANK, _WIDTH_PER_RANK, _CANDIDATES_PER_RANK = 32, 64, 12, 2
_ENOUGH_FOR_A_THRESHOLD = 64  # Matches, to replace those from before a fit's end or a save.


class Stream(TypedDict):
    sources: list[StoredMap]  # Until they are weighed.
    start: StoredMap
    source_weights: Annotated[np.ndarray, "float[*]"]
    descent: Descent | None  # None until enough queries have come to choose the start.
    n_seen: int
    n_waiting: int
    waiting: tuple[Part, ...]
    sample: Part
    held_out_share: float
    corpus: Annotated[np.ndarray, "float[*, d]"]  # Some rows of the whole table, to shorten vectors by.
    # Those of the results, when the stream last let go of its rows.
    earlier_distances: Annotated[np.ndarray, "float[2, *]"]
    loss: float
    n_components: int | None
    results: Results | None


def begin(width: int, sources: list[StoredMap], n_components: int | None) -> Stream:
    return Stream(
        sources=sources,
        start=maps.stored(LinearMap.identity(width)),
        source_weights=np.empty(0),
        descent=None,
        n_seen=0,
        n_waiting=0,
        waiting=(),
        sample=sample.nothing(width),
        held_out_share=sample.FIRST_HELD_OUT_SHARE,
        corpus=np.empty((0, width), np.float32),
        earlier_distances=np.empty((2, 0)),
        loss=float("nan"),  # Of the latest buffer.
        n_components=n_components,
        results=None,
    )


def without_rows(state: Stream, learned: Results) -> Stream:
    """A stream with the same results, which goes on from their map."""
    return begin(_width(state), [], state["n_components"]) | {
        "start": learned["map"],
        "source_weights": learned["source_weights"],
        "n_seen": state["n_seen"],
        "earlier_distances": learned["distances"],
        "results": learned,
    }


def n_pairs_seen(state: Stream) -> int:
    return state["n_seen"]


def running_loss(state: Stream) -> float:
    return state["loss"]


def _with_corpus(state: Stream, records: Records) -> Stream:
    """Under `n_components`, a stream that has sampled the table, whose rows the records need not name."""
    if state["n_components"] is None or len(state["corpus"]) or not records.is_whole_table:
        return state
    return state | {"corpus": corpus_sample(records.table, MOST_ROWS).read()}


def after_fit(state: Stream, records: Records, known: Matches, n_threads: int, report: fit.Report) -> Stream:
    """A stream that has seen `records`, which are `known`, all at once, and starts from what they taught."""
    state = _with_corpus(state, records)
    start, weights = choose_start(state["sources"], known)
    linear = _fitted(
        known,
        known,
        fit.whitened_plan(SearchMap.shared(start), is_mostly_learned(weights)),
        n_threads,
        report,
    )
    results = _results(state, linear, weights, known)
    return without_rows(state, results) | {
        "start": maps.stored(linear),
        "n_seen": len(records),
        "corpus": state["corpus"] if state["n_components"] is None else _rows_to_shorten_by(state, known),
    }


def advance(state: Stream, records: Records) -> Iterator[Stream]:
    """Yield valid states on the way through `records`. The last one has seen them all."""
    state, stride = _with_corpus(state, records) | {"start": maps.padded(state["start"])}, _sample_size(state)
    while len(records):
        room = stride - state["n_waiting"] % stride
        part, records = records[:room], records[room:]
        waiting = (*state["waiting"], sample.next_part(part, state["waiting"]))
        state = state | {
            "n_seen": state["n_seen"] + len(part),
            "n_waiting": state["n_waiting"] + len(part),
            "waiting": (sample.joined(waiting),) if len(waiting) > _MOST_PARTS else waiting,
            "results": None,
        }
        n_rows = sum(len(own["rows"]) for own in waiting)
        if len(part) == room and (state["n_waiting"] >= _MOST_RECORDS or n_rows >= _most_rows(state)):
            state = _after_buffer(state)
        yield state


def conclude(state: Stream) -> Results:
    """The results, were the stream to end here."""
    is_shuffled = len(state["sample"]["pairs"]) == 0
    state = _after_buffer(state, is_last=True)
    known, start = sample.matches_of(state["sample"]), maps.view(state["start"])
    linear, held_out = start, sample.held_out(known, state["held_out_share"])
    if state["descent"] is not None and len(held_out) >= FEWEST_HELD_OUT:
        learners, mapped = [state["descent"]], SearchMap.shared(start).applied_to(known)
        if not is_shuffled and (training := mapped.without(known.queries.prints[held_out])).n_matches:
            n_steps = min(tuning.CLOSING_STEPS, math.ceil(training.n_matches / _MATCHES_PER_CLOSING_STEP))
            learners.append(_descend(None, training, n_steps)[0])
        options = [LinearMap.identity(_width(state)), *map(descent.learned_map, learners)]
        validation = validation_set(mapped, held_out)
        if best := choose([validation.scores(SearchMap.shared(option)) for option in options]):
            linear = start.then(options[best])
    found, earlier = _results(state, linear, state["source_weights"], known), state["earlier_distances"]
    if found["distances"].shape[1] < min(earlier.shape[1], _ENOUGH_FOR_A_THRESHOLD):
        found["distances"] = earlier
    return found


def check_state(state: Stream) -> None:
    """Raise ValueError if a stored stream disagrees with itself in a way that its declared shapes allow."""
    width, learner = _width(state), state["descent"]
    sample.check_parts(state["waiting"])
    sample.check_parts([state["sample"]])
    maps.check_map(maps.padded(state["start"]), width)
    if state["results"] is not None:
        maps.check_map(state["results"]["map"], state["n_components"] or width)
    if learner is not None:
        shapes = [part.shape[1:] for part in learner["parts"]]
        fit_together = len(shapes) == 2 and shapes[0][0] == width and shapes[1] == shapes[0][::-1]
        if not (fit_together and learner["n_steps"] >= 0 and 0 < learner["sharpness"] < np.inf):
            raise ValueError("the stream's weights do not fit each other.")


def _width(state: Stream) -> int:
    return state["corpus"].shape[1]


def _most_rows(state: Stream) -> int:
    return max(_MOST_VALUES // _width(state), _FEWEST_ROWS)


def _sample_size(state: Stream) -> int:
    """It is also the number of records after which the buffer is looked at."""
    return min(_most_rows(state) // 4, _LARGEST_SAMPLE)


def _fitted(known: Matches, judged: Matches, plan: fit.Plan, n_threads: int, report: fit.Report) -> LinearMap:
    """From `known`, as far along the plan as folds of `judged` say."""
    assert plan.start is not None
    folds = make_folds(judged, find_topics(plan.start.applied_to(judged)))
    return fit.refit(known, fit.best_stage(folds, plan, n_threads, report), n_threads, report).queries


def _after_buffer(state: Stream, is_last: bool = False) -> Stream:
    whole = sample.joined([state["sample"], *state["waiting"]])
    known, n_earlier = sample.matches_of(whole), len(state["sample"]["pairs"])
    share = sample.lowered(state["held_out_share"], known)
    kept = sample.thinned(known, share, _sample_size(state))
    state = state | {"n_waiting": 0, "waiting": (), "sample": kept, "held_out_share": share}
    held_out = known.queries.prints[sample.held_out(known, share)]
    if state["descent"] is None:
        if len(known.asked) < FEWEST_HELD_OUT and not is_last:
            return state
        state = _started(state, known)
    elif n_earlier:
        known = sample.matches_of(
            whole | {"pairs": whole["pairs"][n_earlier:], "grades": whole["grades"][n_earlier:]}
        )
    training = SearchMap.shared(maps.view(state["start"])).applied_to(known.without(held_out))
    if training.n_matches == 0:
        return state
    n_steps = training.n_matches / _QUERIES
    if state["descent"] is None:
        n_steps = max(n_steps, min(training.n_matches / _FULL_PACE_QUERIES, tuning.FIRST_STEPS))
    learner, loss = _descend(state["descent"], training, math.ceil(n_steps))
    return state | {"descent": learner, "loss": loss}


def _started(state: Stream, known: Matches) -> Stream:
    """With its start chosen and whitened."""
    start, weights = maps.view(state["start"]), state["source_weights"]
    is_learned = not maps.is_diagonal(start)
    if state["sources"] or maps.is_identity(start):
        start, found = choose_start(state["sources"], known)
        weights, is_learned = found if state["sources"] else weights, is_mostly_learned(found)
    shared = SearchMap.shared(start)
    plan = replace(
        fit.whitened_plan(shared, is_learned),
        opening=partial(fit.whitened, shared, rank=_HIGHEST_RANK),
        descends=False,
    )
    # Some of the queries are enough to say whether whitening helps.
    judged = known[known.pairs[:, 0] % math.ceil(max(len(known.queries), 1) / _JUDGED_QUERIES) == 0]
    start = _fitted(known, judged, plan, 1, lambda **figures: None)
    return state | {"sources": [], "start": maps.stored(start), "source_weights": weights}


def _descend(learner: Descent | None, training: Matches, n_steps: int) -> tuple[Descent, float]:
    """The learner after so many steps, and their mean loss. None begins a new one."""
    rank = min(max(training.queries.width // _WIDTH_PER_RANK, _LOWEST_RANK), _HIGHEST_RANK)
    size = BatchSize(_QUERIES, _QUERIES, _CANDIDATES_PER_RANK * rank)
    if n_steps * _QUERIES > 1.5 * len(training.asked):
        training = maps.mapped_once(training)
    drawn = batches(training, size, np.random.default_rng(0 if learner is None else learner["n_steps"]))
    learner, losses = learner or descent.begin(next(drawn), rank, moves_documents=True), []
    for batch in islice(drawn, n_steps):
        learner, loss = descent.step(learner, batch, 1, min(batch.n_queries / _FULL_PACE_QUERIES, 1) ** 0.5)
        losses.append(loss)
    return learner, float(np.mean(losses))


def _rows_to_shorten_by(state: Stream, known: Matches) -> np.ndarray:
    n_rows = max(MOST_ROWS // 2, state["n_components"] or 0)
    return np.vstack([state["corpus"], known.queries.sample(n_rows), known.documents.sample(n_rows)])


def _results(state: Stream, linear: LinearMap, weights: np.ndarray, known: Matches) -> Results:
    start, n_components = state["start"], state["n_components"]
    n_reached = None if np.any(start["keep"]) else start["inward"].shape[1]
    rows = state["corpus"] if n_components is None else _rows_to_shorten_by(state, known)
    linear = final_map(linear, rows, n_components, n_reached)
    return Results(map=maps.stored(linear), source_weights=weights, distances=sample_distances(linear, known))
