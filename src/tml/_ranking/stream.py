"""Learning from a stream: one step for each chunk, whose ends depend only on the position in the stream.

Records short of a chunk wait in the state, and no state is changed once made. So the result does not depend
on how the caller cuts the stream, and any state can be read, stored or abandoned.
"""

from collections.abc import Iterator
from typing import Annotated, Any, TypedDict

import numpy as np

from tml._core.maps import LinearMap
from tml._kernels.groups import chain_groups
from tml._numerics.runtime.memory import Rows
from tml._ranking import descent, fit, maps, tuning
from tml._ranking.descent import Descent
from tml._ranking.holdout import MOST_HELD_OUT, significant_best, validation_set, weigh_sources
from tml._ranking.maps import StoredMap
from tml._ranking.matches import ABSENT, Records, distinct_matches, joined, read_units, row_prints
from tml._ranking.results import Results, make_results
from tml._ranking.softmax import make_batch

# A chunk's matches: short chunks learn fast at first, and long ones spread the fixed cost of a step.
_FEWEST_MATCHES, _MOST_MATCHES, _GROWTH = 128, 512, 1 / 8
_CHUNK_RECORDS = 1024  # It also ends here, however few of them are matches.
# The rank grows with the width between these limits, and a chunk's first matches are its candidates.
_LOWEST_RANK, _HIGHEST_RANK, _WIDTH_PER_RANK, _CANDIDATES_PER_RANK = 32, 64, 12, 2
_LARGEST_HELD_OUT_SHARE = 1 / 8
_MOST_PARTS = 16  # Of the held-out matches, before they are joined and thinned.
_KEPT_NON_MATCHES = 128
_ENOUGH_FOR_A_THRESHOLD = 64  # Matches, to replace those from before a save.
_GOLDEN = (5**0.5 - 1) / 2

Waiting = tuple[Annotated[np.ndarray, "float[*, d]"], Annotated[np.ndarray, "int[*, 3]"]]
# Sampling keys from 0 to 1, and unit triplets whose non-match is zero if none is known.
HeldOut = tuple[Annotated[np.ndarray, "float[n]"], Annotated[np.ndarray, "float[n, 3, d]"]]


class Stream(TypedDict):
    sources: list[StoredMap]  # Until they are weighed.
    start: StoredMap
    source_weights: Annotated[np.ndarray, "float[*]"]
    descent: Descent | None
    n_seen: int
    n_matches: int  # In whole chunks.
    waiting: tuple[Waiting, ...]
    held_out: tuple[HeldOut, ...]
    fitted: Annotated[np.ndarray, "float[*, 2, d]"]  # Some of the matches that `fit` saw.
    non_matches: Annotated[np.ndarray, "float[*, 2, d]"]  # The latest.
    # Those of the results when the stream was saved without its rows.
    earlier_distances: Annotated[np.ndarray, "float[2, *]"]
    loss: float
    n_components: int | None
    results: Results | None


def begin(width: int, sources: list[StoredMap], n_components: int | None) -> Stream:
    none = np.empty((0, 2, width), np.float32)
    return Stream(
        sources=sources,
        start=maps.stored(LinearMap.identity(width)),
        source_weights=np.empty(0),
        descent=None,
        n_seen=0,
        n_matches=0,
        waiting=(),
        held_out=(),
        fitted=none,
        non_matches=none,
        earlier_distances=np.empty((2, 0)),
        loss=0.0,
        n_components=n_components,
        results=None,
    )


