"""Time and memory of `stream-assess report` on large CSV logs, beside DuckDB's bare sum.

    python -m bench.logs              # 5 million rows; needs 2 GB of temporary disk
    python -m bench.logs --large      # also 50 million, and checks the growth; needs 15 GB
    python -m bench.logs --each-row   # also with every row its own period, which takes minutes
    python -m bench.logs --beside ../old   # beside another checkout, in place of DuckDB

At ten times the rows, time and peak memory should grow in step with the work, or less.
Logs are sorted, shuffled, long, with a row for each model, or joined to shuffled labels.
Each figure is from a fresh process. Start-up, measured by the same command on a log of 1,000
rows, is subtracted from both sides. Times are the least of the repeats; memory is the most.
"""

import argparse
import itertools
import operator
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

MODELS = "abcde"
SECONDS_APART = 5  # so an hour holds 720 rows, and a day 17,280
REPORT = [sys.executable, "-m", "stream_assess", "report", "--time", "when", "--target", "actual"]
MOST_GROWTH = 12  # at ten times the rows; a fifth is left for noise
SHAPES = ("sorted", "shuffled", "long", "joined")
PEER = "peer"
IN_FOLDER = "import os, sys; os.chdir(sys.argv[1]); os.execv(sys.argv[2], sys.argv[2:])"
SUM = [
    sys.executable,
    "-c",
    """
import sys, duckdb
duckdb.execute("SET enable_progress_bar = false")
log = duckdb.read_csv(sys.argv[2])
if sys.argv[3:]:
    log = log.join(duckdb.read_csv(sys.argv[-1]), "id")
log.sum(sys.argv[1]).fetchall()
""",
]
WRITE = """
import sys, duckdb
duckdb.execute("SET enable_progress_bar = false")
duckdb.sql(sys.argv[1]).write_csv(sys.argv[2])
"""


Case = tuple[str, str]  # a log's shape, and the period


class Usage(NamedTuple):
    wall: float
    megabytes: float


def run(command: list[str]) -> Usage:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    errors = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(errors)
    size = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Usage(time.perf_counter() - start, size / 1e6)


def measure(
    commands: dict[str, list[str]], log: list[Any], tiny: list[Any], repeats: int
) -> dict[str, Usage]:
    """The commands take turns, so that a slow spell of the machine hits them all."""
    rounds = [
        [(run([*command, *tiny]), run([*command, *log])) for command in commands.values()]
        for _ in range(repeats)
    ]
    return {
        name: Usage(
            min(whole.wall for _, whole in runs) - min(start.wall for start, _ in runs),
            max(whole.megabytes for _, whole in runs),
        )
        for name, runs in zip(commands, zip(*rounds, strict=True), strict=True)
    }


def write_log(path: Path, rows: int, shape: str) -> list[Any]:
    """Five predictions of a target, whose errors drift. A child writes it, to keep us small.

    Returns the arguments that name it.
    """
    samples = rows // len(MODELS) if shape == "long" else rows
    # The multiplier is a prime, so each step comes once.
    step = f"(i * 2654435761) % {samples}" if shape == "shuffled" else "i"
    predictions = ", ".join(
        f"round(actual + (random() - 0.5) * (3 + sin(6 * step / {samples} + {n})), 4) AS {name}"
        for n, name in enumerate(MODELS)
    )
    query = f"""
        SELECT TIMESTAMP '2015-01-01' + to_seconds({SECONDS_APART} * step) AS "when", actual,
            {predictions}
        FROM (SELECT {step} AS step, round(100 * random(), 4) AS actual FROM range({samples}) t(i))
    """
    if shape == "long":
        query = f"UNPIVOT ({query}) ON {', '.join(MODELS)} INTO NAME model VALUE prediction"
    if shape != "joined":
        run([sys.executable, "-c", WRITE, query, str(path)])
        return [path]
    labels, whole = path.with_stem(f"{path.stem}-labels"), path.with_stem("whole")
    run([sys.executable, "-c", WRITE, query, str(whole)])
    with_ids = f"""(SELECT 'id-' || epoch_ms("when") AS id, * FROM read_csv('{whole}'))"""
    for part, file in (
        (f"SELECT * EXCLUDE actual FROM {with_ids}", path),
        (f"SELECT id, actual FROM {with_ids} ORDER BY hash(id)", labels),
    ):
        run([sys.executable, "-c", WRITE, part, str(file)])
    return [path, "--on", "id", "--labels", labels]


def commands(shape: str, beside: str | None) -> dict[str, list[str]]:
    long = shape == "long"
    daily = [*REPORT, *["--model-column", "model"] * long, "--period", "1d"]
    if beside:
        return {PEER: [sys.executable, "-c", IN_FOLDER, beside, *daily], "a day": daily}
    columns = ["actual", *(["prediction"] if long else MODELS)]
    counted = {"1,000 rows": [*REPORT, "--period", "1000"]} if shape in SHAPES[:2] else {}
    return {PEER: [*SUM, ", ".join(columns)], "a day": daily, **counted}


def print_growth(small: dict[Case, Usage], large: dict[Case, Usage]) -> bool:
    """Returns whether all kept in step."""
    print("\n| Log | Period | Time at ten times the rows | Peak memory | In step |")
    print("|---|---|---|---|---|")
    verdicts = []
    for (shape, period), usage in large.items():
        wall, memory = map(operator.truediv, usage, small[shape, period])
        verdicts.append(max(wall, memory) <= MOST_GROWTH)
        print(f"| {shape} | {period} | {wall:.1f} | {memory:.1f} | {verdicts[-1]} |")
    return all(verdicts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--large", action="store_true", help="also ten times as many rows")
    parser.add_argument("--each-row", action="store_true", help="also one period for each row")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--beside", metavar="FOLDER", help="a checkout to take for the peer")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    options = parser.parse_args()

    print("| Rows | Log | Period | Seconds | Peer's | Ratio | Peak MB | Peer's |")
    print("|---|---|---|---|---|---|---|---|")
    sizes = [options.rows, *[10 * options.rows] * options.large]
    usages: dict[int, dict[Case, Usage]] = {rows: {} for rows in sizes}
    with tempfile.TemporaryDirectory() as folder:
        for rows, shape in itertools.product(sizes, options.shapes):
            tiny = write_log(Path(folder, "tiny.csv"), 1000, shape)
            log = write_log(Path(folder, "log.csv"), rows, shape)
            cases = measure(commands(shape, options.beside), log, tiny, options.repeats)
            if options.each_row and (rows, shape) == (options.rows, "shuffled"):
                cases |= measure({"each row": [*REPORT, "--period", "1"]}, log, tiny, 1)
            peer = cases.pop(PEER)
            for period, (wall, megabytes) in cases.items():
                figures = f"{wall:.1f} | {peer.wall:.1f} | {wall / peer.wall:.2f} | {megabytes:.0f}"
                figures += f" | {peer.megabytes:.0f}"
                print(f"| {rows:,} | {shape} | {period} | {figures} |", flush=True)
                usages[rows][shape, period] = cases[period]
    if options.large and not print_growth(*usages.values()):
        sys.exit("time or memory grew faster than the rows")


if __name__ == "__main__":
    main()
