"""The cache behind `python -m bench.accuracy papers`."""

import pytest

from bench.accuracy.papers.cells import Cell, run


def test_an_interrupted_run_resumes_where_it_stopped(tmp_path):
    calls = []

    def measure(suite, task, method, split, quick):
        calls.append(split)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return {"square": split**2}

    cells = [Cell(measure, "suite", "a → b", "method", split) for split in range(4)]
    with pytest.raises(KeyboardInterrupt):
        run(cells, tmp_path, n_jobs=1)
    assert [result["square"] for result in run(cells, tmp_path, n_jobs=1).values()] == [0, 1, 4, 9]
    run(cells[:1], tmp_path, n_jobs=1, fresh=True)
    assert calls == [0, 1, 2, 2, 3, 0]
