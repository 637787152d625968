"""The maps that have a closed form: whitening by the matches, and a bridge between two embedding models."""

import numpy as np

from tml._core.maps import LinearMap
from tml._kernels.eigen import eigh
from tml._ranking import tuning
from tml._ranking.maps import SearchMap
from tml._ranking.matches import Matches

# Past this width, a map keeps to so many directions, so that time and memory grow only with the width.
WIDEST_DENSE = 1024
_MOST_MATCHES, _MOST_VALUES = 8192, 2**24  # Of the sample that a scatter is taken from.


def whitening(known: Matches, rank: int) -> LinearMap:
    """Shrinks the directions in which matches differ, and the two sides' means, which say nothing of a row.

    For n matches of d features, C is the covariance of their differences and c its mean eigenvalue. With the
    means q and p, the map is (I + (C + q qᵀ + p pᵀ) / (c max(RIDGE, d / n)))^(−½).
    It changes at most `rank` directions.
    """
    queries, documents = _sample(known)
    (n_matches, width), means = queries.shape, np.array([queries.mean(axis=0), documents.mean(axis=0)])
    gaps = queries - documents - (means[0] - means[1])
    # The floor is for matches that differ by one and the same vector.
    size = max(float(np.vdot(gaps, gaps)), 1e-10 * n_matches) / width
    ridge = max(tuning.RIDGE, width / n_matches) * size
    return shrinking(np.vstack([gaps, n_matches**0.5 * means]), ridge, rank)


def shrinking(rows: np.ndarray, ridge: float, rank: int) -> LinearMap:
    """(I + rowsᵀ rows / ridge)^(−½), within about the `rank` leading directions of the rows."""
    basis = main_directions(rows, rank) if 2 * min(rank, len(rows)) < rows.shape[1] else None
    within = np.asarray(rows if basis is None else rows @ basis.astype(rows.dtype), np.float64)
    values, vectors = eigh(within.T @ within)
    vectors = vectors if basis is None else basis @ vectors
    changes = (1 + np.maximum(values, 0) / ridge) ** -0.5 - 1
    return LinearMap(vectors, changes[:, None] * vectors.T, 1.0).dense_if_smaller()


def main_directions(rows: np.ndarray, rank: int) -> np.ndarray:
    """At most `rank` orthonormal columns near the leading principal directions, by two power steps."""
    if len(rows) <= rank:
        # Not by QR, whose first column would be a user's row, and end up in a saved map.
        return np.linalg.svd(rows.T.astype(np.float64), full_matrices=False)[0]
    basis = np.random.default_rng(0).normal(size=(rows.shape[1], min(rank, rows.shape[1])))
    for _ in range(2):
        basis = np.linalg.qr((rows.T @ (rows @ basis.astype(rows.dtype))).astype(np.float64))[0]
    return basis


def bridge(known: Matches) -> SearchMap:
    """Turns the queries onto their documents: orthogonal Procrustes between the two centred sides.

    As far as the two models disagree, it also whitens the queries and adds less of the documents' mean. So
    it undoes a rotation exactly.
    """
    (queries, query_mean), (documents, document_mean) = (
        (rows - rows.mean(axis=0), rows.mean(axis=0, dtype=np.float64)) for rows in _sample(known)
    )
    identity, spread = LinearMap.identity(len(document_mean)), float(np.vdot(documents, documents))
    inward, outward = _procrustes(queries, documents)
    turned = queries @ inward.astype(np.float32)
    if not (turned.any() and spread > 0):
        return SearchMap(LinearMap(inward, 0 * outward), identity, document_mean)
    overlap = float(np.vdot(turned, documents @ outward.T.astype(np.float32)))
    own_spread = float(np.vdot(turned, turned))
    misfit = float(np.clip(2 - 2 * overlap / (spread * own_spread) ** 0.5, 1e-12, 1))
    ridge = own_spread / len(document_mean) / (tuning.BRIDGE_WHITENING * misfit)
    evening = shrinking(turned, ridge, turned.shape[1])
    scale = (spread / np.square(evening(turned), dtype=np.float64).sum()) ** 0.5
    linear = LinearMap(scale * evening(inward), outward).dense_if_smaller()
    offset = (1 - tuning.BRIDGE_MEAN_LOSS * misfit) * document_mean - linear(query_mean[None])[0]
    return SearchMap(linear, identity, offset)


def _procrustes(queries: np.ndarray, documents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two factors of the rotation that best aligns the rows, within the directions that they span."""
    basis = main_directions(queries, WIDEST_DENSE) if queries.shape[1] > WIDEST_DENSE else None
    within = queries if basis is None else queries @ basis.astype(np.float32)
    left, sizes, right = np.linalg.svd((within.T @ documents).astype(np.float64), full_matrices=False)
    rank = max(int(np.count_nonzero(sizes > 1e-6 * sizes[0])), 1)
    return left[:, :rank] if basis is None else basis @ left[:, :rank], right[:rank]


def _sample(known: Matches) -> tuple[np.ndarray, np.ndarray]:
    width = max(known.queries.width, known.documents.width)
    return known.sample(min(_MOST_MATCHES, max(_MOST_VALUES // width, 2 * WIDEST_DENSE)))
