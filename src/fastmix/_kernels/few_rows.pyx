"""Scores a few rows of a plain array with none of the general path's set-up.

Each function gives None for anything unusual, which the general path then handles or words.
"""

cimport numpy as cnp
from libc.math cimport isfinite
from libc.stdint cimport int32_t

from fastmix._kernels.family cimport LIKELIEST
from fastmix._kernels.gaussian cimport DIAGONAL, FULL, GaussianFamily
from fastmix._kernels.matrix cimport Matrix
from fastmix._kernels.samples cimport Samples

cnp.import_array()

cpdef enum Output:
    LABELS
    POSTERIOR
    LOG_DENSITY

cdef enum:
    MOST_ROWS = 256
    MOST_COST = 1_000_000  # multiply-adds, during which the GIL is held


cdef inline Py_ssize_t size_if_plain(array) noexcept:
    """Of an aligned, C-ordered float64 array; otherwise -1."""
    if not (cnp.PyArray_CheckExact(array) and cnp.PyArray_ISCARRAY_RO(array)):
        return -1
    return cnp.PyArray_SIZE(array) if cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE else -1


cdef inline bint is_matrix(array) noexcept:
    return (
        cnp.PyArray_CheckExact(array) and cnp.PyArray_NDIM(array) == 2
        and cnp.PyArray_ISBEHAVED_RO(array)
        and cnp.PyArray_TYPE(array) in (cnp.NPY_DOUBLE, cnp.NPY_FLOAT)
    )


def score_normals(X, weights, means, factors, int structure, bint tied, Output output):
    if not (is_matrix(X) and is_matrix(means)):
        return None
    cdef cnp.npy_intp[2] shape = [(<cnp.ndarray>X).shape[0], (<cnp.ndarray>means).shape[0]]
    cdef Py_ssize_t n = shape[0], g = shape[1], d = (<cnp.ndarray>means).shape[1], i
    cdef Py_ssize_t size = d * d if structure == FULL else d if structure == DIAGONAL else 1
    if not (
        0 < n <= MOST_ROWS and 0 < n * g * (d + size) <= MOST_COST and d > 0
        and (<cnp.ndarray>X).shape[1] == d and size_if_plain(weights) == g
        and size_if_plain(means) > 0 and size_if_plain(factors) == (1 if tied else g) * size
    ):
        return None
    cdef GaussianFamily family = GaussianFamily.__new__(GaussianFamily, None)
    family.set_up(Samples.__new__(Samples, Matrix.__new__(Matrix, X)), g, None, 1, None, None)
    family.lay_out(structure, tied)
    family.weights = <double*>cnp.PyArray_DATA(weights)
    family.means = <double*>cnp.PyArray_DATA(means)
    family.factors = <double*>cnp.PyArray_DATA(factors)
    family.prepare()
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(
        1 + (output == POSTERIOR), shape, cnp.NPY_INTP if output == LABELS else cnp.NPY_DOUBLE, 0
    )
    cdef int32_t labels[MOST_ROWS]
    cdef double log_likelihood
    if output == LABELS:
        family.assignment, family.labels, family.labels_wanted = LIKELIEST, labels, True
    elif output == POSTERIOR:
        family.posterior = <double*>result.data
    else:
        family.log_density = <double*>result.data
    family.step(NULL, &log_likelihood)
    for i in range(n if output == LABELS else 0):
        (<cnp.npy_intp*>result.data)[i] = labels[i]
    return result if isfinite(log_likelihood) else None
