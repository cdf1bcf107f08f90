"""X that is read a block at a time: on disk, sparse, or too long for per-sample arrays."""

import math
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fastmix._core.limits import require_memory
from fastmix._core.threads import checkpoint
from fastmix._core.typing import Array, Indices

Outcome = TypeVar("Outcome")
# From the positions of a block, the arguments that go with it; None to skip the block.
Own = Callable[[slice], tuple[Any, ...] | None]

SAMPLES, FEATURES = 0, 1
BLOCK_BYTES = 24 * 2**20
READABLE = frozenset(np.dtype(code) for code in "dfbBhHiIlLqQ?")
_SHORTEST_RUN = 2**14  # bytes; shorter reads of a contiguous file waste most of what is fetched


def readable(block: Any) -> Array:
    """A dense array of a type that the kernels read."""
    block = block.compute() if hasattr(block, "dask") else block
    if np.ma.is_masked(block):
        return block.astype(np.float64).filled(np.nan)
    block = block.toarray() if hasattr(block, "toarray") else np.asarray(block)
    return block if block.dtype in READABLE and block.flags.aligned else block.astype(np.float64)


def slices(start: int, stop: int, step: int) -> list[slice]:
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]


class Transposed:
    """A lazy transpose of anything that can be sliced."""

    def __init__(self, source: Any) -> None:
        self.source, self.shape, self.dtype = source, source.shape[::-1], source.dtype
        chunks = _chunk_shape(source)
        self.chunks = None if chunks is None else chunks[::-1]

    def __getitem__(self, key: tuple[slice, slice]) -> Any:
        return self.source[key[::-1]].T


def transposed(X: Any) -> Any:
    """A features x samples array as samples x features, without reading it.

    HDF5 and Zarr arrays have no ``.T``; this stands in for it.

    Examples
    --------
    >>> transposed(np.zeros((1000, 6))).shape
    (6, 1000)
    """
    if len(getattr(X, "shape", ())) != 2:
        raise ValueError(f"X must be a 2-D array; got {X!r:.80}.")
    return X.T if hasattr(type(X), "T") else Transposed(X)


def _chunk_shape(source: Any) -> tuple[int, ...] | None:
    return getattr(source, "chunksize", None) or getattr(source, "chunks", None)


def _contiguous_axis(source: Any) -> int:
    return SAMPLES if isinstance(source, Transposed) else FEATURES


