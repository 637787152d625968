import numpy as np

def rank_one_steps(
    metric: np.ndarray, differences: np.ndarray, signs: np.ndarray, learning_rate: float, margin: float
) -> tuple[np.ndarray, np.ndarray]: ...
