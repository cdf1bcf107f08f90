"""Tasks on a caller's `concurrent.futures.Executor`, with the data sent to each worker once."""

import copy
import pickle
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import Any

from fastmix._core.blas import as_one_worker


class Parcel:
    """Dask would look inside a bare tuple, list or dataclass."""

    def __init__(self, contents: Any) -> None:
        self.contents = contents

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Dask leaves arrays where they fell in its message, but kernels need them aligned."""
        self.contents = copy.deepcopy(state["contents"])


class _NotHereError(Exception):
    """The worker is on a machine that cannot see the caller's temporary folder."""


def _itself(parcel: Parcel) -> Parcel:
    return parcel


def large_graphs() -> Any:
    """Dask's advice against large arguments does not apply to what we send just once."""
    import dask

    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})


def send_once(client: Any, contents: Any) -> Any:
    """A Dask future of a `Parcel`. Unlike scattered data, it survives the loss of a worker."""
    with large_graphs():
        return client.submit(_itself, Parcel(contents), pure=False)


@lru_cache(maxsize=1)
def _unpack(path: Path) -> Any:
    if not path.exists():
        raise _NotHereError
    with path.open("rb") as file:
        return pickle.load(file)


def _run(shared: Parcel | Path, task: Parcel) -> Parcel:
    with as_one_worker():
        data = _unpack(shared) if isinstance(shared, Path) else shared.contents
        return Parcel(task.contents(data))


class Remote(ExitStack):
    """Runs tasks, each a picklable function of `shared`, which they must not change."""

    def __init__(self, executor: Any, shared: Any) -> None:
        super().__init__()
        if hasattr(executor, "get_executor"):  # a Dask client
            executor = executor.get_executor()
        if not isinstance(executor, Executor):
            raise TypeError(
                "executor must be a concurrent.futures.Executor or a Dask client; "
                f"got {executor!r:.80}."
            )
        self._executor, self._parcel = executor, Parcel(shared)
        self._handle: Any = None

    def _send(self) -> Any:
        executor = self._executor
        if isinstance(executor, ThreadPoolExecutor):
            return self._parcel
        if type(executor).__module__.startswith("distributed."):
            return send_once(executor._client, self._parcel.contents)  # type: ignore[attr-defined]
        # No executor can address a worker, so each fetches the data when it first needs it.
        folder = self.enter_context(tempfile.TemporaryDirectory(prefix="fastmix-"))
        path = Path(folder, uuid.uuid4().hex)
        with path.open("wb") as file:
            pickle.dump(self._parcel.contents, file, protocol=5)
        return path

    def run(self, tasks: Sequence[Callable[[Any], Any]]) -> Iterator[tuple[int, Any]]:
        """The number and outcome of each task, as they finish."""
        if self._handle is None:
            self._handle = self._send()
        submit = self._executor.submit
        pending = {submit(_run, self._handle, Parcel(task)): i for i, task in enumerate(tasks)}
        try:
            while pending:
                for future in wait(pending, return_when=FIRST_COMPLETED).done:
                    number = pending.pop(future)
                    if isinstance(future.exception(), _NotHereError):
                        pending[submit(_run, self._parcel, Parcel(tasks[number]))] = number
                    else:
                        yield number, future.result().contents
        finally:
            for future in pending:
                future.cancel()
