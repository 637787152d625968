"""The ranking's maps, each dense or a diagonal plus low rank: stored, applied, composed and mixed."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Self, TypedDict

import numpy as np

from tml._core.maps import LinearMap
from tml._kernels.eigen import eigh
from tml._kernels.sphere import onto_sphere
from tml._numerics.linalg.psd import narrow_factor
from tml._ranking.matches import Matches, Side

_MOST_KEPT_VALUES = 2**22  # A side with more is mapped again each time that it is read.


class StoredMap(TypedDict):
    """A `LinearMap` as a model's state holds it."""

    keep: float | Annotated[np.ndarray, "float[d]"]  # Its `diagonal`.
    inward: Annotated[np.ndarray, "float[d, *]"]
    outward: Annotated[np.ndarray, "float[*, d]"] | None


@dataclass(frozen=True)
class SearchMap:
    """What becomes of unit queries and of unit documents. Only a bridge adds an `offset` to the queries."""

    queries: LinearMap
    documents: LinearMap
    offset: np.ndarray | None = None

    @classmethod
    def shared(cls, linear: LinearMap) -> Self:
        return cls(linear, linear)

    def then(self, linear: LinearMap, moves_documents: bool = True) -> "SearchMap":
        queries = self.queries.then(linear)
        offset = None if self.offset is None else linear(self.offset[None])[0]
        if not moves_documents:
            return SearchMap(queries, self.documents, offset)
        documents = queries if self.documents is self.queries else self.documents.then(linear)
        return SearchMap(queries, documents, offset)

    def map_queries(self, rows: np.ndarray) -> np.ndarray:
        return unit_images(self.queries, rows, self.offset)

    def map_documents(self, rows: np.ndarray) -> np.ndarray:
        return unit_images(self.documents, rows)

    def applied_to(self, known: Matches) -> Matches:
        """The same matches, whose rows are mapped as they are read."""
        queries = replace(
            known.queries, mapping=partial(unit_images, _single(self.queries), offset=self.offset)
        )
        documents = replace(known.documents, mapping=partial(unit_images, _single(self.documents)))
        return replace(known, queries=queries, documents=documents)


def mapped_once(known: Matches) -> Matches:
    """The same matches, ready to be read many times."""

    def ready(side: Side) -> Side:
        return (
            Side.of_units(side.read(), side.prints) if len(side) * side.width <= _MOST_KEPT_VALUES else side
        )

    return replace(known, queries=ready(known.queries), documents=ready(known.documents))


def view(stored: StoredMap) -> LinearMap:
    return LinearMap(stored["inward"], stored["outward"], stored["keep"])


def stored(linear: LinearMap) -> StoredMap:
    return StoredMap(keep=linear.diagonal, inward=linear.inward, outward=linear.outward)


def check_map(linear: StoredMap, n_outputs: int) -> None:
    """Raise ValueError if the two parts of a stored map do not fit each other."""
    (width, rank), outward = linear["inward"].shape, linear["outward"]
    if (rank, n_outputs) != ((rank, rank) if outward is None else outward.shape):
        raise ValueError("the parts of a map do not fit each other.")
    if (outward is None or width != n_outputs) and (np.ndim(linear["keep"]) or linear["keep"]):
        raise ValueError("a map that is dense or not square keeps a part of its rows.")


def padded(linear: StoredMap) -> StoredMap:
    """The map, with zeros after its outputs where they are fewer than its inputs."""
    width, n_outputs = linear["inward"].shape
    if linear["outward"] is not None or n_outputs >= width or np.any(linear["keep"]):
        return linear
    return linear | {"outward": np.eye(n_outputs, width)}


def is_diagonal(linear: LinearMap) -> bool:
    return linear.inward.size == 0


def is_identity(linear: LinearMap) -> bool:
    return is_diagonal(linear) and np.ndim(linear.diagonal) == 0


def unit_images(linear: LinearMap, rows: np.ndarray, offset: np.ndarray | None = None) -> np.ndarray:
    """Float32 unit rows, mapped and at unit length again."""
    if is_identity(linear):
        return rows
    is_even = np.ndim(linear.diagonal) == 0
    mapped = (LinearMap(linear.inward, linear.outward) if is_even else linear)(rows)
    if offset is not None:
        mapped += offset
    keep = linear.diagonal if is_even else 0.0
    onto_sphere(mapped, rows if keep else mapped, keep)
    return mapped


def _single(linear: LinearMap) -> LinearMap:
    """In float32, so that no reading converts it again."""
    outward = None if linear.outward is None else np.ascontiguousarray(linear.outward, np.float32)
    return LinearMap(np.ascontiguousarray(linear.inward, np.float32), outward, linear.diagonal)


def root_of_mixture(maps: list[LinearMap], weights: np.ndarray) -> LinearMap:
    """A square map whose metric is the weighted sum of theirs."""
    if any(np.ndim(linear.diagonal) for linear in maps):
        factors = [weight**0.5 * linear.matrix() for linear, weight in zip(maps, weights, strict=True)]
        return LinearMap(narrow_factor(np.hstack(factors)))
    width = len(maps[0].inward)
    spans = [m.inward for m in maps] + [m.outward.T for m in maps if m.outward is not None]
    # Outside these spans every metric is a multiple of the identity.
    narrow = sum(span.shape[1] for span in spans) < width
    basis = np.linalg.qr(np.hstack(spans))[0].T if narrow else np.eye(width)
    core = np.zeros((len(basis), len(basis)))
    for linear, weight in zip(maps, weights, strict=True):
        mapped = linear(basis)
        core += weight * (mapped @ mapped.T)
    values, vectors = eigh(core)
    diagonal, directions = float(np.sqrt(weights @ [m.diagonal**2 for m in maps])), vectors.T @ basis
    changes = np.sqrt(np.maximum(values, 0)) - diagonal
    return LinearMap(directions.T, changes[:, None] * directions, diagonal).dense_if_smaller()