def without_rows(state: Stream, learned: Results) -> Stream:
    """A stream with the same results, which goes on from their map."""
    return begin(state["fitted"].shape[2], [], state["n_components"]) | {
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


def upgraded(state: Any) -> Any:
    """A stream of any format as it is kept now. A damaged one is left for the checks to name."""
    return {"earlier_distances": np.empty((2, 0))} | state if isinstance(state, dict) else state


def after_fit(state: Stream, records: Records, n_threads: int, report: fit.Report) -> Stream:
    """A stream that has seen `records` all at once, and starts from what they taught."""
    known = distinct_matches(records)
    start, weights = weigh_sources(state["sources"], known)
    learned = fit.learn(known, start, n_threads, report)
    generator = np.random.default_rng(0)
    return state | {
        "sources": [],
        "start": maps.stored(learned),
        "source_weights": weights,
        "n_seen": len(records),
        "fitted": known.rows[generator.permutation(known.matches)[:MOST_HELD_OUT]],
        "non_matches": known.rows[generator.permutation(known.non_matches)[:_KEPT_NON_MATCHES]],
        "results": make_results(learned, weights, known, state["n_components"]),
    }


def advance(state: Stream, records: Records) -> Iterator[Stream]:
    """Yield a valid state after each chunk of `records`. The last one has seen them all."""
    state = state | {"start": maps.padded(state["start"])}
    while len(records):
        waiting = [triplets[:, 1] for _, triplets in state["waiting"]]
        coming = np.concatenate([*waiting, records.triplets[:_CHUNK_RECORDS, 1]])
        wanted = min(max(int(_GROWTH * state["n_matches"]), _FEWEST_MATCHES), _MOST_MATCHES)
        end = min(int(np.cumsum(coming != ABSENT).searchsorted(wanted)) + 1, _CHUNK_RECORDS)
        count = end - sum(map(len, waiting))
        if count < 1:
            raise ValueError("The stream's state is corrupt: more pairs wait than a chunk holds.")
        part, records = records[:count], records[count:]
        state = state | {"n_seen": state["n_seen"] + len(part), "results": None}
        if waiting or len(part) < count:
            own = part.compact()
            state["waiting"] = (*state["waiting"], (own.table, own.triplets))
        if len(part) == count:
            state = _after_chunk(state, _waiting(state) if waiting else part)
        yield state


def check_state(state: Stream) -> None:
    """Raise ValueError if a stored stream disagrees with itself in a way that its declared shapes allow."""
    width, learner = state["fitted"].shape[2], state["descent"]
    for table, triplets in state["waiting"]:
        if not ((triplets >= ABSENT) & (triplets < len(table))).all():
            raise ValueError("a waiting pair names a row that is not there.")
    maps.check_map(maps.padded(state["start"]), width)
    if state["results"] is not None:
        maps.check_map(state["results"]["map"], state["n_components"] or width)
    if learner is not None:
        maps.check_map(learner["opening"], width)
        shapes = [part.shape[1:] for part in learner["parts"]]
        if (
            len(shapes) != 2
            or shapes[0][0] != width
            or shapes[1] != shapes[0][::-1]
            or learner["n_steps"] < 0
        ):
            raise ValueError("the stream's weights do not fit each other.")


def _after_chunk(state: Stream, records: Records) -> Stream:
    state = state | {"waiting": ()}
    if state["sources"] and len((known := distinct_matches(records, cut_overgrown=False)).matches):
        start, weights = weigh_sources(state["sources"], known)
        state |= {"sources": [], "start": maps.stored(start), "source_weights": weights}
    non_matches = records.triplets[records.triplets[:, 2] != ABSENT, ::2]
    if len(non_matches):
        latest = _read_pairs(records.table, non_matches[:: -(-4 * len(non_matches) // _KEPT_NON_MATCHES)])
        state["non_matches"] = np.concatenate([state["non_matches"], latest])[-_KEPT_NON_MATCHES:]
    state, records = _hold_out(state, records)
    return _after_step(state, records)


def _hold_out(state: Stream, records: Records) -> tuple[Stream, Records]:
    """Hold out an even sample of the whole stream: the matches whose keys lie under a falling threshold."""
    places = np.flatnonzero(records.triplets[:, 1] != ABSENT)
    keys = (state["n_matches"] + 1 + np.arange(len(places))) * _GOLDEN % 1
    n_matches, parts = state["n_matches"] + len(places), state["held_out"]
    drawn = keys < _held_out_share(n_matches)
    if drawn.any():
        parts = (*parts, (keys[drawn], _with_non_matches(records, places[drawn])))
        records = records[np.delete(np.arange(len(records)), places[drawn])]
    state = state | {"n_matches": n_matches, "held_out": parts}
    if len(parts) > _MOST_PARTS:
        state["held_out"] = (_held_out(state),)
    return state, records


def _with_non_matches(records: Records, places: np.ndarray) -> np.ndarray:
    """Those matches as triplets, each with a non-match of its query from this chunk."""
    rows = np.zeros((len(places), 3, records.table.shape[1]), np.float32)
    rows[:, :2] = _read_pairs(records.table, records.triplets[places, :2])
    others = records.triplets[records.triplets[:, 2] != ABSENT]
    if len(others):
        asked, owners = (row_prints(records.table, part[:, 0]) for part in (records.triplets[places], others))
        equal = asked[:, None] == owners
        found = equal.any(axis=1)
        rows[found, 2] = read_units(records.table, others[equal.argmax(axis=1)[found], 2])[0]
    return rows


def _held_out_share(n_matches: int) -> float:
    return min(_LARGEST_HELD_OUT_SHARE, MOST_HELD_OUT / max(n_matches, 1))


def _held_out(state: Stream) -> HeldOut:
    none = np.empty(0), np.empty((0, 3, state["fitted"].shape[2]), np.float32)
    share, parts = _held_out_share(state["n_matches"]), [none, *state["held_out"]]
    keys, pairs = zip(*((keys[keys < share], pairs[keys < share]) for keys, pairs in parts), strict=True)
    return np.concatenate(keys), np.concatenate(pairs)


def _after_step(state: Stream, records: Records) -> Stream:
    """The two ends of the matches take turns as the candidates, which halves the work."""
    learner, triplets = state["descent"], records.triplets
    matches, non_matches = triplets[triplets[:, 1] != ABSENT, :2], triplets[triplets[:, 2] != ABSENT, ::2]
    if learner is not None and learner["n_steps"] % 2:
        matches = matches[:, ::-1]
    # Non-matches come first, so that the candidates are a run, and the non-matches' queries last.
    named = np.concatenate([non_matches[:, 1], matches[:, 1], matches[:, 0], non_matches[:, 0]])
    n_matches, n_others = len(matches), len(non_matches)
    rows, prints = read_units(records.table, named)
    # From here on a row is its place in `rows`, and `same` is one place for all the rows that equal it.
    order = prints.argsort(kind="stable")
    same = order[prints[order].searchsorted(prints)]
    places, n_used = np.arange(len(named)), len(named) - n_others
    matches = places[n_others:n_used].reshape(2, -1)[::-1].T
    non_matches = np.column_stack([places[n_used:], places[:n_others]])
    matches, non_matches = (
        pairs[(same[pairs[:, 0]] != same[pairs[:, 1]]) & prints[pairs].all(axis=1)]
        for pairs in (matches, non_matches)
    )
    if len(matches) == 0:
        return state
    if len(non_matches):  # Each goes to a query that equals its own, if the chunk has one.
        query_of = np.full(len(named), ABSENT)
        query_of[same[matches[:, 0]]] = matches[:, 0]
        non_matches[:, 0] = query_of[same[non_matches[:, 0]]]
    groups = chain_groups(same[matches], len(named))[same[:n_used]]
    rank = min(max(rows.shape[1] // _WIDTH_PER_RANK, _LOWEST_RANK), _HIGHEST_RANK)
    batch = make_batch(groups, n_others + min(n_matches, _CANDIDATES_PER_RANK * rank), matches, non_matches)
    rows = maps.unit_images(maps.view(state["start"]), rows[:n_used])
    learner = learner or descent.begin(rows, rank)
    length = descent.step_length(rows.shape[1]) * min(len(matches) / _FEWEST_MATCHES, 1) ** 0.5
    learner, loss = descent.step(learner, rows, batch, length, 1, evenly=True)
    return state | {
        "descent": learner,
        "loss": loss + (state["loss"] - loss) * (1 - learner["n_steps"] ** -0.5),
    }


def conclude(state: Stream) -> Results:
    """The results, were the stream to end here."""
    waiting = [_waiting(state)] if state["waiting"] else []
    if waiting:
        state = _after_chunk(state, waiting[0])
    held_out, linear, weights = _held_out(state)[1], maps.view(state["start"]), state["source_weights"]
    validated = distinct_matches(_as_records(held_out, [0, 1, 2]))
    if state["sources"]:  # No match has come yet.
        linear, weights = weigh_sources(state["sources"], validated)
    if state["descent"] is not None and len(validated.matches):
        validation = validation_set(validated, validated.matches)
        learned = descent.learned_map(state["descent"])
        options = [linear.then(maps.part_of(learned, share)) for share in tuning.SHARES]
        before, *after = (validation.scores(option(validation.rows)) for option in (linear, *options))
        if (winner := significant_best(np.array(after) - before)) is not None:
            linear = options[winner]
    samples = [
        _as_records(held_out, [0, 1, 2]),
        _as_records(state["fitted"], [0, 1]),
        _as_records(state["non_matches"], [0, 2]),
    ]
    known = distinct_matches(joined(samples + waiting))
    start, earlier = state["start"], state["earlier_distances"]
    n_reached = start["inward"].shape[1] if start["keep"] == 0 else None
    found = make_results(linear, weights, known, state["n_components"], n_reached)
    if found["distances"].shape[1] < min(earlier.shape[1], _ENOUGH_FOR_A_THRESHOLD):
        found["distances"] = earlier
    return found


def _waiting(state: Stream) -> Records:
    return joined([Records(*part) for part in state["waiting"]])


def _read_pairs(table: Rows, pairs: np.ndarray) -> np.ndarray:
    return read_units(table, pairs.ravel())[0].reshape(len(pairs), 2, -1)


def _as_records(rows: np.ndarray, columns: list[int]) -> Records:
    triplets = np.full((len(rows), 3), ABSENT)
    triplets[:, columns] = np.arange(len(rows) * len(columns)).reshape(rows.shape[:2])
    return Records(rows.reshape(-1, rows.shape[2]), triplets)
