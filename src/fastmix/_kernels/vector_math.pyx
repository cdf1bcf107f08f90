"""The vector exp and log over arrays, so that tests can measure their error."""

from fastmix._kernels.simd cimport LANES, lane, splat, vexp, vlog

N_LANES = LANES


def exp(double[::1] values):
    """Replace each value with its exponential."""
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        values[i] = lane(vexp(splat(values[i])), i % LANES)


def log(double[::1] values):
    """Replace each value with its logarithm."""
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        values[i] = lane(vlog(splat(values[i])), i % LANES)
