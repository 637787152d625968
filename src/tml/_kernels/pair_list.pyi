import numpy as np

def squared_distances(rows: np.ndarray, pairs: np.ndarray, out: np.ndarray) -> None: ...
def add_forces(rows: np.ndarray, pairs: np.ndarray, strengths: np.ndarray, out: np.ndarray) -> None: ...
def hinge(
    distances: np.ndarray,
    signed_weights: np.ndarray,
    anchors: np.ndarray,
    margin: float,
    smoothing: float,
    slopes: np.ndarray,
    strengths: np.ndarray,
) -> tuple[float, float, float, float]: ...
