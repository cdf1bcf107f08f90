"""Another project's module, which uses fastmix without the GIL or NumPy's headers."""

from libc.stdint cimport int32_t, int64_t

from fastmix cimport cython_steps as steps


def em(double[:, ::1] X, double[::1] w, double[:, ::1] m, double[:, :, ::1] c, int n_steps):
    cdef double total = 0
    cdef steps.Status status = steps.OK
    with nogil:
        while n_steps and status == steps.OK:
            status = steps.em_step(
                &X[0, 0], X.shape[0], X.shape[1], w.shape[0], steps.FULL, NULL, 0,
                &w[0], &m[0, 0], &c[0, 0, 0], &w[0], &m[0, 0], &c[0, 0, 0], &total,
            )
            n_steps -= 1
    return <int>status, total


def e_then_m(double[:, ::1] X, double[::1] w, double[:, ::1] m, double[::1] c, double[:, ::1] tau):
    cdef Py_ssize_t n = X.shape[0], p = X.shape[1], g = w.shape[0]
    cdef double total
    return <int>steps.e_step(
        &X[0, 0], n, p, g, steps.TIED_DIAG, &w[0], &m[0, 0], &c[0], &tau[0, 0], &total
    ) or <int>steps.m_step(
        &X[0, 0], n, p, g, steps.TIED_DIAG, NULL, 0.5, &tau[0, 0], &w[0], &m[0, 0], &c[0]
    )


def factor(double[:, ::1] X, double[::1] w, double[:, ::1] m, double[:, :, ::1] B, double[:, ::1] D):
    cdef double total
    return <int>steps.factor_step(
        &X[0, 0], X.shape[0], X.shape[1], w.shape[0], B.shape[2], True, NULL, 0,
        &w[0], &m[0, 0], &B[0, 0, 0], &D[0, 0], &w[0], &m[0, 0], &B[0, 0, 0], &D[0, 0], &total,
    )


def count(double[:, ::1] X, int32_t[::1] y, int32_t[:, ::1] permutations, int64_t[::1] counts):
    cdef steps.Status status
    with nogil:
        status = steps.permutation_counts(
            &X[0, 0], X.shape[0], X.shape[1], &y[0], &permutations[0, 0], permutations.shape[0],
            steps.STUDENT, 0, steps.GREATER, &counts[0],
        )
    return <int>status


def score(
    double[:, ::1] X, double[::1] centre, double[::1] scale, double[:, ::1] offsets,
    double[::1] errors, double[::1] priors, double[:, ::1] scores,
):
    return <int>steps.centroid_scores(
        &X[0, 0], X.shape[0], X.shape[1], priors.shape[0], &centre[0], &scale[0], &offsets[0, 0],
        &errors[0], &priors[0], 0.5, &scores[0, 0],
    )


def without_data():
    return <int>steps.e_step(NULL, 1, 1, 1, steps.FULL, NULL, NULL, NULL, NULL, NULL)
