"""A `RankingTML` of format 2, converted. It gives the answers that it gave, and goes on from their map.

Release 0.2 pickled a stream that nobody had read without its results. To give the same answers, this module
works them out as that release would have: by one last step and its own test, with its own constants.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from tml._core.maps import LinearMap
from tml._kernels.eigen import eigh
from tml._kernels.groups import chain_groups
from tml._numerics.linalg.statistics import unit_rows
from tml._numerics.runtime.threads import single_threaded_blas
from tml._ranking import maps, sample, stream
from tml._ranking.matches import ABSENT, Records, read_units, renumbered
from tml._ranking.results import Results, final_map, pair_distances
from tml._ranking.starts import even_mixture, likely_mixture

State = dict[str, Any]


def upgraded(state: Any) -> Any:
    """A stream of any format as it is kept now. A damaged one is left for the checks to name."""
    with suppress(KeyError, TypeError, ValueError, IndexError, AttributeError), single_threaded_blas():
        if "fitted" in state:
            return _converted(state)
    return state


def _converted(old: State) -> stream.Stream:
    width, results = old["fitted"].shape[2], old["results"] or _conclude(old)
    new = stream.begin(width, [], old["n_components"]) | {"n_seen": old["n_seen"]}
    new = stream.without_rows(new, results) | {"loss": old["loss"]}
    if old["descent"] is None:
        new |= {"start": old["start"], "sources": old["sources"], "source_weights": old["source_weights"]}
    if old["n_components"] is not None:
        new["corpus"] = old["fitted"].reshape(-1, width)
    unlearned = [*(_of_rows(rows, [0, 1, 2]) for _, rows in old["held_out"]), *_waiting(old)]
    new["waiting"] = tuple(sample.next_part(records, []) for records in unlearned)
    return new


@dataclass(frozen=True)
class _Pairs:
    """Distinct unit rows in the order of their fingerprints, and the groups that their matches form."""

    rows: np.ndarray
    matches: np.ndarray
    non_matches: np.ndarray
    groups: np.ndarray


def _conclude(state: State) -> Results:
    waiting = _waiting(state)
    state = _after_chunk(state, _joined(waiting)) if waiting else state
    share, width = _held_out_share(state["n_matches"]), state["fitted"].shape[2]
    parts = [np.empty((0, 3, width), np.float32), *(rows[lots < share] for lots, rows in state["held_out"])]
    held_out = _of_rows(np.concatenate(parts), [0, 1, 2])
    judged, linear, weights = _distinct(held_out), maps.view(state["start"]), state["source_weights"]
    if state["sources"]:
        linear, weights = _weigh_sources(state["sources"], judged)
    if (learner := state["descent"]) is not None and len(judged.matches) >= 12:
        learned = maps.view(learner["opening"]).then(
            LinearMap(learner["parts"][0][2], learner["parts"][1][2], 1.0)
        )
        options = [linear.then(_halved(learned)), linear.then(learned)]
        rows, log_ranks = _test(judged, judged.matches)
        before, *after = (log_ranks(option(rows)) for option in (linear, *options))
        gains = before - np.array(after)
        if (gains.mean(axis=1) > 3 * gains.std(axis=1, ddof=1) / np.sqrt(len(before)) + 1e-4).any():
            linear = options[gains.mean(axis=1).argmax()]
    kept = [held_out, _of_rows(state["fitted"], [0, 1]), _of_rows(state["non_matches"], [0, 2]), *waiting]
    return _results(linear, weights, _distinct(_joined(kept)), state["n_components"])


def _halved(linear: LinearMap) -> LinearMap:
    """The map halfway to the identity."""
    if linear.outward is None:
        return LinearMap((linear.inward + np.eye(len(linear.inward))) / 2)
    return LinearMap(linear.inward, linear.outward / 2, (1 + linear.diagonal) / 2)


def _results(linear: LinearMap, weights: np.ndarray, known: _Pairs, n_components: int | None) -> Results:
    generator, rows = np.random.default_rng(0), known.rows
    if n_components is not None:
        rows = rows[generator.permutation(len(rows))[: max(2048, 2 * n_components)]]
    linear = final_map(linear, rows, n_components)
    matches, others = (generator.permutation(pairs)[:512] for pairs in (known.matches, known.non_matches))
    if len(others) == 0:
        others = np.column_stack([matches[:, 0], np.roll(matches[:, 1], 1)])
        others = others[known.groups[others[:, 0]] != known.groups[others[:, 1]]]
    ends = [(known.rows[pairs[:, 0]], known.rows[pairs[:, 1]]) for pairs in (matches, others)]
    return Results(map=maps.stored(linear), source_weights=weights, distances=pair_distances(linear, ends))


def _after_chunk(state: State, records: Records) -> State:
    state, (table, triplets) = dict(state), (records.table, records.triplets)
    if state["sources"] and len((known := _distinct(records, cut=False)).matches):
        start, weights = _weigh_sources(state["sources"], known)
        state |= {"sources": [], "start": maps.stored(start), "source_weights": weights}
    rows, prints = read_units(table, np.arange(len(table)))
    others = triplets[triplets[:, 2] != ABSENT, ::2]
    if len(others):
        state["non_matches"] = np.concatenate([state["non_matches"], rows[others[:: -(-len(others) // 32)]]])[
            -128:
        ]
    places = np.flatnonzero(triplets[:, 1] != ABSENT)
    lots = (state["n_matches"] + 1 + np.arange(len(places))) * ((5**0.5 - 1) / 2) % 1
    state["n_matches"] += len(places)
    drawn = lots < _held_out_share(state["n_matches"])
    held_out = np.zeros((np.count_nonzero(drawn), 3, rows.shape[1]), np.float32)
    for own, (query, match, _) in zip(held_out, triplets[places[drawn]], strict=True):
        found = [query, match, *others[prints[others[:, 0]] == prints[query], 1][:1]]
        own[: len(found)] = rows[found]
    state["held_out"] = (*state["held_out"], (lots[drawn], held_out))
    return state | {"descent": _step(state, rows, prints, np.delete(triplets, places[drawn], axis=0))}


def _step(state: State, table: np.ndarray, table_prints: np.ndarray, triplets: np.ndarray) -> State | None:
    learner, width = state["descent"], table.shape[1]
    matches, non_matches = triplets[triplets[:, 1] != ABSENT, :2], triplets[triplets[:, 2] != ABSENT, ::2]
    matches = matches[:, ::-1] if learner is not None and learner["n_steps"] % 2 else matches
    named = np.concatenate([non_matches[:, 1], matches[:, 1], matches[:, 0], non_matches[:, 0]])
    prints, n_matches, n_others = table_prints[named], len(matches), len(non_matches)
    _, first, same = np.unique(prints, return_index=True, return_inverse=True)
    same, places, n_used = first[same], np.arange(len(named)), len(named) - n_others
    matches, non_matches = (
        pairs[(same[pairs[:, 0]] != same[pairs[:, 1]]) & prints[pairs].all(axis=1)]
        for pairs in (
            places[n_others:n_used].reshape(2, -1)[::-1].T,
            np.c_[places[n_used:], places[:n_others]],
        )
    )
    if len(matches) == 0:
        return learner
    rank, groups = min(max(width // 12, 32), 64), chain_groups(same[matches], len(named))[same[:n_used]]
    n_candidates = n_others + min(n_matches, 2 * rank)
    # How often each row counts against each match: as a candidate, and as its query's non-match.
    counts = 1.0 * ((groups != groups[matches[:, :1]]) & (places[:n_used] < n_candidates))
    match_of = np.full(len(named), ABSENT)
    match_of[same[matches[:, 0]]] = np.arange(len(matches))
    owners = match_of[same[non_matches[:, 0]]]
    np.add.at(counts, (owners[owners != ABSENT], non_matches[owners != ABSENT, 1]), 1)
    rows = maps.unit_images(maps.view(state["start"]), table[named[:n_used]])
    learner = learner or _first_learner(rows, rank)
    rows = maps.unit_images(maps.view(learner["opening"]), rows)
    gradients = _gradients(learner, rows, matches, counts, 1 / n_candidates)
    length = 0.4 * (min(width / 384, 1) * min(len(matches) / 128, 1)) ** 0.5
    parts = []
    for (weights, velocity, mean), gradient in zip(learner["parts"], gradients, strict=True):
        norm = np.linalg.norm(gradient)
        weights = weights - 0.7 * velocity - (length / norm if norm > 1e-12 else 0) * gradient
        parts.append(
            np.array([weights, velocity, mean + 4 / (4 + learner["n_steps"]) * (weights - mean)], np.float32)
        )
    return learner | {"parts": parts}


def _first_learner(rows: np.ndarray, rank: int) -> State:
    width, mean = rows.shape[1], rows.mean(axis=0, dtype=np.float64)
    opening, cosine = LinearMap.identity(width), min(float(mean @ mean), 1 - 1e-6)
    if cosine > 0.1:
        direction, kept = mean / np.linalg.norm(mean), np.sqrt((1 - cosine) / (9 * cosine))
        opening = LinearMap(direction[:, None], (kept - 1) * direction[None], 1.0)
    rows, random = (
        opening(rows).astype(np.float64),
        np.random.default_rng(0).normal(size=(width, min(rank, width))),
    )
    leading = rows.T @ (rows @ (rows.T @ (rows @ random)))
    inward = np.linalg.qr(leading + 1e-6 * (np.abs(leading).max() or 1.0) * random)[0]
    parts = [np.array([part, 0 * part, part], np.float32) for part in (inward, 0 * inward.T)]
    return {"opening": maps.stored(opening), "parts": parts, "n_steps": 0}


def _gradients(
    learner: State, rows: np.ndarray, matches: np.ndarray, counts: np.ndarray, floor: float
) -> list[np.ndarray]:
    (inward, outward), (queries, wanted) = (
        (part[0].astype(np.float64) for part in learner["parts"]),
        matches.T,
    )
    mapped, own = rows + rows @ inward @ outward, (np.arange(len(matches)), wanted)
    units = unit_rows(mapped)
    closeness = np.exp(12 * (units[queries] @ units.T - 1))
    slopes = counts * closeness
    slopes[own] += closeness[own]
    totals = slopes.sum(axis=1)
    chances, slopes = closeness[own] / totals, slopes / totals[:, None]
    slopes[own] -= 1
    slopes *= (12 * chances / (chances + floor))[:, None]
    pulls = slopes.T @ units[queries]
    pulls[queries] += slopes @ units
    pulls -= units * np.einsum("ij,ij->i", pulls, units)[:, None]
    pulls /= np.maximum(np.linalg.norm(mapped, axis=1, keepdims=True), 1e-10)
    evened = []
    for tall in (rows.T @ (pulls @ outward.T), pulls.T @ (rows @ inward)):
        values, vectors = eigh(tall.T @ tall)
        is_flat = not values.mean() > 1e-24
        evened.append(
            tall if is_flat else tall @ (vectors / np.sqrt(values / values.mean() + 0.1)) @ vectors.T
        )
    return [evened[0], evened[1].T]


def _test(known: _Pairs, held_out: np.ndarray) -> tuple[np.ndarray, Any]:
    """Rows to map, and a function of their images: each match's smoothed log rank, in both directions."""
    generator, groups = np.random.default_rng(0), known.groups
    is_large = np.bincount(groups)[groups] > 0.25 * len(groups)
    groups = np.where(is_large, len(groups) + np.arange(len(groups)), groups)
    sides = [
        generator.permutation(np.unique(side))[:1024] for side in np.r_[known.matches, known.non_matches].T
    ]
    hard = known.non_matches[np.isin(known.non_matches[:, 0], held_out), 1]
    sides[1] = np.union1d(sides[1], generator.permutation(hard)[:1024])
    used = np.unique(np.concatenate([held_out.ravel(), *sides]))
    groups, ends = groups[used], used.searchsorted(held_out).T

    def log_ranks(mapped: np.ndarray) -> np.ndarray:
        mapped, total = unit_rows(mapped), np.zeros(len(held_out))
        for (queries, wanted), rivals in zip((ends[::-1], ends), map(used.searchsorted, sides), strict=True):
            cosines = mapped[queries] @ mapped[rivals].T
            leads = cosines - np.einsum("ij,ij->i", mapped[queries], mapped[wanted])[:, None]
            ahead = 1 + np.tanh(leads / (0.5 * float(cosines.std()) + 1e-6))
            total += np.log1p((ahead * (groups[queries, None] != groups[rivals])).sum(axis=1) / 2)
        return total / 2

    return known.rows[used], log_ranks


