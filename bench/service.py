"""The service, its client and the join, each beside its peer: python -m bench.service --help"""

import contextlib
import http.client
import json
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

import stream_assess as sa
from bench import logs
from bench.tables import print_table
from bench.timing import Job, duration, race
from stream_assess._service.store import DURABLE
from stream_assess.client import Client

MODELS, BATCH, LABEL_DELAY = "abcde", 500, 10  # the last in batches
RNG = np.random.default_rng(0)
SERVE = [sys.executable, "-m", "stream_assess", "serve", "--port", "0"]
BARE = [sys.executable, "-m", "bench.service", "bare"]
JOIN = """
import sys, duckdb
duckdb.execute("SET enable_progress_bar = false")
sums = ", ".join(f"sum(({model} - actual) ** 2)" for model in "abcde")
duckdb.sql(f"SELECT {sums} FROM '{sys.argv[1]}' JOIN '{sys.argv[2]}' USING (id)").fetchall()
"""


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command(hidden=True)
@click.argument("store")
def bare(store: str) -> None:
    """The peer: routes that commit the same rows, as durably, and check and score nothing."""
    import uvicorn
    from starlette.applications import Starlette
    from starlette.responses import JSONResponse
    from starlette.routing import Route

    database = sqlite3.connect(store)
    database.executescript(
        f"{DURABLE} CREATE TABLE predictions (id TEXT PRIMARY KEY, t, {', '.join(MODELS)});"
        "CREATE TABLE labels (id TEXT PRIMARY KEY, y);"
    )

    async def write(request):
        table, rows = request.path_params["table"], await request.json()
        if table == "labels":
            values = [(row["id"], row["y"]) for row in rows]
        else:
            values = [(row["id"], row["t"], *row["predictions"].values()) for row in rows]
        with database:
            marks = ",".join("?" * len(values[0]))
            database.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({marks})", values)
        return JSONResponse({"taken": len(rows)})

    app = Starlette(routes=[Route("/api/{table}", write, methods=["POST"])])
    uvicorn.run(app, port=0, access_log=False)


@contextlib.contextmanager
def started(
    command: list[str], folder: str | None = None
) -> Iterator[tuple[subprocess.Popen, int]]:
    """A server, which is killed at the end, and its port."""
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            found = (re.search(r"http://[\d.]+:(\d+)", line) for line in process.stderr)
            yield process, int(next(filter(None, found))[1])
        finally:
            process.kill()


def post_all(port: int, requests: Iterator[tuple[str, bytes]]) -> float:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        start = time.perf_counter()
        for route, body in requests:
            connection.request("POST", f"/api/{route}", body, {"Content-Type": "application/json"})
            if (reply := connection.getresponse()).status != 200:
                raise click.ClickException(reply.read().decode())
            reply.read()
        return time.perf_counter() - start


def traffic(samples: int, random_ids: bool) -> list[tuple[str, bytes]]:
    ids = [str(uuid.uuid4()) if random_ids else f"order-{i:09}" for i in range(samples)]
    predictions = [
        {"id": ids[i], "predictions": dict(zip(MODELS, row, strict=True)), "t": 1.7e9 + i / 100}
        for i, row in enumerate(RNG.random((samples, 5)).tolist())
    ]
    labels = [{"id": i, "y": y} for i, y in zip(ids, RNG.random(samples).tolist(), strict=True)]
    turns = [
        (start + delay * BATCH, route, json.dumps(rows[start : start + BATCH]).encode())
        for route, rows, delay in [("predictions", predictions, 0), ("labels", labels, LABEL_DELAY)]
        for start in range(0, samples, BATCH)
    ]
    return [(route, body) for _, route, body in sorted(turns)]


@main.command()
@click.option("--samples", default=100_000, show_default=True)
@click.option("--repeats", default=3, show_default=True)
@click.option("--beside", metavar="FOLDER", help="Take another checkout's service for the peer.")
def throughput(samples: int, repeats: int, beside: str | None) -> None:
    """Labelled samples a second, from one connection, in batches of 500."""
    table = {}
    for random_ids, kind in [(True, "UUIDs"), (False, "Rising ids")]:
        periods = ["100"] if beside else ["100", "1min", "1"]
        requests = traffic(samples, random_ids)
        commands = {period: [*SERVE, "--period", period] for period in periods}
        commands["peer"] = commands["100"] if beside else BARE
        best = dict.fromkeys(commands, 0.0)
        for name in [*commands] * repeats:
            checkout = beside if name == "peer" else None
            with (
                tempfile.TemporaryDirectory() as folder,
                started([*commands[name], f"{folder}/db"], checkout) as (_, port),
            ):
                best[name] = max(best[name], samples / post_all(port, iter(requests)))
        peer = best.pop("peer")
        for period, rate in best.items():
            cells = [f"{round(rate, -2):,.0f}", f"{round(peer, -2):,.0f}", f"{rate / peer:.2f}"]
            table[f"{kind}, `--period {period}`"] = cells
    print_table("Samples a second", ["The service", beside or "The bare route", "Ratio"], table)


