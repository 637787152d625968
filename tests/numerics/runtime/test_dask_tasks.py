import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tml._numerics.runtime import memory
from tml._numerics.runtime.dask_tasks import map_row_blocks, sum_row_blocks

X = np.random.default_rng(0).normal(size=(200, 6))
WEIGHTS = np.arange(200.0)
TABLES = {
    "local": X,
    "even chunks": da.from_array(X, chunks=(9, 6)),
    "split columns and an empty chunk": da.from_array(X, chunks=((50, 0, 150), (2, 4))),
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_blocks_meet_their_own_part_of_aligned_arrays(table, monkeypatch):
    monkeypatch.setattr(memory, "_BLOCK_VALUES", 100)
    count, total = sum_row_blocks(lambda rows, w: (len(rows), w @ rows), table, WEIGHTS, n_threads=2)
    assert count == len(X)
    assert_allclose(total, WEIGHTS @ X)
    assert_allclose(map_row_blocks(lambda rows, w: rows[:, 0] * w, table, WEIGHTS), X[:, 0] * WEIGHTS)
