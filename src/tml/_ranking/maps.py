"""Linear maps of rows, held as a multiple of the identity plus low rank wherever that is smaller."""

from typing import Annotated, Any, TypedDict

import numpy as np

from tml._kernels.eigen import eigh
from tml._kernels.sphere import onto_sphere


class Map(TypedDict):
    """x becomes keep x + x inward outward. Without `outward` it becomes x inward, and `keep` is 0."""

    keep: float
    inward: Annotated[np.ndarray, "float[d, *]"]
    outward: Annotated[np.ndarray, "float[*, d]"] | None


def identity(width: int) -> Map:
    return Map(keep=1.0, inward=np.zeros((width, 0)), outward=np.zeros((0, width)))


def dense(matrix: np.ndarray) -> Map:
    return Map(keep=0.0, inward=matrix, outward=None)


def padded(linear: Map) -> Map:
    """The map, with zeros after its outputs where they are fewer than its inputs."""
    width, n_outputs = linear["inward"].shape
    if linear["outward"] is not None or n_outputs >= width or linear["keep"]:
        return linear
    return Map(keep=0.0, inward=linear["inward"], outward=np.eye(n_outputs, width))


def cast(linear: Map, dtype: Any) -> Map:
    inward, outward = linear["inward"], linear["outward"]
    return Map(
        keep=float(linear["keep"]),
        inward=np.ascontiguousarray(inward, dtype),
        outward=None if outward is None else np.ascontiguousarray(outward, dtype),
    )


def apply(linear: Map, rows: np.ndarray) -> np.ndarray:
    """The mapped rows, in the precision of `rows`."""
    linear = cast(linear, rows.dtype)
    mapped = rows @ linear["inward"]
    if linear["outward"] is not None:
        mapped = np.dot(mapped, linear["outward"])  # `@` has a slow path for rank 1.
    if linear["keep"]:
        mapped += linear["keep"] * rows
    return mapped


def unit_images(linear: Map, rows: np.ndarray) -> np.ndarray:
    """Float32 unit rows, mapped and at unit length again."""
    if linear["inward"].size == 0:
        return rows
    mapped = apply(linear | {"keep": 0.0}, rows)
    onto_sphere(mapped, rows, linear["keep"])
    return mapped


def matrix_of(linear: Map) -> np.ndarray:
    """A new matrix that rows are multiplied by from the right."""
    if linear["outward"] is None:
        return linear["inward"].copy()
    matrix = linear["inward"] @ linear["outward"]
    matrix[np.diag_indices_from(matrix)] += linear["keep"]
    return matrix


def chain(first: Map, second: Map) -> Map:
    """`first`, then `second`."""
    first, second = cast(first, np.float64), cast(second, np.float64)
    if first["outward"] is None:
        return dense(apply(second, first["inward"]))
    if second["outward"] is None:
        matrix = second["inward"]
        return dense(first["keep"] * matrix + first["inward"] @ (first["outward"] @ matrix))
    inward = np.hstack([first["inward"], second["inward"]])
    outward = np.vstack([apply(second, first["outward"]), first["keep"] * second["outward"]])
    return _smallest(Map(keep=first["keep"] * second["keep"], inward=inward, outward=outward))


def part_of(linear: Map, share: float) -> Map:
    """The map that lies this share of the way from the identity."""
    if linear["outward"] is None:
        return dense(share * linear["inward"] + (1 - share) * np.eye(len(linear["inward"])))
    return Map(
        keep=1 + share * (linear["keep"] - 1), inward=linear["inward"], outward=share * linear["outward"]
    )


def root_of_mixture(maps: list[Map], weights: np.ndarray) -> Map:
    """The symmetric map whose metric is the weighted sum of theirs."""
    width = len(maps[0]["inward"])
    spans = [m["inward"] for m in maps] + [m["outward"].T for m in maps if m["outward"] is not None]
    # Outside these spans every metric is a multiple of the identity.
    narrow = sum(span.shape[1] for span in spans) < width
    basis = np.linalg.qr(np.hstack(spans))[0].T if narrow else np.eye(width)
    core = np.zeros((len(basis), len(basis)))
    for linear, weight in zip(maps, weights, strict=True):
        mapped = apply(linear, basis)
        core += weight * (mapped @ mapped.T)
    values, vectors = eigh(core)
    keep, directions = float(np.sqrt(weights @ [m["keep"] ** 2 for m in maps])), vectors.T @ basis
    changes = np.sqrt(np.maximum(values, 0)) - keep
    return _smallest(Map(keep=keep, inward=directions.T, outward=changes[:, None] * directions))


def check_map(linear: Map, n_outputs: int) -> None:
    """Raise ValueError if the two parts of a stored map do not fit each other."""
    if linear["inward"].shape[1] != (n_outputs if linear["outward"] is None else len(linear["outward"])):
        raise ValueError("the parts of a map do not fit each other.")
    if linear["outward"] is None and linear["keep"] != 0:
        raise ValueError("a dense map keeps a part of its rows.")


def _smallest(linear: Map) -> Map:
    width, rank = linear["inward"].shape
    return dense(matrix_of(linear)) if 2 * rank >= width else linear
