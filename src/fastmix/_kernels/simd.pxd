# Cython is told that `vec` is a double, so that it passes arithmetic through to C, where it acts
# on every lane and broadcasts scalars. Assigning a scalar needs `splat`.

from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree
from libc.stdint cimport int64_t, uintptr_t


cdef extern from "simd.h" nogil:
    ctypedef double vec "fm_vec"
    ctypedef int64_t ivec "fm_ivec"
    ctypedef float floats "fm_floats"
    enum:
        LANES "FM_LANES"
        REGISTERS "FM_REGISTERS"

    vec splat "fm_splat"(double x)
    double lane "fm_lane"(vec x, Py_ssize_t i)
    int64_t integer_lane "fm_lane"(ivec x, Py_ssize_t i)
    double total "fm_sum"(vec x)
    ivec bits "fm_bits"(vec x)
    vec from_bits "fm_from_bits"(ivec x)
    ivec less "fm_less"(vec a, vec b)
    ivec at_least "fm_at_least"(vec a, vec b)
    ivec equal "fm_equal"(vec a, vec b)
    unsigned lanes_at_least "fm_lanes_at_least"(vec a, vec b)
    floats splat_floats "fm_splat_floats"(float x)
    floats one_if_not_zero "fm_one_if_not_zero"(floats x)
    unsigned floats_at_least "fm_floats_at_least"(floats a, floats b)
    vec where "fm_where"(ivec mask, vec a, vec b)
    vec vabs "fm_abs"(vec x)
    vec vmax "fm_max"(vec a, vec b)
    vec vmin "fm_min"(vec a, vec b)
    vec vfma "fm_fma"(vec a, vec b, vec c)
    vec vsqrt "fm_sqrt"(vec x)
    vec vexp "fm_exp"(vec x)
    vec vlog "fm_log"(vec x)
    void add_totals "fm_add_totals"(double* out, const vec* x)
    void transpose "fm_transpose"(vec* x)
    int trailing_zeros "__builtin_ctz"(unsigned x)
    void prefetch "__builtin_prefetch"(const void* address, int to_write, int nearness)


cdef enum:
    STRIP = 4  # vectors worked on together, to hide the latency of each


cdef inline Py_ssize_t ceil_div(Py_ssize_t size, Py_ssize_t step) noexcept nogil:
    return (size + step - 1) // step


cdef inline Py_ssize_t round_up(Py_ssize_t size, Py_ssize_t step) noexcept nogil:
    return ceil_div(size, step) * step


cdef inline vec vlog1p(vec x) noexcept nogil:
    """log(1 + x) for x > -1. The second term restores what adding 1 rounded away."""
    cdef vec rounded = x + 1.0
    return vlog(rounded) + where(less(vabs(x), splat(0.01)), x - (rounded - 1.0), splat(0))


cdef inline vec load_some(const double* source, Py_ssize_t size) noexcept nogil:
    """The first `size` lanes, and the last of them again in any that remain."""
    cdef vec result
    cdef Py_ssize_t i
    if size >= LANES:
        return (<const vec*>source)[0]
    for i in range(LANES):
        (<double*>&result)[i] = source[min(i, size - 1)]
    return result


cdef inline void store_some(double* target, vec value, Py_ssize_t size) noexcept nogil:
    """At most `size` lanes."""
    cdef Py_ssize_t i
    if size >= LANES:
        (<vec*>target)[0] = value
    else:
        for i in range(size):
            target[i] = lane(value, i)


cdef inline double dot(const double* a, const double* b, Py_ssize_t size) noexcept nogil:
    cdef vec even = splat(0), odd = splat(0)
    cdef Py_ssize_t i, n_pairs = size // (2 * LANES)
    for i in range(n_pairs):
        even += (<const vec*>a)[2 * i] * (<const vec*>b)[2 * i]
        odd += (<const vec*>a)[2 * i + 1] * (<const vec*>b)[2 * i + 1]
    cdef double result = total(even + odd)
    for i in range(n_pairs * 2 * LANES, size):
        result += a[i] * b[i]
    return result


cdef inline void add_scaled(
    double* target, const double* source, double factor, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i, n_vectors = size // LANES
    for i in range(n_vectors):
        (<vec*>target)[i] += (<const vec*>source)[i] * factor
    for i in range(n_vectors * LANES, size):
        target[i] += source[i] * factor


cdef inline double* allocate(Py_ssize_t size) except NULL:
    """Zeroed doubles that start on a cache line. Give them back with `release`."""
    cdef void* block = PyMem_RawCalloc(size + 8, sizeof(double))
    if block == NULL:
        raise MemoryError()
    cdef void** start = <void**>((<uintptr_t>block + 64) // 64 * 64)
    (start - 1)[0] = block
    return <double*>start


cdef inline void release(void* start) noexcept:
    if start != NULL:
        PyMem_RawFree((<void**>start - 1)[0])
