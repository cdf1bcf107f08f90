"""The version, and what this installation runs on."""

import platform
from importlib.metadata import version

from fastmix import _kernels
from fastmix._core.threads import usable_cores
from fastmix._kernels.vector_math import N_LANES

__version__ = version("fastmix")


def show_config() -> None:
    """Print the versions, instruction level, thread count and BLAS in use, for a bug report."""
    import scipy.linalg
    from threadpoolctl import threadpool_info

    blas = [
        f"{pool['internal_api']} {pool['version']} ({pool.get('architecture')})"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    ]
    rows = {
        "fastmix": __version__,
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "NumPy": version("numpy"),
        "SciPy": scipy.__version__,
        "BLAS": ", ".join(blas),
        "instruction level": f"{_kernels.LEVEL} ({N_LANES} doubles a vector)",
        "supported levels": ", ".join(_kernels.SUPPORTED_LEVELS),
        "threads": usable_cores(),
    }
    for name, value in rows.items():
        print(f"{name:>17}: {value}")
