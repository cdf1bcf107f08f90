cimport cython


cdef struct Span:
    # Positions start .. start + size along an axis or, if index is not NULL, index[0 .. size].
    Py_ssize_t start
    Py_ssize_t size
    const Py_ssize_t* index


cdef inline Span span(Py_ssize_t start, Py_ssize_t size) noexcept nogil:
    cdef Span result
    result.start, result.size, result.index = start, size, NULL
    return result


cdef inline Span picked(const Py_ssize_t* index, Py_ssize_t size) noexcept nogil:
    cdef Span result
    result.start, result.size, result.index = 0, size, index
    return result


cdef inline Span piece(Span whole, Py_ssize_t index, Py_ssize_t step) noexcept nogil:
    return span(whole.start + index * step, min(step, whole.size - index * step))


@cython.final
cdef class Matrix:
    cdef object array
    cdef const char* data
    cdef readonly Py_ssize_t n_samples, n_features
    cdef Py_ssize_t sample_stride, feature_stride, item_size
    cdef char kind
    cdef bint has_double_rows  # a sample's features are adjacent doubles

    cdef void read(
        self, Span samples, Span features, double* out, Py_ssize_t stride
    ) noexcept nogil
    cdef void read_transposed(
        self, Span samples, Span features, double* out, Py_ssize_t stride
    ) noexcept nogil
    cdef void copy(
        self, Span outer, Py_ssize_t outer_stride, Span inner, Py_ssize_t inner_stride,
        double* out, Py_ssize_t stride,
    ) noexcept nogil
