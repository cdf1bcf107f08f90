"""Reads tiles of a 2-D array of any real type and layout as doubles.

Every kernel reads X through this class, so none needs a converted copy of it.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)

from fastmix._kernels.simd cimport LANES, prefetch, transpose, vec

cnp.import_array()

ctypedef fused stored:
    double
    float
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef enum:
    BAND = 64  # inner positions per sweep of a strided read; their cache lines stay in L1


cdef inline const stored* line_of(
    const stored* data, Span outer, Py_ssize_t stride, Py_ssize_t i
) noexcept nogil:
    return data + (outer.start + i if outer.index == NULL else outer.index[i]) * stride


cdef inline void turn_square(
    const stored* data, Py_ssize_t inner_stride, double* out, Py_ssize_t stride
) noexcept nogil:
    cdef vec square[LANES]
    cdef Py_ssize_t i, j
    for j in range(LANES):
        if stored is double:
            square[j] = (<const vec*>(data + j * inner_stride))[0]
        else:
            for i in range(LANES):
                (<double*>&square[j])[i] = data[j * inner_stride + i]
    transpose(square)
    for i in range(LANES):
        (<vec*>(out + i * stride))[0] = square[i]


cdef void turn_tile(
    const stored* data, Py_ssize_t n_outer, Py_ssize_t n_inner, Py_ssize_t inner_stride,
    double* out, Py_ssize_t stride,
) noexcept nogil:
    """out[i, j] = data[j * inner_stride + i], by squares. The last ones overlap those before."""
    cdef Py_ssize_t a, b, i, j, k
    for b in range((n_inner + LANES - 1) // LANES):
        j = min(b * LANES, n_inner - LANES)
        for a in range((n_outer + LANES - 1) // LANES):
            i = min(a * LANES, n_outer - LANES)
            for k in range(LANES):
                prefetch(data + (j + k + 2 * LANES) * inner_stride + i, 0, 2)
            turn_square(data + j * inner_stride + i, inner_stride, out + i * stride + j, stride)


cdef void copy_tile(
    const stored* data, Span outer, Py_ssize_t outer_stride, Span inner, Py_ssize_t inner_stride,
    double* out, Py_ssize_t stride,
) noexcept nogil:
    """out[i, j] = data[outer[i], inner[j]]. Strides count items."""
    cdef Py_ssize_t i, j, k, band, stop
    cdef Py_ssize_t ahead = (inner.size * sizeof(stored) + 63) // 64 if inner.size <= 64 else 0
    cdef const stored* line
    cdef double* target
    cdef double gathered[LANES]
    if inner.index != NULL:
        for i in range(outer.size):
            line = line_of(data, outer, outer_stride, i)
            for j in range(inner.size):
                out[i * stride + j] = line[inner.index[j] * inner_stride]
    elif inner_stride == 1:
        for i in range(outer.size):
            line = line_of(data, outer, outer_stride, i) + inner.start
            # Tiles come in order along a line, but too briefly for the hardware to notice.
            for j in range(ahead):
                prefetch(<const char*>(line + inner.size) + 63 + 64 * j, 0, 2)
            for j in range(inner.size):
                out[i * stride + j] = line[j]
    elif outer_stride == 1 and outer.index == NULL and min(outer.size, inner.size) >= LANES:
        line = data + outer.start + inner.start * inner_stride
        turn_tile(line, outer.size, inner.size, inner_stride, out, stride)
    else:
        for band in range((inner.size + BAND - 1) // BAND):
            stop = min(<Py_ssize_t>BAND, inner.size - band * BAND)
            for i in range(outer.size):
                line = line_of(data, outer, outer_stride, i)
                line += (inner.start + band * BAND) * inner_stride
                target = out + i * stride + band * BAND
                # A vector is filled before it is stored, which the compiler cannot assume safe.
                for j in range(stop // LANES):
                    for k in range(LANES):
                        gathered[k] = line[(j * LANES + k) * inner_stride]
                    for k in range(LANES):
                        target[j * LANES + k] = gathered[k]
                for j in range(stop // LANES * LANES, stop):
                    target[j] = line[j * inner_stride]


@cython.final
cdef class Matrix:
    """An aligned, native-endian (samples, features) array of floats, integers or booleans."""

    def __cinit__(self, cnp.ndarray array not None):
        self.array = array
        self.data = <const char*>cnp.PyArray_DATA(array)
        self.n_samples, self.n_features = array.shape[0], array.shape[1]
        self.item_size = cnp.PyArray_ITEMSIZE(array)
        self.sample_stride = array.strides[0] // self.item_size
        self.feature_stride = array.strides[1] // self.item_size
        self.kind = array.descr.kind
        self.has_double_rows = cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE and array.strides[1] == 8

    cdef void read(
        self, Span samples, Span features, double* out, Py_ssize_t stride
    ) noexcept nogil:
        """out[sample * stride + feature]"""
        self.copy(samples, self.sample_stride, features, self.feature_stride, out, stride)

    cdef void read_transposed(
        self, Span samples, Span features, double* out, Py_ssize_t stride
    ) noexcept nogil:
        """out[feature * stride + sample]"""
        self.copy(features, self.feature_stride, samples, self.sample_stride, out, stride)

    cdef void copy(
        self, Span outer, Py_ssize_t outer_stride, Span inner, Py_ssize_t inner_stride,
        double* out, Py_ssize_t stride,
    ) noexcept nogil:
        cdef const char* data = self.data
        cdef Py_ssize_t size = self.item_size
        cdef bint is_float = self.kind == b"f", is_signed = self.kind == b"i"
        if is_float and size == 8:
            copy_tile(<const double*>data, outer, outer_stride, inner, inner_stride, out, stride)
        elif is_float:
            copy_tile(<const float*>data, outer, outer_stride, inner, inner_stride, out, stride)
        elif is_signed and size == 8:
            copy_tile(<const int64_t*>data, outer, outer_stride, inner, inner_stride, out, stride)
        elif is_signed and size == 4:
            copy_tile(<const int32_t*>data, outer, outer_stride, inner, inner_stride, out, stride)
        elif is_signed and size == 2:
            copy_tile(<const int16_t*>data, outer, outer_stride, inner, inner_stride, out, stride)
        elif is_signed:
            copy_tile(<const int8_t*>data, outer, outer_stride, inner, inner_stride, out, stride)
        elif size == 8:
            copy_tile(<const uint64_t*>data, outer, outer_stride, inner, inner_stride, out, stride)
        elif size == 4:
            copy_tile(<const uint32_t*>data, outer, outer_stride, inner, inner_stride, out, stride)
        elif size == 2:
            copy_tile(<const uint16_t*>data, outer, outer_stride, inner, inner_stride, out, stride)
        else:
            copy_tile(<const uint8_t*>data, outer, outer_stride, inner, inner_stride, out, stride)
