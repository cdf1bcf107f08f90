"""X as a Dask array on a cluster. Work goes to the chunks, and only its outcomes come back."""

import math
import sys
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from fastmix._core.executors import Parcel, as_one_worker, send_once
from fastmix._core.store import BLOCK_BYTES, Outcome, Own, Store, readable

_LARGEST_CHUNK = 8 * BLOCK_BYTES
_SMALL_CHUNK = 2**21  # bytes that are worked through in about the time that a task takes to start
_GATHERED = 64  # outcomes at once


def active_client() -> Any:
    """Dask's current client, if there is one."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].Client.current()
    except ValueError:
        return None


def _run(work: Parcel, block: Any, arguments: Parcel) -> Any:
    with as_one_worker():
        return work.contents(readable(block), *arguments.contents)


class Chunks(NamedTuple):
    parts: list[slice]
    futures: list[Any]


class DaskStore(Store):
    """Chunks are computed once and kept. The scheduler remakes any that a lost worker held."""

    def __init__(self, source: Any, client: Any) -> None:
        super().__init__(source)
        self._client = client

    def _lay_out(self, axis: int) -> Chunks:
        X, n_threads = self.source, max(1, sum(self._client.nthreads().values()))
        n_chunks, line = X.numblocks[axis], X.nbytes // X.shape[axis]
        fewest = min(n_threads, X.nbytes // _SMALL_CHUNK)
        most = max(8 * n_threads, X.nbytes // _SMALL_CHUNK)
        if (
            X.numblocks[1 - axis] > 1
            or not fewest <= n_chunks <= most
            or max(X.chunks[axis]) * line > _LARGEST_CHUNK
        ):
            n_chunks = n_threads * math.ceil(X.nbytes / (2 * BLOCK_BYTES * n_threads))
            X = X.rechunk({axis: math.ceil(X.shape[axis] / n_chunks), 1 - axis: -1})
        bounds = pairwise(accumulate(X.chunks[axis], initial=0))
        futures = self._client.compute(X.to_delayed(optimize_graph=False).ravel().tolist())
        kept = [
            (slice(a, b), future) for (a, b), future in zip(bounds, futures, strict=True) if a < b
        ]
        return Chunks(*map(list, zip(*kept, strict=True)))

    def map(
        self, axis: int, work: Callable[..., Outcome], own: Own = lambda _: ()
    ) -> Iterator[tuple[slice, Outcome]]:
        client = self._client
        tasks = [
            (part, chunk, Parcel(arguments))
            for part, chunk in zip(*self._layout(axis), strict=True)
            if (arguments := own(part)) is not None
        ]
        if not tasks:
            return
        parts, chunks, parcels = map(list, zip(*tasks, strict=True))
        shared = send_once(client, work)
        futures = client.map(_run, [shared] * len(parts), chunks, parcels, pure=False)
        while futures:
            yield from zip(parts, client.gather(futures[:_GATHERED]), strict=False)
            del parts[:_GATHERED], futures[:_GATHERED]
