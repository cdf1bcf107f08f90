"""From class moments to each feature's effect, standard error and degrees of freedom."""

from libc.math cimport NAN, sqrt
from libc.stdint cimport int32_t, uint8_t

cpdef enum:  # rows of the output
    DIFFERENCE
    EFFECT
    ERROR
    DF
    N_ROWS


def between_classes(
    const double[::1] origin, const double[::1] units, const double[:, ::1] means,
    const double[:, ::1] sums_of_squares, const double[:, ::1] sizes, bint welch,
    int32_t[:, ::1] counts, double[:, ::1] out, uint8_t[:, ::1] flags,
):
    """For several classes, the effect over the error is the root of F.

    The first five arguments are what `group_moments` writes.
    counts : (classes, features), written
    out : (N_ROWS + 2 classes, features), written; the last rows are the means and then the
        standard deviations, in the units of X
    flags : (2, features), written: whether there are enough values, and whether they vary
    """
    cdef Py_ssize_t g = counts.shape[0], j, k
    cdef double unit, n, mean, squares, present, fewest, weight, within, low, high, centre
    cdef double variance, spread, df, difference, effect
    with nogil:
        for j in range(counts.shape[1]):
            unit = units[j]
            present = weight = within = centre = variance = spread = 0
            fewest, low = sizes[0, j], means[0, j]
            high = low
            for k in range(g):
                mean, squares, n = means[k, j], sums_of_squares[k, j], sizes[k, j]
                counts[k, j], out[N_ROWS + k, j] = <int32_t>n, origin[j] + unit * mean
                out[N_ROWS + g + k, j] = sqrt(squares / (n - 1)) * unit
                present, fewest, within = present + n, min(fewest, n), within + squares
                if welch:
                    squares /= n * (n - 1)
                    variance, spread = variance + squares, spread + squares * squares / (n - 1)
                else:
                    low, high, weight = min(low, mean), max(high, mean), weight + 1 / n
                    centre += n * (mean - means[0, j])
            df = present - g
            if welch:  # Satterthwaite's; the bound also settles 0 / 0
                df = variance * variance / spread if variance * variance < df * spread else df
            else:
                variance = within / df * weight
            effect = difference = means[1, j] - means[0, j]
            if g > 2:
                effect, difference = 0, high - low if fewest else NAN
                for k in range(g):
                    mean = means[k, j] - means[0, j] - centre / present
                    effect += sizes[k, j] * mean * mean
                effect = sqrt(effect / (g - 1) * weight)
            flags[0, j] = (fewest >= 1 + welch) & (df >= 1)
            flags[1, j] = (within > 0) | (difference != 0)
            out[<int>DIFFERENCE, j], out[<int>ERROR, j] = difference * unit, sqrt(variance) * unit
            out[<int>EFFECT, j] = effect * unit if flags[0, j] and flags[1, j] else NAN
            out[<int>DF, j] = df
