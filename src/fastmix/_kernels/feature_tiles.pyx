"""The products that a mixture needs from wide data, with vectors across features.

All subtract the component's mean as they read, so none suffers from cancellation. They move
the few parameters into the units of X, and not the reverse, so X can often be read in place.
"""

from libc.string cimport memset

from fastmix._kernels.simd cimport (
    LANES, REGISTERS, add_totals, ceil_div, load_some, prefetch, round_up, splat, store_some, vec,
)

cdef enum:
    PANEL = 5  # factors in a register tile
    CENTRES = 4  # and centres
    ROWS = REGISTERS // 8  # samples in a register tile of `project`
    TILE_VECTORS = TILE_FEATURES // LANES

cdef double NEGLIGIBLE = 1e-30  # a responsibility that cannot change a rounded sum


cdef inline Py_ssize_t buffer_stride(Samples samples) noexcept nogil:
    return min(round_up(samples.n_features, FEATURE_STEP), <Py_ssize_t>TILE_FEATURES) + 8


cdef Py_ssize_t buffer_size(Samples samples) noexcept nogil:
    return min(samples.n_samples, <Py_ssize_t>TILE_SAMPLES) * buffer_stride(samples)


cdef Tile read_tile(Samples samples, Span rows, Span band, Reader* reader) noexcept nogil:
    cdef Tile tile = standard_tile(reader.buffer, rows.size, band.size, buffer_stride(samples))
    cdef Py_ssize_t padded = round_up(band.size, FEATURE_STEP), i
    if samples.centre != NULL:
        tile.centre, tile.scale = samples.centre + band.start, samples.scale + band.start
        tile.multiplier = samples.multiplier + band.start
    # The padding may fall on the next samples' values, which then get a weight of zero.
    if samples.X.has_double_rows and (padded == band.size or (
        samples.X.sample_stride == samples.n_features
        and (samples.n_samples - rows.start - rows.size) * samples.n_features >= FEATURE_STEP
    )):
        tile.stride = samples.X.sample_stride
        tile.x = <const double*>samples.X.data + rows.start * tile.stride + band.start
        tile.ahead = band.size if band.size < samples.n_features else rows.size * tile.stride
    elif reader.first_sample != rows.start or reader.first_feature != band.start:
        reader.first_sample, reader.first_feature = rows.start, band.start
        for i in range(rows.size):
            memset(reader.buffer + i * tile.stride + padded - FEATURE_STEP, 0, FEATURE_STEP * 8)
        samples.X.read(rows, band, reader.buffer, tile.stride)
    return tile


cdef inline vec part_of(const double* row, Tile tile, Py_ssize_t v, double absent) noexcept nogil:
    """Vector v of a row of parameters: `absent` for a NULL row, and 0 past the last feature."""
    cdef vec result = splat(0)
    cdef Py_ssize_t size = tile.n_features - v * LANES, i
    if size >= LANES:
        return splat(absent) if row == NULL else (<const vec*>row)[v]
    for i in range(size):
        (<double*>&result)[i] = absent if row == NULL else row[v * LANES + i]
    return result


cdef inline vec raw_mean(const double* mean, Tile tile, Py_ssize_t v) noexcept nogil:
    cdef vec offset = part_of(tile.scale, tile, v, 1) * part_of(mean, tile, v, 0)
    return part_of(tile.centre, tile, v, 0) + offset


cdef inline void project_panel(
    Tile tile, const vec* panel, Py_ssize_t width, Py_ssize_t turn, Py_ssize_t n_turns,
    double* distances, double* projections, Py_ssize_t stride,
) noexcept nogil:
    cdef vec sums[1 + PANEL][ROWS]
    cdef const vec* rows[ROWS]
    cdef const vec* terms
    cdef vec residual
    cdef Py_ssize_t group, ahead, i, k, v
    for group in range(ceil_div(tile.n_samples, ROWS)):
        # The components take turns to fetch the next tile, which spreads its cost over this one.
        ahead, turn = tile.ahead if turn == 0 else 0, turn - 1 if turn else n_turns - 1
        for i in range(ROWS):
            rows[i] = <const vec*>(tile.x + min(group * ROWS + i, tile.n_samples - 1) * tile.stride)
            for k in range(1 + width):
                sums[k][i] = splat(0)
        for v in range(ceil_div(tile.n_features, LANES)):
            terms = panel + v * (2 + PANEL)
            for i in range(ROWS):
                prefetch(<const double*>(rows[i] + v) + ahead, 0, 2)
                residual = rows[i][v] - terms[0]
                sums[0][i] += residual * terms[1] * residual
                for k in range(width):
                    sums[1 + k][i] += residual * terms[2 + k]
        if distances != NULL:
            add_totals(distances + group * ROWS, sums[0])
        for k in range(width):
            add_totals(projections + k * stride + group * ROWS, sums[1 + k])


