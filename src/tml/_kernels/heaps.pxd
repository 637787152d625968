"""A row's k nearest so far, as a max-heap in which the higher index loses a tie."""
from libc.stdint cimport int64_t, uint64_t


cdef inline bint before(double distance, int64_t index, double other, int64_t other_index) noexcept nogil:
    # Unsigned, so that the empty place -1 comes last.
    return distance < other or (distance == other and <uint64_t>index < <uint64_t>other_index)


cdef inline void replace_top(
    double* distances, int64_t* indices, Py_ssize_t k, double distance, int64_t index
) noexcept nogil:
    cdef Py_ssize_t at = 0, child = 1
    while child < k:
        if child + 1 < k:
            child += before(distances[child], indices[child], distances[child + 1], indices[child + 1])
        if not before(distance, index, distances[child], indices[child]):
            break
        distances[at], indices[at] = distances[child], indices[child]
        at, child = child, 2 * child + 1
    distances[at], indices[at] = distance, index


cdef inline void enter(
    double* distances, int64_t* indices, Py_ssize_t k, double distance, int64_t index
) noexcept nogil:
    if before(distance, index, distances[0], indices[0]):
        replace_top(distances, indices, k, distance, index)
