"""Data and strategies that several test modules use."""

import numpy as np
from hypothesis import strategies as st

seeds = st.integers(0, 2**32 - 1)
thread_counts = st.sampled_from([1, 2])


def around(*widths, least=1):
    """Sizes on both sides of each block or vector width, and small ones."""
    edges = [size for width in widths for size in (width - 1, width, width + 1) if size >= least]
    return st.sampled_from(edges) | st.integers(least, least + 9)


def standardised(X, *axes):
    """Axis 1 standardises each sample, and axis 0 each gene."""
    for axis in axes:
        X = (X - X.mean(axis, keepdims=True)) / X.std(axis, ddof=1, keepdims=True)
    return X


def disguises(X, folder):
    """The same small non-negative whole numbers, in every form in which users have them."""
    import pandas as pd
    import polars as pl

    for dtype in ("f4", "f2", ">f8", "g", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "O"):
        yield X.astype(dtype)
    yield np.asfortranarray(X)
    yield np.asfortranarray(X, dtype="f4")
    yield np.where(np.arange(2 * X.shape[1]) % 2, np.nan, np.repeat(X, 2, axis=1))[:, ::2]
    yield np.hstack([X, np.full_like(X, np.nan)])[:, : X.shape[1]]
    yield X[::-1, ::-1].copy()[::-1, ::-1]
    yield np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)
    np.save(folder / "X.npy", X)
    yield np.load(folder / "X.npy", mmap_mode="r")
    yield X.tolist()
    yield np.ma.array(X)
    yield pd.DataFrame(X)
    yield pd.DataFrame(X).astype("Int64")
    yield pd.DataFrame(X).astype({0: "int8", 1: "Float32"})
    yield pl.DataFrame(X, orient="row")


def estimator_classes():
    """Every public estimator, so that a new one cannot be left out of a test."""
    import fastmix

    modules = (getattr(fastmix, name) for name in fastmix._SUBMODULES if name != "plot")
    members = (getattr(module, name) for module in modules for name in module.__all__)
    return [member for member in members if hasattr(member, "fit")]


def same_partition(a, b):
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))


def at_most(rate, level, n_trials):
    """Whether a simulated rate is within three standard errors above `level`."""
    return rate <= level + 3 * np.sqrt(level * (1 - level) / n_trials)
