"""Ordering p-values, and the step-up and step-down sweeps over them."""

from libc.stdint cimport uint64_t


def pack_keys(const double[::1] p, uint64_t[::1] keys):
    """Keys that hold a value's leading bits and then its position, leaving NaN out.

    Sorting these is several times quicker than an argsort. Returns their number, or -1 if a
    value is outside 0 .. 1.
    """
    cdef Py_ssize_t size = 0, i
    cdef uint64_t low = position_mask(p.shape[0])
    cdef bint outside = False
    with nogil:
        for i in range(p.shape[0]):
            # Numbers from 0 to 1 start with two zero bits, apart from the sign of -0.
            keys[size] = ((<const uint64_t*>&p[0])[i] << 2) & ~low | <uint64_t>i
            size += p[i] == p[i]
            outside |= (p[i] < 0) | (p[i] > 1)
    return -1 if outside else size


cdef uint64_t position_mask(Py_ssize_t size) noexcept nogil:
    cdef uint64_t mask = 1
    while mask < <uint64_t>size:
        mask = 2 * mask + 1
    return mask


def unpack_keys(const double[::1] p, uint64_t[::1] keys, double[::1] ascending):
    """Turn sorted keys into positions and their values. False if near ties are left unsorted."""
    cdef uint64_t low = position_mask(p.shape[0])
    cdef Py_ssize_t patience = keys.shape[0], i, j
    with nogil:
        for i in range(keys.shape[0]):
            keys[i] &= low
            ascending[i] = p[keys[i]]
        for i in range(1, keys.shape[0]):
            j = i
            while j > 0 and ascending[j] < ascending[j - 1] and patience > 0:
                ascending[j], ascending[j - 1] = ascending[j - 1], ascending[j]
                keys[j], keys[j - 1] = keys[j - 1], keys[j]
                j, patience = j - 1, patience - 1
    return patience > 0


def step_up(
    const double[::1] ascending, const Py_ssize_t[::1] order, double factor, double[::1] out
):
    """out[order[i]] = the least of 1 and factor * ascending[j] / (j + 1) for j >= i."""
    cdef double least = 1
    cdef Py_ssize_t i
    with nogil:
        for i in range(order.shape[0] - 1, -1, -1):
            least = min(least, factor / (i + 1) * ascending[i])
            out[order[i]] = least


def step_down(const double[::1] ascending, const Py_ssize_t[::1] order, double[::1] out):
    """out[order[i]] = the greatest (size - j) * ascending[j] for j <= i, at most 1."""
    cdef double greatest = 0
    cdef Py_ssize_t i
    with nogil:
        for i in range(order.shape[0]):
            greatest = max(greatest, (order.shape[0] - i) * ascending[i])
            out[order[i]] = min(greatest, 1.0)
