"""The InfoNCE loss by query: its matches against all candidates, in a softmax over cosines.

A match with the grade g and the share s among N candidates costs −g log(s + DOUBT g / N), where a query's
grades sum to 1. That floor lets wrong matches fade.
"""

import numpy as np

from tml._kernels.softmax import scratch_size, softmax_block
from tml._numerics.runtime.threads import ordered_map
from tml._numerics.runtime.tiling import Buffers, in_place_length
from tml._ranking.batches import Batch

_STRIP, _PANEL, _LARGE_DEPTH = 256, 64, 512
# Few tasks spread the cost of adding their gradients. A task of the most products takes about 0.1 s.
_N_TASKS, _FEWEST_PRODUCTS, _MOST_PRODUCTS = 8, 2**26, 2**30


def softmax_pass(
    rows: np.ndarray, batch: Batch, sharpness: float, doubt: float, moves_documents: bool, n_threads: int
) -> tuple[float, np.ndarray]:
    """The summed loss of the batch, were these its float32 unit rows, and its gradient in them."""
    n_queries, width = batch.n_queries, rows.shape[1]
    is_worth_two = n_queries * batch.n_candidates * width >= _FEWEST_PRODUCTS
    height = min(_STRIP, -(-n_queries // 2) if is_worth_two else n_queries)
    depth = min(in_place_length(_PANEL * width) // 4 * 4, 96)
    tile = (height, _PANEL, depth) if depth >= 16 else (height, height, _LARGE_DEPTH)
    each = height * batch.n_candidates * width
    n_strips = min(
        max(-(-n_queries // (height * _N_TASKS)), _FEWEST_PRODUCTS // 2 // each), _MOST_PRODUCTS // each
    )
    length = height * max(n_strips, 1)
    strips = Buffers(1, scratch_size(height, batch.n_candidates, width), rows.dtype)
    gradients = Buffers(len(rows), width, rows.dtype)

    def task(top: int) -> tuple[float, np.ndarray]:
        scratch, gradient = strips.take(1), gradients.zeros(len(rows))
        loss = softmax_block(
            rows,
            batch.ids,
            batch.n_candidates,
            batch.first_query + top,
            (batch.starts[top : top + length + 1], batch.listed, batch.shares),
            (sharpness, doubt / batch.n_candidates),
            moves_documents,
            tile,
            scratch[0],
            gradient,
        )
        strips.give_back(scratch)
        return loss, gradient

    if n_queries <= length:
        return task(0)
    total, summed = 0.0, np.zeros(rows.shape, np.float32)
    for loss, gradient in ordered_map(task, range(0, n_queries, length), n_threads):
        total += loss
        summed += gradient
        gradients.give_back(gradient)
    return total, summed
