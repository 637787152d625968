cdef class Objective:
    cdef readonly Py_ssize_t size
    # Both vectors have `size` entries, in float32 if `single`.
    cdef int evaluate(self, bint single, const void* point, void* gradient, double* value) except -1 nogil
