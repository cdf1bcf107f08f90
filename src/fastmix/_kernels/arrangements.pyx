"""Rearranges class codes within strata, at random or exhaustively.

Stratum s is the samples members[bounds[s]:bounds[s + 1]], and `codes` is in the order of
`members`. Each row of `out` gets one arrangement, in the order of the samples.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, uint32_t, uint64_t
from numpy.random cimport bitgen_t


cdef inline uint32_t draw_below(bitgen_t* source, uint32_t limit) noexcept nogil:
    """Uniform on 0 .. limit - 1, by Lemire's multiply-and-reject."""
    cdef uint64_t product = <uint64_t>source.next_uint32(source.state) * limit
    while <uint32_t>product < limit and <uint32_t>product < <uint32_t>(0 - limit) % limit:
        product = <uint64_t>source.next_uint32(source.state) * limit
    return product >> 32


def shuffle(
    bit_generator,
    const int32_t[::1] codes,
    const Py_ssize_t[::1] members,
    const Py_ssize_t[::1] bounds,
    int32_t[:, ::1] out,
):
    """Independent uniform arrangements (Fisher and Yates, inside out)."""
    cdef bitgen_t* source = <bitgen_t*>PyCapsule_GetPointer(bit_generator.capsule, "BitGenerator")
    cdef Py_ssize_t row, stratum, first, i, j
    with bit_generator.lock, nogil:
        for row in range(out.shape[0]):
            for stratum in range(bounds.shape[0] - 1):
                first = bounds[stratum]
                out[row, members[first]] = codes[first]
                for i in range(first + 1, bounds[stratum + 1]):
                    j = members[first + draw_below(source, i - first + 1)]
                    out[row, members[i]] = out[row, j]
                    out[row, j] = codes[i]


cdef bint advance(int32_t* codes, Py_ssize_t size) noexcept nogil:
    """Step to the next arrangement in dictionary order. False if that wrapped round."""
    cdef Py_ssize_t tail = size - 1, j = size - 1, i
    while tail > 0 and codes[tail - 1] >= codes[tail]:
        tail -= 1
    if tail > 0:
        while codes[j] <= codes[tail - 1]:
            j -= 1
        codes[tail - 1], codes[j] = codes[j], codes[tail - 1]
    for i in range((size - tail) // 2):
        codes[tail + i], codes[size - 1 - i] = codes[size - 1 - i], codes[tail + i]
    return tail > 0


def step_through(
    int32_t[::1] codes,
    const Py_ssize_t[::1] members,
    const Py_ssize_t[::1] bounds,
    int32_t[:, ::1] out,
):
    """Successive arrangements of a cycle through all distinct ones; `codes` keeps the place."""
    cdef Py_ssize_t row, stratum, i
    with nogil:
        for row in range(out.shape[0]):
            for i in range(codes.shape[0]):
                out[row, members[i]] = codes[i]
            for stratum in range(bounds.shape[0] - 1):
                if advance(&codes[bounds[stratum]], bounds[stratum + 1] - bounds[stratum]):
                    break


def first_invalid(const Py_ssize_t[:, ::1] rows, Py_ssize_t[::1] seen):
    """The first row that does not hold each of 0 .. n - 1 once, or -1. `seen` is n zeros."""
    cdef Py_ssize_t n = rows.shape[1], row, i
    with nogil:
        for row in range(rows.shape[0]):
            for i in range(n):
                if not 0 <= rows[row, i] < n or seen[rows[row, i]] > row:
                    with gil:
                        return row
                seen[rows[row, i]] = row + 1
    return -1
