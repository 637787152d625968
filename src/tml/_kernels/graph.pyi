import numpy as np

def symmetric_graph(
    squared: np.ndarray, neighbors: np.ndarray, sharpness: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
