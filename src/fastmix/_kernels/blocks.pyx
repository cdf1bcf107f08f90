"""Register-tiled algebra on blocks of samples, and the small factorisations that go with it.

Vectors run across samples, since there are often too few variables to fill one.
"""

from libc.math cimport log, sqrt
from libc.string cimport memset

from fastmix._kernels.simd cimport REGISTERS, add_scaled, splat, total, vlog

cdef enum:
    PANEL = 2 + REGISTERS // 16  # rows of a register tile: 4 with 32 registers, else 3


cdef inline void whiten_panel(
    const vec* x, Shape shape, const double* mean, const double* factor, Py_ssize_t first,
    Py_ssize_t width, vec* whitened, vec* distances,
) noexcept nogil:
    """Outputs first .. first + width for one strip: a rectangle of the factor, then its corner."""
    cdef vec y[4][STRIP]
    cdef vec residual
    cdef Py_ssize_t a, c, j, v
    for a in range(width):
        for v in range(STRIP):
            y[a][v] = splat(0)
    for j in range(first):
        for v in range(STRIP):
            residual = x[j * shape.stride + v] - mean[j]
            for a in range(width):
                y[a][v] += residual * factor[j * shape.n_rows + first + a]
    for c in range(width):
        j = first + c
        for v in range(STRIP):
            residual = x[j * shape.stride + v] - mean[j]
            for a in range(width):
                if a >= c:
                    y[a][v] += residual * factor[j * shape.n_rows + first + a]
    for a in range(width):
        for v in range(STRIP):
            distances[v] += y[a][v] * y[a][v]
    if whitened != NULL:
        for a in range(width):
            for v in range(STRIP):
                whitened[(first + a) * shape.stride + v] = y[a][v]