def _weigh_sources(sources: list[maps.StoredMap], known: _Pairs) -> tuple[LinearMap, np.ndarray]:
    metrics = [LinearMap.identity(known.rows.shape[1]), *map(maps.view, sources)]
    if len(known.matches) == 0:
        return even_mixture(metrics, 0.5)
    rows, log_ranks = _test(known, np.random.default_rng(0).permutation(known.matches)[:512])
    return likely_mixture(metrics, rows, lambda mapped: -2 * float(log_ranks(mapped).sum()), (0.5, 0.9))


def _distinct(records: Records, cut: bool = True) -> _Pairs:
    rows, prints = read_units(records.table, np.arange(len(records.table)))
    _, first, places = np.unique(prints, return_index=True, return_inverse=True)
    triplets = np.append(np.where(prints == 0, ABSENT, places), ABSENT)[records.triplets]
    lists = [
        np.unique(pairs[(pairs[:, 0] != pairs[:, 1]) & (pairs != ABSENT).all(axis=1)], axis=0)
        for pairs in (triplets[:, :2], triplets[:, ::2])
    ]
    named, places = renumbered(np.concatenate(lists).ravel())
    matches, non_matches = np.split(places.reshape(-1, 2), [len(lists[0])])
    groups = chain_groups(matches, len(named))
    if cut and (sizes := np.bincount(groups)).max(initial=0) > max(len(named) / 2, 64):
        inside = groups == sizes.argmax()
        groups = np.where(inside, _communities(matches[inside[matches[:, 0]]], len(named)), groups)
    return _Pairs(rows[first[named]], matches, non_matches, groups)


