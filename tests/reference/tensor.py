"""A stand-in for a PyTorch tensor in bfloat16 that tracks gradients. NumPy can read neither."""

import numpy as np


class Tensor:
    def __init__(self, values, tracks_gradients=True, size=2):
        self._values, self._tracks_gradients, self._size = np.float32(values), tracks_gradients, size
        self.shape, self.ndim = self._values.shape, self._values.ndim

    def __array__(self, dtype=None, copy=None):
        return self.numpy()

    def numpy(self):
        if self._tracks_gradients or self._size == 2:
            raise RuntimeError("NumPy cannot read this tensor.")
        return self._values

    def detach(self):
        return Tensor(self._values, False, self._size)

    def float(self):
        return Tensor(self._values, self._tracks_gradients, 4)

    def cpu(self):
        return self

    def to_dense(self):
        return self

    def is_floating_point(self):
        return True

    def element_size(self):
        return self._size
