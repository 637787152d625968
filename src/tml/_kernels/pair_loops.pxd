# The loops of pair_list.h.
from libc.stddef cimport ptrdiff_t


cdef extern from "pair_list.h" nogil:
    void pair_distances_double(const double*, ptrdiff_t, const ptrdiff_t*, ptrdiff_t, double*)
    void pair_distances_float(const float*, ptrdiff_t, const ptrdiff_t*, ptrdiff_t, double*)
    void pair_forces_double(
        const double*, ptrdiff_t, const ptrdiff_t*, const ptrdiff_t*, const double*, ptrdiff_t, ptrdiff_t,
        ptrdiff_t*, double*, double*,
    )
    void pair_forces_float(
        const float*, ptrdiff_t, const ptrdiff_t*, const ptrdiff_t*, const double*, ptrdiff_t, ptrdiff_t,
        ptrdiff_t*, float*, float*,
    )
    void hinge_slopes(
        const double*, const double*, const double*, ptrdiff_t, double, double, double*, double*, double*
    )
