import numpy as np

def kernel_matrix(
    first: np.ndarray,
    first_sides: np.ndarray,
    second: np.ndarray,
    second_sides: np.ndarray,
    constants: tuple[float, float],
) -> np.ndarray: ...
def solve_kernel(
    points: np.ndarray,
    in_source: np.ndarray,
    constants: tuple[float, float],
    noise: np.ndarray,
    targets: np.ndarray,
    n_held_out: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
