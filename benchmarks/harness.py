"""Checks that two sides agree, then times them in turn."""

import statistics
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

_SETTLE = 0.25  # seconds for idle BLAS threads to stop spinning
_ROUND = 0.15  # seconds of repeated calls that make one measurement
_SLOW = 2.0  # a side that takes longer is measured three times at most


class MissingPeerError(Exception):
    pass


@dataclass
class Timed:
    """What a peer returns if it keeps its own clock, as R does."""

    answer: Any
    seconds: float


@dataclass
class Peer:
    name: str
    run: Callable[[], Any]
    # Raises unless (our answer, the peer's) agree. None for a yardstick that has no answer.
    check: Callable[[Any, Any], None] | None
    target: float | None = 2.0  # the least ratio of the peer's time to ours; None only compares


@dataclass
class Case:
    name: str
    run: Callable[[], Any]
    peers: list[Peer] = field(default_factory=list)
    most_megabytes: float | None = None


def _once(run: Callable[[], Any]) -> Timed:
    start = time.perf_counter()
    answer = run()
    return answer if isinstance(answer, Timed) else Timed(answer, time.perf_counter() - start)


def _round(run: Callable[[], Any]) -> float:
    time.sleep(_SETTLE)
    deadline, seconds = time.perf_counter() + _ROUND, []
    while not seconds or time.perf_counter() < deadline:
        seconds.append(_once(run).seconds)
    return statistics.median(seconds)


def _peak_megabytes(run: Callable[[], Any]) -> float:
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def measure(case: Case, n_rounds: int) -> list[dict[str, Any]]:
    """A row for each peer. With no rounds, only the answers are checked."""
    ours, rows = case.run(), []
    peak = _peak_megabytes(case.run) if n_rounds else None
    for peer in case.peers or [None]:
        row: dict[str, Any] = {"case": case.name, "peak_mb": peak, "status": "checked"}
        rows.append(row)
        if peer is None:
            if n_rounds:
                row["seconds"] = _round(case.run)
                row["status"] = "met" if peak <= case.most_megabytes else "MISSED"
            row["peer"] = f"at most {case.most_megabytes:g} MB"
            continue
        row |= {"peer": peer.name, "target": peer.target}
        try:
            theirs = _once(peer.run)
        except (ImportError, MissingPeerError) as error:
            row["status"] = f"skipped: {error}"
            continue
        if peer.check is not None:
            peer.check(ours, theirs.answer)
        if n_rounds:
            count = min(n_rounds, 3) if theirs.seconds > _SLOW else n_rounds
            pairs = [(_round(case.run), _round(peer.run)) for _ in range(count)]
            row["seconds"], row["peer_seconds"] = map(statistics.median, zip(*pairs, strict=True))
            row["ratio"] = row["peer_seconds"] / row["seconds"]
            row["status"] = peer.target and ("met" if row["ratio"] >= peer.target else "MISSED")
            if peak > (case.most_megabytes or peak):
                row["status"] = f"MISSED: over {case.most_megabytes:g} MB"
    return rows