cdef void project(
    Tile tile, Analyzer component, Py_ssize_t turn, Py_ssize_t n_turns, double* distances,
    double* projections, Py_ssize_t stride,
) noexcept nogil:
    """With r = x - mean, adds r' D^-1 r to distances[i] and B' D^-1 r to projections[:, i].

    Up to three entries past the last sample get copies of its values.
    """
    cdef vec panel[TILE_VECTORS * (2 + PANEL)]  # the mean, D^-1 and D^-1 B, vector by vector
    cdef vec multiplier, precision
    cdef Py_ssize_t q = component.n_factors, n_panels = max(1, ceil_div(q, PANEL))
    cdef Py_ssize_t part, first, width, k, v
    cdef double* out
    for part in range(n_panels):
        first = part * q // n_panels
        width, out = (part + 1) * q // n_panels - first, projections + first * stride
        for v in range(ceil_div(tile.n_features, LANES)):
            multiplier = part_of(tile.multiplier, tile, v, 1)
            precision = part_of(component.precision, tile, v, 1) * multiplier
            panel[v * (2 + PANEL)] = raw_mean(component.mean, tile, v)
            panel[v * (2 + PANEL) + 1] = precision * multiplier
            for k in range(width):
                panel[v * (2 + PANEL) + 2 + k] = precision * (
                    <const vec*>(component.loadings + (first + k) * component.row_size)
                )[v]
        if width == 0:
            project_panel(tile, panel, 0, turn, n_turns, distances, out, stride)
        elif width == 1:
            project_panel(tile, panel, 1, turn, n_turns, distances, out, stride)
        elif width == 2:
            project_panel(tile, panel, 2, turn, n_turns, distances, out, stride)
        elif width == 3:
            project_panel(tile, panel, 3, turn, n_turns, distances, out, stride)
        elif width == 4:
            project_panel(tile, panel, 4, turn, n_turns, distances, out, stride)
        else:
            project_panel(tile, panel, 5, turn, n_turns, distances, out, stride)
        distances, tile.ahead = NULL, 0


cdef inline void distance_panel(
    Tile tile, const vec* panel, Py_ssize_t width, double* distances, Py_ssize_t stride
) noexcept nogil:
    cdef vec sums[CENTRES][ROWS]
    cdef const vec* rows[ROWS]
    cdef const vec* terms
    cdef vec standard, residual
    cdef Py_ssize_t group, i, k, v
    for group in range(ceil_div(tile.n_samples, ROWS)):
        for i in range(ROWS):
            rows[i] = <const vec*>(tile.x + min(group * ROWS + i, tile.n_samples - 1) * tile.stride)
            for k in range(width):
                sums[k][i] = splat(0)
        for v in range(ceil_div(tile.n_features, LANES)):
            terms = panel + v * (2 + CENTRES)
            for i in range(ROWS):
                prefetch(<const double*>(rows[i] + v) + tile.ahead, 0, 2)
                standard = (rows[i][v] - terms[0]) * terms[1]
                for k in range(width):
                    residual = standard - terms[2 + k]
                    sums[k][i] += residual * residual
        for k in range(width):
            add_totals(distances + k * stride + group * ROWS, sums[k])


cdef void add_distances(
    Tile tile, const double* centres, Py_ssize_t n_centres, Py_ssize_t row_size, double* distances,
    Py_ssize_t stride,
) noexcept nogil:
    """Adds |x_i - centres[k]|^2 to distances[k, i], which is padded as for `project`."""
    cdef vec panel[TILE_VECTORS * (2 + CENTRES)]
    cdef Py_ssize_t part, first, width, k, v
    for part in range(ceil_div(n_centres, CENTRES)):
        first = part * CENTRES
        width = min(<Py_ssize_t>CENTRES, n_centres - first)
        for v in range(ceil_div(tile.n_features, LANES)):
            panel[v * (2 + CENTRES)] = part_of(tile.centre, tile, v, 0)
            panel[v * (2 + CENTRES) + 1] = part_of(tile.multiplier, tile, v, 1)
            for k in range(width):
                panel[v * (2 + CENTRES) + 2 + k] = part_of(
                    centres + (first + k) * row_size, tile, v, 0
                )
        if width == 1:
            distance_panel(tile, panel, 1, distances + first * stride, stride)
        elif width == 2:
            distance_panel(tile, panel, 2, distances + first * stride, stride)
        elif width == 3:
            distance_panel(tile, panel, 3, distances + first * stride, stride)
        else:
            distance_panel(tile, panel, 4, distances + first * stride, stride)
        tile.ahead = 0


