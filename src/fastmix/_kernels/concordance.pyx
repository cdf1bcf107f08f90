"""Harrell's concordance in n log n, by a Fenwick tree over the ranks of the risks."""

from libc.stdint cimport int8_t, int64_t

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


def count_pairs(const double[::1] time, const int8_t[::1] event, const Py_ssize_t[::1] ranks):
    """The concordant pairs, with ties in risk as halves, and the comparable ones.

    Samples come latest first, and at one time the censored before the events. Ranks are dense.
    """
    cdef Py_ssize_t n = time.shape[0], n_inserted = 0, i
    cdef int64_t* tree = <int64_t*>allocate(n + 1)
    cdef int64_t doubled = 0, comparable = 0
    with nogil:
        for i in range(n):
            # Events at the same time cannot be compared, so they wait to be inserted.
            while n_inserted < i and not (event[n_inserted] and time[n_inserted] == time[i]):
                insert(tree, n, ranks[n_inserted])
                n_inserted += 1
            if event[i]:
                doubled += count_below(tree, ranks[i]) + count_below(tree, ranks[i] + 1)
                comparable += n_inserted
    release(tree)
    return doubled / 2.0, comparable
