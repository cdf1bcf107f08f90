"""The two products that a factor analyzer needs from the data, with vectors across features.

Both subtract the component's mean as they read, so neither suffers from cancellation.
"""

from fastmix._kernels.simd cimport LANES, REGISTERS, ceil_div, splat, total

cdef enum:
    PANEL = 5  # factors in a register tile
    ROWS = REGISTERS // 8  # samples in a register tile of `project`
    RUN = 256  # samples listed at once by `gather`

cdef double NEGLIGIBLE = 1e-30  # a responsibility that cannot change a rounded sum


cdef inline void project_panel(
    Tile tile, const vec* mean, const vec* precision, const double* loadings, Py_ssize_t width,
    Py_ssize_t row_size, double* distances, double* projections, Py_ssize_t stride,
) noexcept nogil:
    cdef vec squares[ROWS]
    cdef vec sums[ROWS][PANEL]
    cdef const vec* rows[ROWS]
    cdef vec residual, scaled
    cdef Py_ssize_t group, first, i, k, v
    for group in range(ceil_div(tile.n_samples, ROWS)):
        first = group * ROWS
        for i in range(ROWS):
            rows[i] = <const vec*>(tile.x + min(first + i, tile.n_samples - 1) * tile.stride)
            squares[i] = splat(0)
            for k in range(width):
                sums[i][k] = splat(0)
        for v in range(ceil_div(tile.n_features, LANES)):
            for i in range(ROWS):
                residual = rows[i][v] - mean[v]
                scaled = residual * precision[v]
                squares[i] += scaled * residual
                for k in range(width):
                    sums[i][k] += scaled * (<const vec*>(loadings + k * row_size))[v]
        for i in range(ROWS):
            if distances != NULL:
                distances[first + i] += total(squares[i])
            for k in range(width):
                projections[k * stride + first + i] += total(sums[i][k])


cdef void project(
    Tile tile, const double* mean, const double* precision, const double* loadings,
    Py_ssize_t n_factors, Py_ssize_t row_size, double* distances, double* projections,
    Py_ssize_t stride,
) noexcept nogil:
    """With r = x - mean, adds r' D^-1 r to distances[i] and B' D^-1 r to projections[:, i].

    Up to three entries past the last sample get copies of its values.
    """
    cdef const vec* centre = <const vec*>mean
    cdef const vec* scale = <const vec*>precision
    cdef Py_ssize_t width, panel, n_panels = max(1, ceil_div(n_factors, PANEL))
    for panel in range(n_panels):
        width = (panel + 1) * n_factors // n_panels - panel * n_factors // n_panels
        if width == 0:
            project_panel(tile, centre, scale, loadings, 0, row_size, distances, projections, stride)
        elif width == 1:
            project_panel(tile, centre, scale, loadings, 1, row_size, distances, projections, stride)
        elif width == 2:
            project_panel(tile, centre, scale, loadings, 2, row_size, distances, projections, stride)
        elif width == 3:
            project_panel(tile, centre, scale, loadings, 3, row_size, distances, projections, stride)
        elif width == 4:
            project_panel(tile, centre, scale, loadings, 4, row_size, distances, projections, stride)
        else:
            project_panel(tile, centre, scale, loadings, 5, row_size, distances, projections, stride)
        distances = NULL
        loadings += width * row_size
        projections += width * stride


cdef struct Listed:
    # The samples that count, and for each its share and then its coefficients.
    Py_ssize_t size
    const double* rows[RUN]
    double numbers[RUN][1 + PANEL]


cdef inline void gather_panel(
    const Listed* listed, Py_ssize_t n_features, const vec* mean, Py_ssize_t width,
    bint wants_squares, double* products, double* squares, Py_ssize_t row_size,
) noexcept nogil:
    cdef vec sums[1 + PANEL][2]
    cdef vec residual
    cdef Py_ssize_t pair, i, k, v
    for pair in range(ceil_div(n_features, 2 * LANES)):
        for k in range(1 + width):
            sums[k][0] = sums[k][1] = splat(0)
        for i in range(listed.size):
            for v in range(2):
                residual = (<const vec*>listed.rows[i])[2 * pair + v] - mean[2 * pair + v]
                if wants_squares:
                    sums[0][v] += residual * residual * listed.numbers[i][0]
                for k in range(width):
                    sums[1 + k][v] += residual * listed.numbers[i][1 + k]
        for v in range(2):
            if wants_squares and squares != NULL:
                (<vec*>squares)[2 * pair + v] += sums[0][v]
            for k in range(width):
                (<vec*>(products + k * row_size))[2 * pair + v] += sums[1 + k][v]


cdef void gather(
    Tile tile, const double* mean, const double* shares, const double* coefficients,
    Py_ssize_t n_coefficients, Py_ssize_t stride, double* products, double* squares,
    Py_ssize_t row_size,
) noexcept nogil:
    """Adds sum(coefficients[k, i] r_i) to products[k], and sum(shares[i] r_i^2) to `squares`.

    Each coefficient has its sample's share as a factor, so a negligible share is skipped.
    """
    cdef Listed listed
    cdef const vec* centre = <const vec*>mean
    cdef Py_ssize_t n_panels = ceil_div(n_coefficients, PANEL), p = tile.n_features
    cdef Py_ssize_t panel, first, width, run, i, k
    cdef double* out
    for panel in range(n_panels):
        first = panel * n_coefficients // n_panels
        width = (panel + 1) * n_coefficients // n_panels - first
        out = products + first * row_size
        for run in range(ceil_div(tile.n_samples, RUN)):
            listed.size = 0
            for i in range(run * RUN, min(tile.n_samples, (run + 1) * RUN)):
                listed.rows[listed.size] = tile.x + i * tile.stride
                listed.numbers[listed.size][0] = shares[i]
                for k in range(width):
                    listed.numbers[listed.size][1 + k] = coefficients[(first + k) * stride + i]
                listed.size += shares[i] > NEGLIGIBLE
            if width == 1 and squares == NULL:
                gather_panel(&listed, p, centre, 1, False, out, squares, row_size)
            elif width == 1:
                gather_panel(&listed, p, centre, 1, True, out, squares, row_size)
            elif width == 2:
                gather_panel(&listed, p, centre, 2, True, out, squares, row_size)
            elif width == 3:
                gather_panel(&listed, p, centre, 3, True, out, squares, row_size)
            elif width == 4:
                gather_panel(&listed, p, centre, 4, True, out, squares, row_size)
            else:
                gather_panel(&listed, p, centre, 5, True, out, squares, row_size)
        squares = NULL
