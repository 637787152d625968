import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tml._numerics.runtime.threads import (
    map_rows,
    ordered_map,
    product,
    share_out,
    single_threaded_blas,
    standing_helpers,
    stop_if_abandoned,
)


def test_jobs_run_side_by_side_and_return_in_order():
    meeting = threading.Barrier(2, timeout=30)

    def work(job):
        meeting.wait()
        return job**2

    assert share_out(work, range(6), 2) == [0, 1, 4, 9, 16, 25]


def test_work_within_a_job_starts_no_threads():
    def work(_):
        def where(_):
            return threading.get_ident()

        return {where(0), *share_out(where, range(4), 2), *ordered_map(where, range(4), 2)}

    assert [len(threads) for threads in share_out(work, range(2), 2)] == [1, 1]


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_ends_the_other_jobs(failing):
    meeting, finished = threading.Barrier(2, timeout=30), []

    def work(job):
        meeting.wait()
        if job == failing:
            raise KeyError(job)
        for _ in range(3000):
            stop_if_abandoned()
            time.sleep(0.01)
        finished.append(job)

    with pytest.raises(KeyError):
        share_out(work, range(2), 2)
    assert not finished


def test_no_more_results_are_held_than_allowed():
    drawn = []

    def tasks():
        for task in range(20):
            drawn.append(task)
            yield task

    assert max(len(drawn) - done for done in ordered_map(abs, tasks(), 4, most_held=2)) == 2


def test_standing_helpers_end_with_their_block():
    before = threading.active_count()
    with standing_helpers():
        share_out(time.sleep, [0.01] * 2, 2)
        assert threading.active_count() == before + 1
    assert threading.active_count() == before


@given(n=st.integers(0, 3000), d=st.integers(1, 200), n_threads=st.integers(2, 3))
def test_shared_rows_give_the_plain_result(n, d, n_threads):
    X = np.random.default_rng(0).normal(size=(n, d))
    factor = np.random.default_rng(1).normal(size=(d, 90))
    with single_threaded_blas():
        assert_array_equal(product(X, factor, n_threads), product(X, factor, 1))
    assert_allclose(product(X, factor, n_threads), X @ factor, atol=1e-11)
    assert_array_equal(map_rows(np.abs, X, n_threads), np.abs(X))
