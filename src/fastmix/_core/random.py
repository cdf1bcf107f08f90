"""Random streams. Each belongs to a task, never to the thread that happens to run it."""

import numpy as np

from fastmix._core.options import check_seed
from fastmix._core.typing import Seed


def as_generator(seed: Seed, name: str = "rng") -> "np.random.Generator":
    """A Generator or RandomState is advanced by use; an integer gives the same stream each time."""
    check_seed(name, seed)
    if isinstance(seed, np.random.RandomState):
        return np.random.default_rng(seed.randint(2**32, size=4, dtype=np.uint32))
    return np.random.default_rng(seed)


def task_streams(rng: "np.random.Generator", n_tasks: int) -> "list[np.random.Generator]":
    """Independent streams. Asking for more leaves the earlier ones as they were."""
    seed = int(rng.integers(2**63))
    return [np.random.default_rng((seed, task)) for task in range(n_tasks)]
