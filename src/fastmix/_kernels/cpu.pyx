"""Which instruction levels can run here. Compiled for the baseline only."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define HAS_V3 (HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"))
    #define HAS_V4 (HAS_V3 && HAS("avx512f") && HAS("avx512vl") && HAS("avx512bw") \\
                    && HAS("avx512dq") && HAS("avx512cd"))
    """
    const bint HAS_V3
    const bint HAS_V4


def supported_levels():
    """The names of the levels, slowest first."""
    return ("baseline", "v3", "v4")[:1 + <int>HAS_V3 + <int>HAS_V4]
