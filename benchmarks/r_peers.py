"""Runs R peers in a long-lived R process, timed by R's own clock.

Each package is taken from the first Rscript on the PATH that has it.
"""

import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.harness import MissingPeerError, Timed

_SERVER = """
requests <- file("stdin", "r")
while (length(script <- readLines(requests, 1))) {
    capture.output(suppressWarnings(suppressMessages(source(script))))
    cat("done\\n")
    flush(stdout())
}
"""
_TIMER = """
.start <- Sys.time(); .calls <- 0
repeat {{
    .answer <- {{ {code} }}; .calls <- .calls + 1
    .seconds <- as.double(Sys.time() - .start, units = "secs")
    if (.seconds > 0.05) break
}}
writeBin(c(.seconds / .calls, as.double(unlist(.answer))), "answer")
"""


@cache
def _session(package: str) -> subprocess.Popen:
    for folder in os.get_exec_path():
        if rscript := shutil.which("Rscript", path=folder):
            probe = subprocess.run([rscript, "-e", f"library({package})"], capture_output=True)
            if probe.returncode == 0:
                pipe = subprocess.PIPE
                return subprocess.Popen(
                    [rscript, "-e", _SERVER], stdin=pipe, stdout=pipe, text=True
                )
    raise MissingPeerError(f"no R package {package}")


def run_r(package: str, code: str, setup: str = "", **arrays: np.ndarray) -> Timed:
    """The value of `code` as a flat vector. A 2-D array arrives transposed: genes x samples."""
    session = _session(package)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lines = [f"library({package}); setwd('{folder.as_posix()}')"]
        for key, array in arrays.items():
            np.ascontiguousarray(array, np.float64).tofile(folder / key)
            lines.append(f"{key} <- readBin('{key}', 'double', {array.size})")
            if array.ndim == 2:
                lines.append(f"dim({key}) <- c({array.shape[1]}, {array.shape[0]})")
        script = folder / "peer.R"
        script.write_text("\n".join([*lines, setup, _TIMER.format(code=code), "setwd('..')"]))
        print(script, file=session.stdin, flush=True)
        if session.stdout.readline() != "done\n":
            raise RuntimeError(f"R stopped while running: {code}")
        seconds, answer = np.split(np.fromfile(folder / "answer"), [1])
    return Timed(answer, float(seconds[0]))