cdef struct Listed:
    # The samples that count, and for each its share and then its coefficients.
    Py_ssize_t size
    const double* rows[TILE_SAMPLES]
    double numbers[TILE_SAMPLES][1 + PANEL]


cdef inline void add_some(double* target, vec value, Py_ssize_t size) noexcept nogil:
    if size > 0:
        store_some(target, load_some(target, size) + value, size)


cdef inline void gather_panel(
    Tile tile, const Listed* listed, const double* mean, Py_ssize_t width, Py_ssize_t n_vectors,
    double* products, double* squares, Py_ssize_t row_size,
) noexcept nogil:
    cdef vec sums[1 + PANEL][4]
    cdef vec centre[4]
    cdef vec residual, multiplier
    cdef const vec* row
    cdef Py_ssize_t part, first, left, i, k, v
    for part in range(ceil_div(tile.n_features, n_vectors * LANES)):
        first = part * n_vectors
        for v in range(n_vectors):
            centre[v] = raw_mean(mean, tile, first + v)
            for k in range(1 + width):
                sums[k][v] = splat(0)
        for i in range(listed.size):
            row = <const vec*>listed.rows[i] + first
            for v in range(n_vectors):
                if v * LANES % 8 == 0:
                    prefetch(<const double*>(row + v) + 3 * FEATURE_STEP, 0, 2)
                residual = row[v] - centre[v]
                sums[0][v] += residual * residual * listed.numbers[i][0]
                for k in range(width):
                    sums[1 + k][v] += residual * listed.numbers[i][1 + k]
        for v in range(n_vectors):
            multiplier = part_of(tile.multiplier, tile, first + v, 1)
            left = tile.n_features - (first + v) * LANES
            if squares != NULL:
                add_some(squares + (first + v) * LANES, sums[0][v] * multiplier * multiplier, left)
            for k in range(width):
                add_some(
                    products + k * row_size + (first + v) * LANES, sums[1 + k][v] * multiplier, left
                )


cdef void gather(
    Tile tile, const double* mean, const double* shares, const double* coefficients,
    Py_ssize_t n_coefficients, Py_ssize_t stride, double* products, double* squares,
    Py_ssize_t row_size,
) noexcept nogil:
    """Adds sum(coefficients[k, i] r_i) to products[k], and sum(shares[i] r_i^2) to `squares`.

    Each coefficient has its sample's share as a factor, so a negligible share is skipped.
    """
    cdef Listed listed
    cdef Py_ssize_t n_panels = ceil_div(n_coefficients, PANEL), part, first, width, i, k
    cdef Py_ssize_t widest = min(4, FEATURE_STEP // LANES)
    cdef Py_ssize_t samples[TILE_SAMPLES]
    cdef Py_ssize_t size = 0
    cdef double* out
    for i in range(tile.n_samples):
        samples[size] = i
        size += shares[i] > NEGLIGIBLE
    listed.size = size
    for i in range(size):
        listed.rows[i], listed.numbers[i][0] = tile.x + samples[i] * tile.stride, shares[samples[i]]
    for part in range(n_panels if size else 0):
        first = part * n_coefficients // n_panels
        width, out = (part + 1) * n_coefficients // n_panels - first, products + first * row_size
        for i in range(listed.size):
            for k in range(width):
                listed.numbers[i][1 + k] = coefficients[(first + k) * stride + samples[i]]
        if width == 1:
            gather_panel(tile, &listed, mean, 1, widest, out, squares, row_size)
        elif width == 2:
            gather_panel(tile, &listed, mean, 2, 2, out, squares, row_size)
        elif width == 3:
            gather_panel(tile, &listed, mean, 3, 2, out, squares, row_size)
        elif width == 4:
            gather_panel(tile, &listed, mean, 4, 2, out, squares, row_size)
        else:
            gather_panel(tile, &listed, mean, 5, 2, out, squares, row_size)
        squares = NULL
