"""The softmax pass, counted as 6 n² d flops, RankingTML's stream, and SearchAdapter at scale."""

import time
import tracemalloc
from functools import partial

import numpy as np
import pytest
from sklearn.preprocessing import normalize

from tml import RankingTML, SearchAdapter
from tml._ranking import softmax, tuning
from tml._ranking.batches import Batch


def problem(n, d=128):
    """n candidates, then a query for each."""
    rng, ids = np.random.default_rng(0), np.arange(2 * n, dtype=np.int32)
    rows = np.float32(normalize(np.tile(rng.normal(size=(n, d)), (2, 1)) + rng.normal(size=(2 * n, d))))
    return rows, Batch(rows, ids, n, np.arange(n + 1), np.arange(n), np.ones(n))


def softmax_pass(rows, batch, n_threads):
    return softmax.softmax_pass(rows, batch, tuning.SHARPNESS, tuning.DOUBT, True, n_threads)


def in_numpy(rows):
    candidates, queries = np.split(rows, 2)
    shares = np.exp(tuning.SHARPNESS * (queries @ candidates.T - 1))
    shares /= shares.sum(axis=1, keepdims=True)
    own, floor = shares.diagonal().copy(), tuning.DOUBT / len(shares)
    shares[np.diag_indices_from(shares)] -= 1
    weights = (tuning.SHARPNESS * own / (own + floor))[:, None]
    gradient = np.vstack([shares.T @ (weights * queries), weights * (shares @ candidates)])
    return -np.log(own + floor).sum(), gradient


def test_softmax_pass(race, size):
    rows, batch = problem(size(8_000, 200))
    side, count = size(2000, 20), 3  # As many flops, to within 3%.
    left, right = np.ones((2, side, side), np.float32)
    race.speedup(
        lambda: softmax_pass(rows, batch, 1),
        lambda: [left @ right for _ in range(count)],
        "float32 gemm",
        goal=0.65,
    )


def test_softmax_pass_beside_numpy(race, size):
    rows, batch = problem(size(8_000, 200))
    ours, plain = race.speedup(lambda: softmax_pass(rows, batch, 1), lambda: in_numpy(rows), "NumPy", goal=1)
    assert ours[0] == pytest.approx(plain[0], rel=1e-4)
    np.testing.assert_allclose(ours[1], plain[1], atol=1e-3)


def test_softmax_pass_on_two_threads(race, size):
    data = problem(size(8_000, 200))
    two, one = race.on_two_threads(lambda: softmax_pass(*data, 2), lambda: softmax_pass(*data, 1), goal=1.7)
    np.testing.assert_equal(two, one)


def streamer(d, n_pairs):
    """A function that streams same-class pairs of up to 7,700 rows, and reads the result."""
    rng, n_rows = np.random.default_rng(0), 77 * min(100, n_pairs // 100)
    X = np.tile(rng.standard_normal((77, d), np.float32), (n_rows // 77, 1))
    X += 2 * rng.standard_normal(X.shape, np.float32)

    def batches():
        for start in range(0, n_pairs, 10_000):
            first = rng.integers(n_rows, size=min(10_000, n_pairs - start))
            yield np.column_stack([first, (first + 77 * rng.integers(1, n_rows // 77, len(first))) % n_rows])

    return lambda: RankingTML(preprocessor=X).fit_stream(batches()).transform(X[:1])


def test_streamed_pair(race, size):
    n_pairs = size(100_000, 300)
    race.gemm_cost(streamer(384, n_pairs), 384**2 * n_pairs, "d² gemm flops' time for each pair", goal=7)


def test_wide_stream(race, size):
    n_pairs = size(30_000, 200)
    race.speedup(
        streamer(size(3072, 96), n_pairs),
        streamer(size(768, 24), n_pairs),
        "a quarter of the width",
        goal=1 / 6,
    )


@pytest.mark.parametrize(("d", "lengths"), [(3072, (10**4, 10**5)), (32, (3 * 10**5, 10**7))])
def test_memory_of_a_stream(race, size, d, lengths):
    """Even the shorter stream fills the buffer."""
    peaks = []
    for n_pairs in lengths:
        stream = streamer(size(d, 8), size(n_pairs, 200))
        tracemalloc.start()
        stream()
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    race.record(peaks[1], "MB above the data", at_most=500)
    race.record(peaks[1] / peaks[0], "times the memory of a shorter stream", at_most=1.25)


def search_task(documents, n_matches):
    """Fills the table. Each query is its document, with noise that is loudest in a few columns."""
    rng, (n_rows, d) = np.random.default_rng(0), documents.shape
    for start in range(0, n_rows, 10_000):
        documents[start : start + 10_000] = rng.standard_normal((min(10_000, n_rows - start), d), np.float32)
    wanted, noise = rng.choice(n_rows, n_matches, replace=False), np.where(np.arange(d) < d // 16, 20, 3)
    queries = documents[wanted] + np.float32(noise) * rng.standard_normal((n_matches, d), np.float32)
    return queries, documents, np.column_stack([np.arange(n_matches), wanted])


def test_adapter_on_a_memory_map(race, size, tmp_path):
    shape = size(1_000_000, 2000), size(384, 32)
    task = search_task(np.memmap(tmp_path / "documents", np.float32, "w+", shape=shape), size(100_000, 200))
    tracemalloc.start()
    start = time.perf_counter()
    adapter = SearchAdapter(n_threads=1).fit(*task)
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert adapter.report_["gain"] > 0
    race.record(seconds, "seconds", at_most=60)
    race.record(peak / 1e6, "MB above the data", at_most=1000)


def test_wide_adapter(race, size):
    tasks = [
        search_task(np.empty((size(4000, 200), d), np.float32), size(2000, 100))
        for d in size((6144, 1536), (64, 16))
    ]
    wide, narrow = (partial(SearchAdapter(n_threads=1).fit, *task) for task in tasks)
    race.speedup(wide, narrow, "a quarter of the width", goal=1 / 6)
