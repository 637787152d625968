"""Preconditioned L-BFGS with its line search."""
from cython cimport auto_pickle, floating
from libc.math cimport fabs
from libc.string cimport memcpy
from scipy.linalg.cython_blas cimport daxpy, saxpy

from blas cimport blas_int, dot

import numpy as np

cdef double SUFFICIENT_DECREASE = 1e-4, ROUNDING = 1e-14
cdef enum:
    MOST_BACKTRACKS = 20
    MOST_SLOTS = 32


@auto_pickle(False)
cdef class Objective:
    """A smooth function of a vector. A compiled subclass is minimised without the GIL."""

    cdef int evaluate(self, bint single, const void* point, void* gradient, double* value) except -1 nogil:
        raise NotImplementedError

    def __call__(self, point):
        """The value, and the gradient in the precision of the point."""
        cdef bint single = point.dtype == np.float32
        point = np.ascontiguousarray(point, np.float32 if single else np.float64)
        if point.shape != (self.size,):
            raise ValueError(f"Expected a point of {self.size} entries.")
        gradient = np.empty_like(point)
        cdef const unsigned char[::1] given = point.view(np.uint8)
        cdef unsigned char[::1] out = gradient.view(np.uint8)
        cdef double value = 0
        with nogil:
            self.evaluate(single, &given[0], &out[0], &value)
        return value, gradient


@auto_pickle(False)
cdef class _Function(Objective):
    """A Python function that returns the value and the gradient."""
    cdef object function

    def __init__(self, function, size):
        self.function, self.size = function, size

    cdef int evaluate(self, bint single, const void* point, void* gradient, double* value) except -1 nogil:
        with gil:
            if single:
                value[0] = call(self.function, <const float*>point, <float*>gradient, self.size)
            else:
                value[0] = call(self.function, <const double*>point, <double*>gradient, self.size)
        return 0


cdef double call(function, const floating* point, floating* gradient, Py_ssize_t n) except? -1:
    copy = np.empty(n, np.float32 if floating is float else np.float64)
    cdef floating[::1] entries = copy
    memcpy(&entries[0], point, n * sizeof(floating))
    value, entries = function(copy)
    if entries.shape[0] != n:
        raise ValueError("The gradient must be as long as the point.")
    memcpy(gradient, &entries[0], n * sizeof(floating))
    return value


cdef inline void add_multiple(blas_int n, double weight, const floating* a, floating* out) noexcept nogil:
    cdef blas_int one = 1
    cdef floating multiple = <floating>weight
    if floating is double:
        daxpy(&n, &multiple, <double*>a, &one, out, &one)
    else:
        saxpy(&n, &multiple, <float*>a, &one, out, &one)


cdef struct Memory:
    # The rows of `steps`, `changes` and `curvatures` (step · change) that are in use, oldest first.
    Py_ssize_t capacity, count
    Py_ssize_t slots[MOST_SLOTS]
    double* curvatures


cdef void find_direction(
    Py_ssize_t n, const floating* gradient, const floating* scaling, const floating* steps,
    const floating* changes, const Memory* memory, floating* direction,
) noexcept nogil:
    """Minus the inverse Hessian times `gradient`, from the diagonal guess `scaling`."""
    cdef Py_ssize_t i, slot, age
    cdef floating size = 1
    cdef double weight
    cdef double[MOST_SLOTS] weights
    if memory.count:
        slot = memory.slots[memory.count - 1]
        for i in range(n):
            direction[i] = changes[slot * n + i] * scaling[i]
        size = <floating>(memory.curvatures[slot] / dot(n, changes + slot * n, direction))
    for i in range(n):
        direction[i] = -gradient[i]
    for age in range(memory.count - 1, -1, -1):
        slot = memory.slots[age]
        weights[age] = dot(n, steps + slot * n, direction) / memory.curvatures[slot]
        add_multiple(n, -weights[age], changes + slot * n, direction)
    for i in range(n):
        direction[i] *= size * scaling[i]
    for age in range(memory.count):
        slot = memory.slots[age]
        weight = weights[age] - dot(n, changes + slot * n, direction) / memory.curvatures[slot]
        add_multiple(n, weight, steps + slot * n, direction)


