"""Rows to unit length, their gradient back again, and a step along it."""
from cython cimport floating
from libc.stdint cimport int64_t

import numpy as np


cdef extern from "sphere.h" nogil:
    void round_unit(const double*, const double*, Py_ssize_t, float*, double*)
    void add_and_scale(float*, const float*, float, Py_ssize_t, float*)
    void across(float*, const float*, float, Py_ssize_t)
    void move(const float*, const float*, Py_ssize_t, float, float, float, float*)


def gather_units(const floating[:, ::1] table, const int64_t[::1] named, const double[::1] key):
    """The named rows at unit length in float32, and their products with `key`. A zero row stays zero.

    Equal values give equal bits, whatever their place and the precision of the table.
    """
    cdef Py_ssize_t n = named.shape[0], d = table.shape[1], i, j
    cdef const floating* row
    if key.shape[0] != d or d == 0:
        raise ValueError("Expected a key as wide as the rows.")
    for i in range(n):
        if not 0 <= named[i] < table.shape[0]:
            raise ValueError(f"Row {named[i]} is out of range.")
    units, prints = np.empty((n, d), np.float32), np.empty(n)
    cdef float[:, ::1] unit_view = units
    cdef double[::1] print_view = prints, copy = np.empty(d)
    cdef double* widened = &copy[0]
    with nogil:
        for i in range(n):
            row = &table[named[i], 0]
            for j in range(d):
                widened[j] = row[j]
            round_unit(widened, &key[0], d, &unit_view[i, 0], &print_view[i])
    return units, prints


def onto_sphere(float[:, ::1] mapped, const float[:, ::1] rows, float keep):
    """Turn `mapped` into mapped + keep rows at unit length. Returns what each row was multiplied by."""
    cdef Py_ssize_t n = mapped.shape[0], d = mapped.shape[1], i
    if rows.shape[0] != n or rows.shape[1] != d or d == 0:
        raise ValueError("Expected two tables of one shape.")
    inverses = np.empty(n, np.float32)
    cdef float[::1] inverse_view = inverses
    with nogil:
        for i in range(n):
            add_and_scale(&mapped[i, 0], &rows[i, 0], keep, d, &inverse_view[i])
    return inverses


def off_sphere(float[:, ::1] pulls, const float[:, ::1] units, const float[::1] inverses):
    """Turn a gradient in the `units` that `onto_sphere` made into one in the rows that it scaled."""
    cdef Py_ssize_t n = pulls.shape[0], d = pulls.shape[1], i
    if units.shape[0] != n or units.shape[1] != d or inverses.shape[0] != n or d == 0:
        raise ValueError("Expected two tables of one shape, and a factor for each row.")
    with nogil:
        for i in range(n):
            across(&pulls[i, 0], &units[i, 0], inverses[i], d)


def moved(
    const float[:, :, ::1] state, const float[:, ::1] gradient, float rate, float momentum, float novelty
):
    """A new stack of weights, their velocity and their running average, after a heavy-ball step."""
    cdef Py_ssize_t height = gradient.shape[0], width = gradient.shape[1]
    if state.shape[0] != 3 or state.shape[1] != height or state.shape[2] != width or height * width == 0:
        raise ValueError("Expected three matrices of the gradient's shape.")
    result = np.empty((3, height, width), np.float32)
    cdef float[:, :, ::1] view = result
    with nogil:
        move(&state[0, 0, 0], &gradient[0, 0], height * width, rate, momentum, novelty, &view[0, 0, 0])
    return result
