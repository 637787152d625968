import threading
import time

import pytest

from tml._numerics.threads import ordered_map, share_out, stop_if_abandoned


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