@main.command()
@click.option("--repeats", default=7, show_default=True)
def client(repeats: int) -> None:
    """`Client.record` beside `Ledger.record`, with the service running."""
    rows = [dict(zip(MODELS, row, strict=True)) for row in RNG.random((50_000, 5)).tolist()]
    clients, costs = [], []

    def recording(make) -> Job:
        def job():
            for earlier in clients:
                earlier.close(60)
            target, ids = make(), [str(uuid.uuid4()) for _ in rows]
            return lambda: list(map(target.record, ids, rows))

        return job

    def new_client() -> Client:
        clients.append(Client(f"http://127.0.0.1:{port}"))
        return clients[-1]

    with tempfile.TemporaryDirectory() as folder, started([*SERVE, f"{folder}/db"]) as (_, port):
        ledgers = recording(lambda: sa.Ledger(sa.Monitor(list(MODELS), period=100)))
        call, peer = race(recording(new_client), ledgers, repeats)
        for _ in range(repeats):
            work, start = recording(new_client)(), time.process_time()
            work()
            clients[-1].close(60)
            costs.append(time.process_time() - start)
    assert not any(each.dropped for each in clients)
    figures = {"The call": call, "With the CPU time of sending": min(costs)}
    table = {
        name: [duration(each / len(rows)), duration(peer / len(rows)), f"{each / peer:.2f}"]
        for name, each in figures.items()
    }
    print_table("`Client.record`", ["A row", "`Ledger.record`", "Ratio"], table)


@main.command()
@click.option("--pending", default=10_000_000, show_default=True)
def capacity(pending: int) -> None:
    """Peak memory with many predictions waiting, and the time to start again after a kill."""
    values = json.dumps(dict(zip(MODELS, RNG.random(5).tolist(), strict=True)))

    def bodies(route: str, field: str, stop: int) -> Iterator[tuple[str, bytes]]:
        for start in range(0, stop, 10_000):
            rows = (f'{{"id":"order-{i:09}",{field}}}' for i in range(start, start + 10_000))
            yield route, f"[{','.join(rows)}]".encode()

    with tempfile.TemporaryDirectory() as folder:
        with started([*SERVE, f"{folder}/db"]) as (process, port):
            post_all(port, bodies("predictions", f'"predictions":{values}', pending))
            size = sum(file.stat().st_size for file in Path(folder).iterdir())
            post_all(port, bodies("labels", '"y":1', pending // 20))
            status = Path(f"/proc/{process.pid}/status").read_text()
        start = time.perf_counter()
        with started([*SERVE, f"{folder}/db"]):
            restart = time.perf_counter() - start
    peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024
    print(f"{pending:,} pending: {peak / 1e6:.0f} MB of memory, {size / 1e9:.1f} GB of disk.")
    print(f"A start after a kill took {restart:.1f} s.")


def write_pair(folder: Path, rows: int, key: str, suffix: str) -> Path:
    """Predictions in order of time, and their labels shuffled."""
    folder.mkdir()
    models = ", ".join(f"round(100 * random(), 4) AS {name}" for name in MODELS)
    when = f"TIMESTAMP '2015-01-01' + to_seconds({logs.SECONDS_APART} * i)"
    shuffled = f"(SELECT n * 2654435761 % {rows} AS i FROM range({rows}) t(n))"
    queries = {
        "predictions": f'SELECT {key} AS id, {when} AS "when", {models} FROM range({rows}) t(i)',
        "labels": f"SELECT {key} AS id, round(100 * random(), 4) AS actual FROM {shuffled}",
    }
    for name, query in queries.items():
        copy = f"COPY ({query}) TO '{folder / name}.{suffix}'"
        logs.run([sys.executable, "-c", "import sys, duckdb; duckdb.sql(sys.argv[1])", copy])
    return folder


@main.command()
@click.option("--rows", default=5_000_000, show_default=True)
@click.option("--repeats", default=3, show_default=True)
def join(rows: int, repeats: int) -> None:
    """`report --labels` beside DuckDB's join and sum, start-up aside."""
    uuids, table = "md5(i::VARCHAR)::UUID::VARCHAR", {}
    for kind, key, suffix in [
        ("CSV, UUIDs", uuids, "csv"),
        ("CSV, whole numbers", "i", "csv"),
        ("Parquet, UUIDs", uuids, "parquet"),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            pairs = (write_pair(Path(folder, str(n)), n, key, suffix) for n in (rows, 1000))
            files = [
                [f"{pair}/{name}.{suffix}" for name in ("labels", "predictions")] for pair in pairs
            ]
            commands = {
                "ours": [*logs.REPORT, "--period", "1d", "--on", "id", "--labels"],
                "peer": [sys.executable, "-c", JOIN],
            }
            ours, peer = logs.measure(commands, *files, repeats).values()
        seconds = f"{ours.wall:.1f}", f"{peer.wall:.1f}", f"{ours.wall / peer.wall:.1f}"
        table[kind] = [*seconds, f"{ours.megabytes:.0f}"]
    print_table(f"{rows:,} predictions", ["Seconds", "DuckDB's", "Ratio", "Peak MB"], table)


if __name__ == "__main__":
    main()
