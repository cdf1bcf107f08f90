"""Measured rows as Markdown tables and a chart."""

from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np

SUITES = {
    "permutations": "Permutation tests",
    "tests": "t tests",
    "fdr": "False discovery rates",
    "centroids": "Shrunken centroids",
    "classifiers": "Other classifiers",
    "mixtures": "Normal mixtures",
    "factors": "Factor analyzers",
    "clustering": "Clustering",
    "survival": "Survival",
    "preprocess": "Preprocessing",
    "hot_loops": "Hot loops",
    "every_call": "Every call, with defaults",
    "machine_limits": "Share of the machine",
    "resources": "Threads and size",
    "scale": "Large data",
}
COLUMNS = {
    "case": "Job",
    "seconds": "fastmix, ms",
    "peak_mb": "Peak MB",
    "peer": "Yardstick",
    "peer_seconds": "Its ms",
    "ratio": "Ratio",
    "target": "Target",
    "status": "",
}


def _cell(value):
    is_number = isinstance(value, (int, float))
    return f"{float(f'{value:.3g}'):,g}" if is_number else str(value or "")


def _line(cells):
    return "| " + " | ".join(map(_cell, cells)) + " |"


def header(titles):
    return _line(titles) + "\n|" + "---|" * len(titles)


def line(row):
    in_ms = {key: 1e3 * row[key] for key in ("seconds", "peer_seconds") if key in row}
    return _line(map((row | in_ms).get, COLUMNS))


def _survey(rows):
    """A line for each call, and a ratio for each size and way in."""
    calls = {}
    for row in rows:
        call, way = row["case"].rsplit(": ", 1)
        ratio = _cell(row.get("ratio", "skipped"))
        ways = calls.setdefault((call, row["peer"], row["target"]), {})
        ways[way] = f"**{ratio}**" if row["status"] == "missed" else ratio
    columns = list(max(calls.values(), key=len))
    lines = [_line([*call, *map(ways.get, columns)]) for call, ways in calls.items()]
    return "\n".join([header(["Call", "Yardstick", "Target", *columns]), *lines])


def _chart(rows, path):
    import matplotlib as mpl

    rows = [row for row in rows if "ratio" in row and (row["target"] or 0) >= 2]
    titles = list(dict.fromkeys(SUITES[row["suite"]] for row in rows))
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fastmix"}):
        from matplotlib.figure import Figure

        ax = Figure((8, 4.8), layout="constrained").subplots()
        heights = np.array([titles.index(SUITES[row["suite"]]) for row in rows], float)
        heights += np.random.default_rng(0).uniform(-0.25, 0.25, len(rows))
        ratios = np.array([row["ratio"] for row in rows])
        met = np.array([row["ratio"] >= row["target"] for row in rows])
        ax.plot(ratios[met], heights[met], "o", color="#0072B2", ms=3.5, label="target met")
        ax.plot(ratios[~met], heights[~met], "x", color="#D55E00", ms=5, label="missed")
        ax.axvline(2, color="0.4", linestyle="--", linewidth=1, label="2x")
        ax.set(
            xscale="log", xlabel="The yardstick's time over ours", ylim=(len(titles) - 0.4, -0.6)
        )
        ax.set_yticks(range(len(titles)), titles)
        ax.xaxis.set_major_formatter("{x:,g}x")
        ax.figure.legend(loc="outside upper right", ncols=3, frameon=False)
        ax.figure.savefig(path, metadata={"Date": None, "Creator": None})


def write_manual(report, folder=Path(__file__).parents[1] / "docs"):
    rows = sorted(report["rows"], key=lambda row: list(SUITES).index(row["suite"]))
    _chart(rows, folder / "speed.svg")
    parts = [
        "# Speed figures",
        "`python -m benchmarks --docs` writes this page. [Speed](speed.md) has the method.",
        "; ".join(f"{key}: {value}" for key, value in report["machine"].items()) + ".",
    ]
    for suite, its_rows in groupby(rows, itemgetter("suite")):
        parts.append(f"## {SUITES[suite]}")
        if suite == "every_call":
            parts += ["Ratios; those in bold miss the target.", _survey(its_rows)]
        else:
            parts.append("\n".join([header(COLUMNS.values()), *map(line, its_rows)]))
    (folder / "speed-figures.md").write_text("\n\n".join(parts) + "\n")
