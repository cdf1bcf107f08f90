"""Checks that two sides agree, then times them in turn."""

import statistics
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

_SETTLE = 0.12  # seconds for idle BLAS threads to stop spinning
_ROUND = 0.15  # seconds of repeated calls that make one measurement
_SLOW = 2.0  # a side that takes longer is measured twice, and its better time kept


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
    is_brief: bool = False  # one short round, for a survey of many cases


def _once(run: Callable[[], Any]) -> Timed:
    start = time.perf_counter()
    answer = run()
    return answer if isinstance(answer, Timed) else Timed(answer, time.perf_counter() - start)


def _round(run: Callable[[], Any], length: float) -> float:
    time.sleep(_SETTLE)
    deadline, seconds = time.perf_counter() + length, []
    while not seconds or time.perf_counter() < deadline:
        seconds.append(_once(run).seconds)
    return statistics.median(seconds)


def _peak_megabytes(run: Callable[[], Any]) -> float:
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def _times(case: Case, peer: Peer, first: Timed, n_rounds: int) -> tuple[float, float]:
    length, slow = (_ROUND / 3, _ROUND) if case.is_brief else (_ROUND, _SLOW)
    count = 1 if case.is_brief else n_rounds
    if first.seconds > slow:
        theirs = first.seconds if case.is_brief else min(first.seconds, _round(peer.run, length))
        ours = [_round(case.run, length)]
        ours += [_round(case.run, length) for _ in range(count - 1 if ours[0] < slow else 0)]
        return statistics.median(ours), theirs
    pairs = [(_round(case.run, length), _round(peer.run, length)) for _ in range(count)]
    return tuple(map(statistics.median, zip(*pairs, strict=True)))


def measure(case: Case, n_rounds: int) -> list[dict[str, Any]]:
    """A row for each peer. With no rounds, only the answers are checked."""
    ours, peak, rows = _once(case.run), None, []
    if n_rounds and not case.is_brief:
        peak = _peak_megabytes(case.run)
    for peer in case.peers or [None]:
        row: dict[str, Any] = {"case": case.name, "peak_mb": peak, "status": "checked"}
        rows.append(row)
        if peer is None:
            row["peer"] = f"at most {case.most_megabytes:g} MB"
            if n_rounds:
                row |= {"seconds": ours.seconds, "status": "met"}
        else:
            row |= {"peer": peer.name, "target": peer.target}
            try:
                theirs = _once(peer.run)
            except (ImportError, MissingPeerError) as error:
                row["status"] = f"skipped: {error}"
                continue
            if peer.check is not None:
                peer.check(ours.answer, theirs.answer)
            if n_rounds:
                row["seconds"], row["peer_seconds"] = _times(case, peer, theirs, n_rounds)
                row["ratio"] = row["peer_seconds"] / row["seconds"]
                row["status"] = peer.target and ("met" if row["ratio"] >= peer.target else "missed")
        if peak and peak > (case.most_megabytes or peak):
            row["status"] = f"missed: over {case.most_megabytes:g} MB"
    return rows