def _communities(matches: np.ndarray, n_rows: int) -> np.ndarray:
    """Label propagation, in which half of the rows move in each round."""
    generator, labels = np.random.default_rng(0), np.arange(n_rows)
    rows, partners = np.concatenate([matches, matches[:, ::-1]]).T
    for _ in range(24):
        moves = (generator.random(n_rows) < 0.5)[rows]
        keys, votes = np.unique(rows[moves] * n_rows + labels[partners[moves]], return_counts=True)
        voters, offered = np.divmod(keys, n_rows)
        noisy, most = votes + generator.random(len(votes)), np.zeros(n_rows)
        np.maximum.at(most, voters, noisy)
        wins = noisy == most[voters]
        labels[voters[wins]] = offered[wins]
    return labels


def _held_out_share(n_matches: int) -> float:
    return min(1 / 8, 512 / max(n_matches, 1))


def _waiting(state: State) -> list[Records]:
    return [Records(*part) for part in state["waiting"]]


def _of_rows(rows: np.ndarray, columns: list[int]) -> Records:
    triplets = np.full((len(rows), 3), ABSENT)
    triplets[:, columns] = np.arange(len(rows) * len(columns)).reshape(rows.shape[:2])
    return Records(rows.reshape(-1, rows.shape[2]), triplets)


def _joined(parts: list[Records]) -> Records:
    starts = np.cumsum([0, *(len(part.table) for part in parts[:-1])])
    triplets = [
        np.where(part.triplets == ABSENT, ABSENT, part.triplets + start)
        for part, start in zip(parts, starts, strict=True)
    ]
    return Records(np.concatenate([part.table for part in parts]), np.concatenate(triplets))
