cimport cython

from fastmix._kernels.matrix cimport Matrix
from fastmix._kernels.simd cimport vec
from fastmix._kernels.subset_sums cimport TILE_VECTORS, Relabellings


cpdef enum Form:
    SUM  # the class sum itself, in which Student's t of a complete feature is monotone
    STUDENT  # a slope over its standard error: two classes or a numeric outcome
    SIGNED  # one sample, whose signs are flipped
    WELCH
    FISHER  # the square root of F


cdef enum:
    DF_TERMS = 10
    TAIL_TERMS = 14


@cython.final
cdef class NullStatistics:
    cdef Matrix X
    cdef Relabellings batch
    cdef Form form
    cdef double s0, slack, outcome_squares, df_offset
    cdef const double[:, ::1] surface
    cdef bint has_missing, gives_z
    cdef Py_ssize_t stretch
    cdef vec* values
    cdef vec* squares
    cdef vec* present
    cdef vec* table
    cdef vec* statistics
    cdef vec* second_sums
    cdef vec* counts
    cdef vec* df
    cdef vec* scores
    cdef double* class_sizes
    cdef vec n_present[TILE_VECTORS]
    cdef vec value_total[TILE_VECTORS]
    cdef vec square_total[TILE_VECTORS]
    cdef vec fudge[TILE_VECTORS]

    cdef void load(self, const Py_ssize_t* features, Py_ssize_t width) noexcept nogil
    cdef void compute(self, Py_ssize_t first, Py_ssize_t count) noexcept nogil
    cdef void student(self, Py_ssize_t count) noexcept nogil
    cdef void welch(self, Py_ssize_t count) noexcept nogil
    cdef void fisher(self, Py_ssize_t count) noexcept nogil
    cdef void standardise(self, Py_ssize_t count) noexcept nogil