cdef Py_ssize_t take_slot(Memory* memory) noexcept nogil:
    """The oldest if all are in use, and else the lowest free one. It becomes the newest."""
    cdef Py_ssize_t age, slot = memory.slots[0]
    cdef unsigned long long used = 0
    if memory.count == memory.capacity:
        memory.count -= 1
        for age in range(memory.count):
            memory.slots[age] = memory.slots[age + 1]
    else:
        for age in range(memory.count):
            used |= 1ULL << memory.slots[age]
        slot = 0
        while used >> slot & 1:
            slot += 1
    memory.slots[memory.count] = slot
    memory.count += 1
    return slot


cdef Py_ssize_t run(
    Objective objective, const floating* scaling, floating* steps, floating* changes, Memory* memory,
    Py_ssize_t budget, floating* work,
) except -1 nogil:
    """`work` holds five vectors. The first is the start, and is left holding the end."""
    cdef Py_ssize_t n = objective.size, used = 1, i, slot, _
    cdef floating* point = work
    cdef floating* gradient = work + n
    cdef floating* trial = work + 2 * n
    cdef floating* trial_gradient = work + 3 * n
    cdef floating* step = work + 4 * n
    cdef double value = 0, trial_value = 0, slope, rise, shrink, curvature
    objective.evaluate(floating is float, point, gradient, &value)
    while used < budget:
        find_direction(n, gradient, scaling, steps, changes, memory, step)
        slope = dot(n, step, gradient)
        for _ in range(MOST_BACKTRACKS if slope < 0 else 0):
            for i in range(n):
                trial[i] = point[i] + step[i]
            objective.evaluate(floating is float, trial, trial_gradient, &trial_value)
            used += 1
            rise = trial_value - value
            if rise <= SUFFICIENT_DECREASE * slope + ROUNDING * fabs(value):
                break
            # The minimum of the parabola through both values; NaN takes the shortest step.
            shrink = slope / (2 * (slope - rise))
            shrink = min(shrink, 0.5) if shrink > 0.1 else 0.1
            for i in range(n):
                step[i] *= <floating>shrink
            slope *= shrink
        else:
            memory.count = 0
            break
        for i in range(n):
            gradient[i] = trial_gradient[i] - gradient[i]
        curvature = dot(n, step, gradient)
        if curvature > 1e-200:
            slot = take_slot(memory)
            memcpy(steps + slot * n, step, n * sizeof(floating))
            memcpy(changes + slot * n, gradient, n * sizeof(floating))
            memory.curvatures[slot] = curvature
        point, trial, gradient, trial_gradient, value = trial, point, trial_gradient, gradient, trial_value
    if point != work:
        memcpy(work, point, n * sizeof(floating))
    return used


def descend(
    objective, const floating[::1] start, const floating[::1] scaling, floating[:, ::1] steps,
    floating[:, ::1] changes, double[::1] curvatures, list slots, Py_ssize_t budget,
):
    """Descend for about `budget` evaluations. Returns the point, the evaluations made, and the new `slots`.

    `objective` is an `Objective`, or a function that returns the value and the gradient. `slots` lists the
    rows of `steps`, `changes` and `curvatures` that are remembered, oldest first. The rows are overwritten.
    """
    cdef Py_ssize_t n = start.shape[0], age, used
    cdef Memory memory
    memory.capacity, memory.count = curvatures.shape[0], len(slots)
    if not n == scaling.shape[0] == steps.shape[1] == changes.shape[1] < 2**31:
        raise ValueError("Expected vectors of one length, below 2³¹.")
    if not 0 < memory.capacity == steps.shape[0] == changes.shape[0] <= MOST_SLOTS:
        raise ValueError(f"Expected room for 1 to {MOST_SLOTS} steps.")
    if len(set(slots) & set(range(memory.capacity))) != memory.count:
        raise ValueError("The slots must be distinct rows of the memory.")
    if n == 0:
        return np.array(start), 1, []
    cdef Objective compiled = objective if isinstance(objective, Objective) else _Function(objective, n)
    if compiled.size != n:
        raise ValueError(f"Expected a point of {compiled.size} entries.")
    memory.curvatures, memory.slots[0] = &curvatures[0], 0
    for age in range(memory.count):
        memory.slots[age] = slots[age]
    cdef floating[:, ::1] work = np.empty((5, n), np.float32 if floating is float else np.float64)
    work[0, :] = start
    with nogil:
        used = run(compiled, &scaling[0], &steps[0, 0], &changes[0, 0], &memory, budget, &work[0, 0])
    return np.array(work[0]), used, [memory.slots[age] for age in range(memory.count)]