cdef void whiten(
    const vec* x, Shape shape, const double* mean, const double* factor, vec* whitened,
    vec* distances,
) noexcept nogil:
    """y = (x - mean) @ factor, upper triangular. Writes |y|^2, and y if `whitened` is given."""
    cdef Py_ssize_t spare = shape.n_rows % PANEL, strip, at, panel, v
    cdef vec sums[STRIP]
    cdef vec* out
    for strip in range(shape.n_vectors // STRIP):
        at = strip * STRIP
        out = NULL if whitened == NULL else whitened + at
        for v in range(STRIP):
            sums[v] = splat(0)
        # The narrow panel comes first, where the triangle is shortest.
        if spare == 1:
            whiten_panel(x + at, shape, mean, factor, 0, 1, out, sums)
        elif spare == 2:
            whiten_panel(x + at, shape, mean, factor, 0, 2, out, sums)
        elif spare == 3:
            whiten_panel(x + at, shape, mean, factor, 0, 3, out, sums)
        for panel in range(shape.n_rows // PANEL):
            whiten_panel(x + at, shape, mean, factor, spare + panel * PANEL, PANEL, out, sums)
        for v in range(STRIP):
            distances[at + v] = sums[v]


cdef void scaled_distances(
    const vec* x, Shape shape, const double* mean, const double* factor, vec* distances
) noexcept nogil:
    """Writes |(x - mean) * factor|^2; a NULL factor means ones."""
    cdef vec sums[STRIP]
    cdef vec z
    cdef Py_ssize_t strip, j, v
    for strip in range(shape.n_vectors // STRIP):
        for v in range(STRIP):
            sums[v] = splat(0)
        for j in range(shape.n_rows):
            for v in range(STRIP):
                z = x[j * shape.stride + strip * STRIP + v] - mean[j]
                if factor != NULL:
                    z *= factor[j]
                sums[v] += z * z
        for v in range(STRIP):
            distances[strip * STRIP + v] = sums[v]


cdef inline void product_tile(
    const vec* a, const vec* b, Shape shape, Py_ssize_t row, Py_ssize_t height, Py_ssize_t column,
    Py_ssize_t width, bint on_diagonal, double* lower,
) noexcept nogil:
    cdef vec sums[4][4]
    cdef Py_ssize_t i, j, v
    a += row * shape.stride
    b += column * shape.stride
    for i in range(height):
        for j in range(width):
            sums[i][j] = splat(0)
    for v in range(shape.n_vectors):
        for i in range(height):
            for j in range(width):
                if j <= i or not on_diagonal:
                    sums[i][j] += a[i * shape.stride + v] * b[j * shape.stride + v]
    for i in range(height):
        for j in range(width):
            if j <= i or not on_diagonal:
                lower[(row + i) * shape.n_rows + column + j] += total(sums[i][j])


cdef inline void product_columns(
    const vec* a, const vec* b, Shape shape, Py_ssize_t column, Py_ssize_t width, double* lower
) noexcept nogil:
    cdef Py_ssize_t panel
    product_tile(a, b, shape, column, width, column, width, True, lower)
    for panel in range((shape.n_rows - column - width) // PANEL):
        product_tile(
            a, b, shape, column + width + panel * PANEL, PANEL, column, width, False, lower
        )


cdef void add_products(const vec* a, const vec* b, Shape shape, double* lower) noexcept nogil:
    """Adds the lower triangle of a @ b.T to a square matrix."""
    cdef Py_ssize_t spare = shape.n_rows % PANEL, panel
    if spare == 1:
        product_columns(a, b, shape, 0, 1, lower)
    elif spare == 2:
        product_columns(a, b, shape, 0, 2, lower)
    elif spare == 3:
        product_columns(a, b, shape, 0, 3, lower)
    for panel in range(shape.n_rows // PANEL):
        product_columns(a, b, shape, spare + panel * PANEL, PANEL, lower)


cdef void add_moments(
    const vec* x, Shape shape, const double* mean, const vec* weights, double* first,
    double* second,
) noexcept nogil:
    """Adds sum(w (x - mean)) and, unless `second` is NULL, sum(w (x - mean)^2), for each row."""
    cdef vec sums[STRIP]
    cdef vec squares[STRIP]
    cdef vec residual, weighted
    cdef Py_ssize_t j, strip, v
    for j in range(shape.n_rows):
        for v in range(STRIP):
            sums[v] = squares[v] = splat(0)
        for strip in range(shape.n_vectors // STRIP):
            for v in range(STRIP):
                residual = x[j * shape.stride + strip * STRIP + v] - mean[j]
                weighted = residual * weights[strip * STRIP + v]
                sums[v] += weighted
                squares[v] += weighted * residual
        first[j] += total((sums[0] + sums[1]) + (sums[2] + sums[3]))
        if second != NULL:
            second[j] += total((squares[0] + squares[1]) + (squares[2] + squares[3]))


cdef void centre_and_weigh(
    const vec* x, Shape shape, const double* mean, const vec* weights, vec* centred,
    vec* weighted, double* first,
) noexcept nogil:
    """Writes x - mean and w (x - mean), and adds the row sums of the latter to `first`."""
    cdef vec sums[STRIP]
    cdef vec residual, product
    cdef Py_ssize_t j, strip, v, at
    cdef double centre
    for j in range(shape.n_rows):
        centre = mean[j]
        for v in range(STRIP):
            sums[v] = splat(0)
        for strip in range(shape.n_vectors // STRIP):
            for v in range(STRIP):
                at = j * shape.stride + strip * STRIP + v
                residual = x[at] - centre
                product = residual * weights[strip * STRIP + v]
                centred[at], weighted[at] = residual, product
                sums[v] += product
        first[j] += total((sums[0] + sums[1]) + (sums[2] + sums[3]))


cdef double row_total(const vec* row, Py_ssize_t n_vectors) noexcept nogil:
    cdef vec result = splat(0)
    cdef Py_ssize_t v
    for v in range(n_vectors):
        result += row[v]
    return total(result)


cdef double log_product(const double* values, Py_ssize_t size, Py_ssize_t step) noexcept nogil:
    """The sum of the logs of `size` values that lie `step` apart."""
    cdef Py_ssize_t n_vectors = size // LANES if step == 1 else 0, i
    cdef vec logs = splat(0)
    for i in range(n_vectors):
        logs += vlog((<const vec*>values)[i])
    cdef double result = total(logs)
    for i in range(n_vectors * LANES, size):
        result += log(values[i * step])
    return result


cdef void eliminate(double* upper, Py_ssize_t size, Py_ssize_t j) noexcept nogil:
    """Step j of Cholesky's R' R in place. Before it, upper[j, j] is a conditional variance."""
    cdef double* row = upper + j * size
    cdef double per_root = 1 / sqrt(row[j])
    cdef Py_ssize_t i
    for i in range(j):
        row[i] = 0
    for i in range(j, size):
        row[i] *= per_root
    for i in range(j + 1, size):
        add_scaled(upper + i * size + i, row + i, -row[i], size - i)


cdef void invert_upper(const double* upper, Py_ssize_t size, double* inverse) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double per_pivot
    memset(inverse, 0, size * size * sizeof(double))
    for i in range(size - 1, -1, -1):
        per_pivot = 1 / upper[i * size + i]
        inverse[i * size + i] = per_pivot
        for j in range(i + 1, size):
            add_scaled(
                inverse + i * size + j, inverse + j * size + j,
                -upper[i * size + j] * per_pivot, size - j,
            )


cdef void invert_root(double* upper, Py_ssize_t size, double* root) noexcept nogil:
    """The upper triangle of A becomes its Cholesky factor, and root root' = A^-1."""
    cdef Py_ssize_t j
    for j in range(size):
        eliminate(upper, size, j)
    invert_upper(upper, size, root)
