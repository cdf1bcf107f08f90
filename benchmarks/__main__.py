"""Time fastmix beside its peers, and print a table."""

import argparse
import contextlib
import io
import json
import platform
import re
import warnings
from importlib import import_module
from pathlib import Path

import fastmix
from benchmarks.harness import measure
from benchmarks.report import COLUMNS, SUITES, header, line, write_manual


def machine() -> dict[str, str]:
    with contextlib.redirect_stdout(io.StringIO()) as config:
        fastmix.show_config()
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search("model name.*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    lines = (line.strip().split(": ", 1) for line in config.getvalue().splitlines())
    return {"CPU": model[1] if model else platform.processor(), **dict(lines)}


def _key(row):
    return row["suite"], row["case"], row["peer"].partition(" limit")[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all by default")
    parser.add_argument("--quick", action="store_true", help="check answers on small data only")
    parser.add_argument("--only", default="", help="a pattern for 'job | yardstick'")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", type=Path, default=Path("benchmark-results.json"))
    parser.add_argument("--keep", action="store_true", help="update the JSON file's rows")
    parser.add_argument("--docs", action="store_true", help="rewrite the manual's figures")
    options = parser.parse_args()
    # Fixed numbers of iterations are the point here.
    warnings.filterwarnings("ignore", ".*did not converge")

    earlier = json.loads(options.json.read_text())["rows"] if options.keep else []
    report, rows = {"machine": machine()}, {_key(row): row for row in earlier}
    print(", ".join(f"{key}: {value}" for key, value in report["machine"].items()), end="\n\n")
    print(header(COLUMNS.values()))
    for suite in options.suites or SUITES:
        for case in import_module(f"benchmarks.{suite}").cases(options.quick):
            case.peers = [
                p for p in case.peers if re.search(options.only, f"{case.name} | {p.name}")
            ]
            if not case.peers and not (case.most_megabytes and re.search(options.only, case.name)):
                continue
            for row in measure(case, 0 if options.quick else options.rounds):
                row["suite"] = suite
                rows[_key(row)] = row
                print(line(row), flush=True)
        report["rows"] = list(rows.values())
        options.json.write_text(json.dumps(report, indent=1))
    if options.docs:
        write_manual(report)


if __name__ == "__main__":
    main()