class _Columns:
    """Blocks of whole columns of `source`, which together read each of its chunks once."""

    def __init__(self, source: Any, contiguous: bool) -> None:
        """`contiguous` says that, unless it has chunks, a file holds each row in one piece."""
        (height, width), self._source = source.shape, source
        item_size = source.dtype.itemsize if source.dtype in READABLE else 8
        step = max(1, BLOCK_BYTES // (height * item_size))
        chunks = _chunk_shape(source)
        if chunks is None:
            chunks = (1, width if contiguous and step * item_size < _SHORTEST_RUN else 1)
        self._file: Any = None
        if chunks[1] <= 2 * step:
            self.parts = slices(0, width, max(1, step // chunks[1]) * chunks[1])
            return
        # Every block would unpack the same chunks again, so lay the blocks out in a scratch file.
        self._file, self.parts = tempfile.TemporaryFile(), []  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._dtype = source.dtype if source.dtype in READABLE else np.dtype(np.float64)
        tall = max(1, BLOCK_BYTES // (math.prod(chunks) * item_size)) * chunks[0]
        for columns in slices(0, width, chunks[1]):
            parts = slices(columns.start, columns.stop, step)
            self.parts += parts
            for rows in slices(0, height, tall):
                tile = readable(source[rows, columns])
                for part in parts:
                    piece = tile[:, part.start - columns.start : part.stop - columns.start]
                    self._file.seek(item_size * (part.start * height + rows.start * piece.shape[1]))
                    self._file.write(np.ascontiguousarray(piece))
        self._file.flush()

    def read(self, part: slice) -> Array:
        if self._file is None:
            return readable(self._source[slice(None), part])
        shape = self._source.shape[0], part.stop - part.start
        offset = part.start * shape[0] * self._dtype.itemsize
        return np.asarray(np.memmap(self._file, self._dtype, "r", offset, shape))


class Store:
    """Work is done on blocks of whole samples or whole features, and the caller merges it."""

    ndim = 2

    def __init__(self, source: Any) -> None:
        self.source, self.shape, self.dtype = source, tuple(source.shape), source.dtype
        self.size = math.prod(self.shape)
        self._layouts: dict[int, Any] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return int(self.shape[0])

    def __reduce__(self) -> tuple[Any, ...]:
        check_portable(self)
        return type(self), (self.source,)

    def _is_in_memory(self) -> bool:
        return isinstance(self.source, np.ndarray) or hasattr(self.source, "tocsr")

    def _lay_out(self, axis: int) -> Any:
        source = self.source
        if hasattr(source, "tocsr"):
            source = source.tocsc() if axis == FEATURES else source.tocsr()
        contiguous = not self._is_in_memory() and axis == _contiguous_axis(source)
        return _Columns(source if axis == FEATURES else Transposed(source), contiguous)

    def _layout(self, axis: int) -> Any:
        with self._lock:
            if axis not in self._layouts:
                self._layouts[axis] = self._lay_out(axis)
            return self._layouts[axis]

    def parts(self, axis: int) -> list[slice]:
        return list(self._layout(axis).parts)

    def map(
        self, axis: int, work: Callable[..., Outcome], own: Own = lambda _: ()
    ) -> Iterator[tuple[slice, Outcome]]:
        """Each block's positions and work(block, *own(positions)), in order."""
        layout = self._layout(axis)
        for part in layout.parts:
            if (arguments := own(part)) is not None:
                block = layout.read(part)
                outcome = work(block if axis == FEATURES else block.T, *arguments)
                del block  # or two would be held while the next is read
                yield part, outcome
                checkpoint()

    @property
    def axis(self) -> int:
        """For work that either axis would serve: the one in use, or else the longer."""
        return next(iter(self._layouts), FEATURES if self.shape[1] > self.shape[0] else SAMPLES)

    def __getitem__(self, rows: int | Indices) -> Array:
        """One row, or some in ascending order."""
        if isinstance(self.source, np.ndarray):
            return readable(self.source[rows])
        wanted = np.atleast_1d(rows)

        def own(part: slice) -> tuple[Indices] | None:
            low, high = wanted.searchsorted([part.start, part.stop])
            return (wanted[low:high] - part.start,) if low < high else None

        found = np.vstack([rows for _, rows in self.map(SAMPLES, np.ndarray.__getitem__, own)])
        return found if np.ndim(rows) else found[0]

    @property
    def T(self) -> "Store":
        return _View(self, self.shape[::-1], np.transpose, turns=True)

    def of_features(self, columns: Indices) -> "Store":
        """For work on blocks of samples."""
        change = partial(np.take, indices=columns, axis=1)
        return _View(self, (len(self), len(columns)), change, turns=False)

    def whole(self) -> Array:
        require_memory(
            self.size * (self.dtype.itemsize / 8 if self.dtype in READABLE else 1),
            f"This method holds all of X, and {self.shape[0]:,} x {self.shape[1]:,} values",
            "Filter the features first.",
        )
        source = self.source
        return readable(source if hasattr(source, "tocsr") else source[:, :])


def check_portable(values: Any) -> None:
    if isinstance(values, Store) and not values._is_in_memory():
        raise ValueError(
            "executor sends X to its workers, so it needs X in memory. Leave executor out, and "
            "pass a Dask array to work on a cluster."
        )


class _View(Store):
    """Another store's blocks, changed as they are read."""

    def __init__(
        self, store: Store, shape: tuple[int, ...], change: Callable[[Array], Array], turns: bool
    ) -> None:
        self._store, self._change, self._turns = store, change, turns
        self.source, self.shape, self.size = None, shape, math.prod(shape)

    def parts(self, axis: int) -> list[slice]:
        return self._store.parts(axis ^ self._turns)

    def map(
        self, axis: int, work: Callable[..., Outcome], own: Own = lambda _: ()
    ) -> Iterator[tuple[slice, Outcome]]:
        return self._store.map(axis ^ self._turns, partial(_changed, self._change, work), own)


def _changed(
    change: Callable[[Array], Array], work: Callable[..., Outcome], block: Array, *arguments: Any
) -> Outcome:
    return work(change(block), *arguments)
