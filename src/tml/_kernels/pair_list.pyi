import numpy as np

def squared_distances(rows: np.ndarray, pairs: np.ndarray, out: np.ndarray) -> None: ...
def links_by_row(pairs: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]: ...
def forces(
    rows: np.ndarray, starts: np.ndarray, links: np.ndarray, strengths: np.ndarray, first: int, stop: int
) -> np.ndarray: ...
def hinge(
    distances: np.ndarray,
    signed_weights: np.ndarray,
    anchors: np.ndarray,
    margin: float,
    smoothing: float,
    slopes: np.ndarray,
    strengths: np.ndarray,
) -> tuple[float, float, float, float]: ...
