"""Agglomerative clustering by chains of nearest neighbours (Murtagh 1983), on a square matrix."""

cimport cython
from libc.math cimport INFINITY, sqrt

from fastmix._kernels.simd cimport (
    LANES, allocate, ceil_div, lane, lanes_at_least, release, round_up, splat, trailing_zeros, vec,
    vmax, vmin,
)


cpdef enum Method:
    AVERAGE
    COMPLETE
    SINGLE
    WEIGHTED
    WARD  # on squared distances


cdef enum:
    BAND = 16  # rows that are mirrored together

cdef double BLURRED = 1e-5  # a product cannot resolve squared distances under this share of a norm


def fill_distances(
    const double[:, :] points,
    const double[::1] norms,
    Py_ssize_t first,
    Py_ssize_t stop,
    double scale,
    bint takes_root,
    double[:, ::1] distances,
):
    """Rows first .. stop, once those above are done: `scale` times the squared distance.

    With `norms`, the cells right of the diagonal hold products of points. Without, `points` is a
    C-ordered transpose.
    """
    cdef Py_ssize_t n = distances.shape[0], band, top, i, j, k
    cdef bint has_products = norms is not None
    cdef double* row
    cdef const double* values
    cdef double value
    with nogil:
        for band in range(ceil_div(stop - first, BAND)):
            top = first + band * BAND
            for i in range(top, min(top + BAND, stop)):
                row = &distances[i, 0]
                if has_products:
                    for j in range(i + 1, n):
                        row[j] = norms[i] + norms[j] - 2 * row[j]
                        if row[j] < BLURRED * norms[i]:
                            row[j] = 0
                            for k in range(points.shape[1]):
                                row[j] += (points[i, k] - points[j, k]) ** 2
                else:
                    for j in range(i + 1, n):
                        row[j] = 0
                    for k in range(points.shape[0]):
                        values, value = &points[k, 0], points[k, i]
                        for j in range(i + 1, n):
                            row[j] += (values[j] - value) * (values[j] - value)
                for j in range(i + 1, n):
                    row[j] = sqrt(row[j] * scale) if takes_root else row[j] * scale
            # Only these rows are written: first touching all the pages would keep Ctrl-C waiting.
            for j in range(min(top + BAND, stop)):
                for i in range(max(top, j + 1), min(top + BAND, stop)):
                    distances[i, j] = distances[j, i]


@cython.final
cdef class Merger:
    """`distances` is (n, n rounded up to 8), symmetric and finite, and is overwritten."""

    cdef double[:, ::1] distances, merges
    cdef Method method
    cdef Py_ssize_t n, n_vectors, n_merged, length, lowest
    cdef double* sizes  # 0 once a cluster has been absorbed
    cdef double* barred  # then infinity; else 0
    cdef Py_ssize_t* chain

    def __cinit__(self, double[:, ::1] distances, Method method, double[:, ::1] merges):
        cdef Py_ssize_t i, n = distances.shape[0], padded = round_up(n, LANES)
        self.distances, self.method, self.merges = distances, method, merges
        self.n, self.n_vectors = n, padded // LANES
        self.sizes = allocate(3 * padded)
        self.barred, self.chain = self.sizes + padded, <Py_ssize_t*>(self.sizes + 2 * padded)
        for i in range(n):
            self.sizes[i], distances[i, i] = 1, 0
        for i in range(n, padded):
            self.barred[i] = INFINITY

    def __dealloc__(self):
        release(self.sizes)

    cdef Py_ssize_t nearest(self, Py_ssize_t a) noexcept nogil:
        """The first of the live clusters that are closest to a."""
        cdef const vec* row = <const vec*>&self.distances[a, 0]
        cdef const vec* barred = <const vec*>self.barred
        cdef vec low = splat(INFINITY), other = low
        cdef double least = INFINITY
        cdef Py_ssize_t j, last = self.n_vectors - 1
        cdef unsigned found = 0
        self.barred[a] = INFINITY
        for j in range(last // 2 + 1):
            low = vmin(low, row[j] + barred[j])
            other = vmin(other, row[last - j] + barred[last - j])
        for j in range(LANES):
            least = min(least, lane(low, j), lane(other, j))
        for j in range(last + 1):
            found = lanes_at_least(splat(least), row[j] + barred[j])
            if found:
                break
        self.barred[a] = 0
        return j * LANES + trailing_zeros(found)

    cdef void absorb(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        """b becomes the union, with its distances by Lance and Williams's recurrence."""
        cdef const vec* gone = <const vec*>&self.distances[a, 0]
        cdef vec* kept = <vec*>&self.distances[b, 0]
        cdef double n_a = self.sizes[a], n_b = self.sizes[b], height = self.distances[a, b]
        cdef vec size
        cdef Py_ssize_t j
        for j in range(self.n_vectors):
            if self.method == AVERAGE:
                kept[j] = (gone[j] * n_a + kept[j] * n_b) / splat(n_a + n_b)
            elif self.method == COMPLETE:
                kept[j] = vmax(gone[j], kept[j])
            elif self.method == SINGLE:
                kept[j] = vmin(gone[j], kept[j])
            elif self.method == WEIGHTED:
                kept[j] = (gone[j] + kept[j]) * 0.5
            else:
                size = (<vec*>self.sizes)[j]
                kept[j] = (gone[j] * (size + n_a) + kept[j] * (size + n_b) - size * height) / (
                    size + (n_a + n_b)
                )
            # Rounding must not bring a later merge below this one.
            kept[j] = vmax(kept[j], splat(height))
        self.sizes[a], self.sizes[b], self.barred[a] = 0, n_a + n_b, INFINITY
        for j in range(self.lowest, self.n):
            if self.sizes[j]:
                self.distances[j, b] = self.distances[b, j]

    def run(self, Py_ssize_t stop):
        """Until `stop` rows of `merges` hold a member of each side, the height and the size."""
        cdef Py_ssize_t a, b, before
        with nogil:
            while self.n_merged < stop:
                if self.length == 0:
                    while not self.sizes[self.lowest]:
                        self.lowest += 1
                    self.chain[0], self.length = self.lowest, 1
                a = self.chain[self.length - 1]
                b, before = self.nearest(a), self.chain[max(self.length - 2, 0)]
                if self.length == 1 or self.distances[a, b] < self.distances[a, before]:
                    self.chain[self.length], self.length = b, self.length + 1
                    continue
                a, b = min(a, before), max(a, before)
                self.merges[self.n_merged, 0], self.merges[self.n_merged, 1] = a, b
                self.merges[self.n_merged, 2] = self.distances[a, b]
                self.absorb(a, b)
                self.merges[self.n_merged, 3] = self.sizes[b]
                self.n_merged, self.length = self.n_merged + 1, self.length - 2


def number_clusters(double[:, ::1] merges):
    """Members become clusters, in merges sorted by height: merge i makes cluster n + i."""
    cdef Py_ssize_t n = merges.shape[0] + 1, i, a, b
    cdef double* absorbed_as = allocate(n)  # 0 while a row is still on its own
    for i in range(n - 1):
        a, b = <Py_ssize_t>merges[i, 0], <Py_ssize_t>merges[i, 1]
        merges[i, 0] = min(absorbed_as[a] or a, absorbed_as[b] or b)
        merges[i, 1] = max(absorbed_as[a] or a, absorbed_as[b] or b)
        absorbed_as[b] = n + i
    release(absorbed_as)
