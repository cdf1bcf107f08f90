"""Harrell's concordance in n log n, by a Fenwick tree over the ranks of the risks."""

from libc.stdint cimport int8_t, int64_t
from libc.string cimport memset

from fastmix._kernels.simd cimport allocate, release


cdef inline int64_t count_below(const int64_t* tree, Py_ssize_t rank) noexcept nogil:
    cdef int64_t count = 0
    while rank > 0:
        count += tree[rank]
        rank &= rank - 1
    return count


cdef inline void insert(int64_t* tree, Py_ssize_t size, Py_ssize_t rank) noexcept nogil:
    rank += 1
    while rank <= size:
        tree[rank] += 1
        rank += rank & -rank


cdef inline void find_ranks(
    const double* risk, const Py_ssize_t* ascending, Py_ssize_t n, int64_t* ranks
) noexcept nogil:
    """Equal risks share a rank."""
    cdef Py_ssize_t rank = 0, i
    for i in range(n):
        rank += i > 0 and risk[ascending[i]] != risk[ascending[i - 1]]
        ranks[ascending[i]] = rank


def count_pairs(
    const double[::1] time, const int8_t[::1] event, const double[:, ::1] risks,
    const Py_ssize_t[:, ::1] ascending, double[:, ::1] counts,
):
    """For each row of risks: the concordant pairs, with ties as halves, and the comparable ones.

    Samples come latest first, and at one time the censored before the events. `ascending` sorts
    each row.
    """
    cdef Py_ssize_t n = time.shape[0], n_inserted, row, i
    cdef int64_t* tree = <int64_t*>allocate(2 * n + 1)
    cdef int64_t* ranks = tree + n + 1
    cdef int64_t doubled, comparable
    with nogil:
        for row in range(risks.shape[0]):
            find_ranks(&risks[row, 0], &ascending[row, 0], n, ranks)
            memset(tree, 0, (n + 1) * sizeof(int64_t))
            n_inserted = doubled = comparable = 0
            for i in range(n):
                # Events at the same time cannot be compared, so they wait to be inserted.
                while n_inserted < i and not (event[n_inserted] and time[n_inserted] == time[i]):
                    insert(tree, n, ranks[n_inserted])
                    n_inserted += 1
                if event[i]:
                    doubled += count_below(tree, ranks[i]) + count_below(tree, ranks[i] + 1)
                    comparable += n_inserted
            counts[row, 0], counts[row, 1] = doubled / 2.0, comparable
    release(tree)
