import numpy as np

def hinge_block(
    rows: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    columns: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    hinge: tuple[float, float, float, float],
    triangle: bool,
    forward: np.ndarray,
    backward: np.ndarray | None,
    tiles: tuple[int, int, int, int, bool],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
