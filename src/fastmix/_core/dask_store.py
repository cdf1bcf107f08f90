"""X as a Dask array on a cluster. Work goes to the chunks, and only its outcomes come back."""

import math
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from fastmix._core.blas import as_one_worker
from fastmix._core.executors import Parcel, large_graphs, send_once
from fastmix._core.store import BLOCK_BYTES, Outcome, Own, Store, readable

_LARGEST_CHUNK = 2**28
_SMALL_CHUNK = 2**21  # bytes that are worked through in about the time that a task takes to start
_SMALL_PARCEL = 2**16


def active_client() -> Any:
    """Dask's current client, if there is one."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].Client.current()
    except ValueError:
        return None


def _run(work: Parcel, arguments: Parcel, blocks: list[Any]) -> Parcel:
    call, pairs = pickle.loads(work.contents), zip(blocks, arguments.contents, strict=True)
    with as_one_worker():
        return Parcel([call(readable(block), *own) for block, own in pairs])


class Chunks(NamedTuple):
    parts: list[slice]
    futures: list[Any]


class DaskStore(Store):
    """Chunks are computed once and kept. The scheduler remakes any that a lost worker held."""

    def __init__(self, source: Any, client: Any) -> None:
        super().__init__(source)
        self._client, self._threads = client, client.nthreads()

    def _lay_out(self, axis: int) -> Chunks:
        X, n_threads = self.source, max(1, sum(self._threads.values()))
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
        with self._client.as_current():
            sys.modules["distributed"].wait(futures)
        return Chunks(*map(list, zip(*kept, strict=True)))

    def _by_thread(self, chunks: list[Any]) -> list[list[int]]:
        """For each thread of the cluster, some of the chunks that its worker holds.

        With a task for each chunk, the scheduler would move chunks to whichever worker was idle.
        """
        holders = self._client.who_has(chunks)
        held: dict[str | None, list[int]] = {}
        for number, chunk in enumerate(chunks):
            choices = holders.get(chunk.key) or [None]
            least_busy = min(choices, key=lambda worker: len(held.get(worker, ())))
            held.setdefault(least_busy, []).append(number)
        if None in held or not held.keys() <= self._threads.keys():  # the cluster has changed
            self._threads = self._client.nthreads()
        groups = []
        for worker, numbers in held.items():
            n_groups = min(self._threads.get(worker, len(numbers)), len(numbers))
            groups += [numbers[i::n_groups] for i in range(n_groups)]
        return groups

    def map(
        self, axis: int, work: Callable[..., Outcome], own: Own = lambda _: ()
    ) -> Iterator[tuple[slice, Outcome]]:
        import cloudpickle

        tasks = [
            (part, chunk, arguments)
            for part, chunk in zip(*self._layout(axis), strict=True)
            if (arguments := own(part)) is not None
        ]
        parts, chunks, owns = map(list, zip(*tasks, strict=True))
        # A small parcel is quicker sent with each task than fetched from another worker.
        client, packed = self._client, cloudpickle.dumps(work)
        shared = Parcel(packed) if len(packed) < _SMALL_PARCEL else send_once(client, packed)
        groups = self._by_thread(chunks)
        name = f"fastmix-{uuid.uuid4().hex}"
        with large_graphs():
            # Messages leave in batches, so all tasks go in one, before the last pass is released.
            self._running = futures = client.map(
                _run,
                [shared] * len(groups),
                [Parcel([owns[number] for number in group]) for group in groups],
                [[chunks[number] for number in group] for group in groups],
                key=[(name, number) for number in range(len(groups))],
            )
        outcomes: dict[int, Outcome] = {}
        for numbers, found in zip(groups, client.gather(futures), strict=True):
            outcomes |= zip(numbers, found.contents, strict=True)
        return ((part, outcomes.pop(number)) for number, part in enumerate(parts))
