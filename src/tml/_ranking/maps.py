"""The ranking's maps, each dense or a multiple of the identity plus low rank: stored, shrunk and mixed."""

from typing import Annotated, TypedDict

import numpy as np

from tml._core.maps import LinearMap
from tml._kernels.eigen import eigh
from tml._kernels.sphere import onto_sphere


class StoredMap(TypedDict):
    """A `LinearMap` as a stream's state holds it."""

    keep: float  # Its `diagonal`.
    inward: Annotated[np.ndarray, "float[d, *]"]
    outward: Annotated[np.ndarray, "float[*, d]"] | None


def view(stored: StoredMap) -> LinearMap:
    return LinearMap(stored["inward"], stored["outward"], float(stored["keep"]))


def stored(linear: LinearMap) -> StoredMap:
    return StoredMap(keep=linear.diagonal, inward=linear.inward, outward=linear.outward)


def check_map(linear: StoredMap, n_outputs: int) -> None:
    """Raise ValueError if the two parts of a stored map do not fit each other."""
    if linear["inward"].shape[1] != (n_outputs if linear["outward"] is None else len(linear["outward"])):
        raise ValueError("the parts of a map do not fit each other.")
    if linear["outward"] is None and linear["keep"] != 0:
        raise ValueError("a dense map keeps a part of its rows.")


def padded(linear: StoredMap) -> StoredMap:
    """The map, with zeros after its outputs where they are fewer than its inputs."""
    width, n_outputs = linear["inward"].shape
    if linear["outward"] is not None or n_outputs >= width or linear["keep"]:
        return linear
    return linear | {"outward": np.eye(n_outputs, width)}


def unit_images(linear: LinearMap, rows: np.ndarray) -> np.ndarray:
    """Float32 unit rows, mapped and at unit length again."""
    if linear.inward.size == 0:
        return rows
    mapped = LinearMap(linear.inward, linear.outward)(rows)
    onto_sphere(mapped, rows, linear.diagonal)
    return mapped


def part_of(linear: LinearMap, share: float) -> LinearMap:
    """The map that lies this share of the way from the identity."""
    if linear.outward is None:
        return LinearMap(share * linear.inward + (1 - share) * np.eye(len(linear.inward)))
    return LinearMap(linear.inward, share * linear.outward, 1 + share * (linear.diagonal - 1))


def root_of_mixture(maps: list[LinearMap], weights: np.ndarray) -> LinearMap:
    """The symmetric map whose metric is the weighted sum of theirs."""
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
