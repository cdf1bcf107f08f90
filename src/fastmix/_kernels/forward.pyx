"""One step of forward selection for Fisher's rule, for every candidate feature in every fold.

Each fold keeps each feature with the chosen ones regressed out, within classes. Adding a feature
then only adds -(residual - its class mean)^2 / (2 variance) to a sample's score for each class.
"""

from fastmix._kernels.simd cimport LANES, less, splat, vabs, vec, vmax, where


def score_candidates(
    double[:, ::1] residuals,
    const Py_ssize_t[::1] bounds,
    const Py_ssize_t[::1] truth,
    const double[:, ::1] scores,
    double[:, :, ::1] means,
    double[:, ::1] squares,
    const double[::1] df,
    const double[:, ::1] slopes,
    const double[::1] last_residuals,
    const double[:, ::1] last_means,
    double[::1] losses,
):
    """Regress out the last choice, and write each candidate's loss. Features fill whole vectors.

    The loss is the count of held-out errors, plus a fraction that favours wide margins.

    residuals, last_residuals, truth, scores : a row for each held-out sample, fold by fold
    means, squares : (folds, classes, features) and (folds, features), of the training samples
    slopes : (folds, features), on the last choice, whose own values are `last_...`
    """
    cdef Py_ssize_t n_vectors = losses.shape[0] // LANES, g = scores.shape[1], fold, i, k, v
    cdef double per_row = 0.25 / residuals.shape[0]
    cdef vec slope, precision, x, own, rival, score, loss
    with nogil:
        for fold in range(squares.shape[0]):
            for v in range(n_vectors):
                slope = (<const vec*>&slopes[fold, 0])[v]
                precision = (<vec*>&squares[fold, 0])[v] - slope * slope
                (<vec*>&squares[fold, 0])[v] = precision
                # Features have unit norm, so this floor is rounding.
                precision = splat(df[fold] / 2) / vmax(precision, splat(1e-10))
                for k in range(g):
                    (<vec*>&means[fold, k, 0])[v] -= slope * last_means[fold, k]
                loss = (<vec*>&losses[0])[v] if fold else splat(0)
                for i in range(bounds[fold], bounds[fold + 1]):
                    x = (<vec*>&residuals[i, 0])[v] - slope * last_residuals[i]
                    (<vec*>&residuals[i, 0])[v] = x
                    own = rival = splat(-1e300)
                    for k in range(g):
                        score = x - (<vec*>&means[fold, k, 0])[v]
                        score = vmax(scores[i, k] - score * score * precision, splat(-1e300))
                        if k == truth[i]:
                            own = score
                        else:
                            rival = vmax(rival, score)
                    loss += where(less(rival, own), splat(0), splat(1))
                    loss -= (own - rival) / (vabs(own - rival) + 2.0) * per_row
                (<vec*>&losses[0])[v] = loss
