"""What the dashboard, with 20 connected clients, costs a loop that does nothing but update.

    python -m bench.dashboard

Rounds without a server alternate with rounds with one, and the cost is the median loss of
throughput. The clients run in another process and follow the stream that the page follows. Each
server's history is filled first, so its messages are as large as they get. "CPU share" is
the part of the process's CPU time that the dashboard's threads took, which other work on the
machine disturbs less.
"""

import asyncio
import multiprocessing
import statistics
import time

import click
import numpy as np

import stream_assess as sa
from stream_assess.dashboard._past import MOST_ROWS

CLIENTS = 20
CASES = [(5, 1), (5, 100), (70, 100)]  # models, and samples a period


async def follow(port, views):
    while True:  # a page reconnects whenever the server asks it to
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=2**26)
        writer.write(b"GET /api/stream?view=page HTTP/1.0\r\nHost: localhost\r\n\r\n")
        while line := await reader.readline():
            views.value += line == b"event: view\n"
        writer.close()


def run_clients(port, views):
    async def all_clients():
        await asyncio.gather(*(follow(port, views) for _ in range(CLIENTS)))

    asyncio.run(all_clients())


def updates_per_second(monitor, rows, seconds):
    started, updates = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < seconds:
        for row in rows:
            monitor.update(row)
        updates += len(rows)
    return updates / elapsed


def while_watched(monitor, rows, period, seconds):
    """Updates a second, the other threads' share of the CPU time, and views a client and second."""
    processes = multiprocessing.get_context("spawn")
    views = processes.Value("q", lock=False)
    with sa.serve(monitor, port=0) as server:
        for index in range(MOST_ROWS - 4 * round(seconds + 5)):  # it takes four more a second
            monitor.update_many([rows[index]] * period)
            server._sampler.sample()
        port = int(server.url.rpartition(":")[2])
        clients = processes.Process(target=run_clients, args=(port, views), daemon=True)
        clients.start()
        while views.value < CLIENTS:
            if not clients.is_alive():
                raise click.ClickException("the clients could not connect")
            time.sleep(0.1)
        before, process, loop = views.value, time.process_time(), time.thread_time()
        speed = updates_per_second(monitor, rows, seconds)
        received = views.value - before
        share = 1 - (time.thread_time() - loop) / (time.process_time() - process)
        clients.terminate()
        clients.join()
    return speed, share, received / CLIENTS / seconds


@click.command(help=__doc__)
@click.option("--rounds", default=5, show_default=True)
@click.option("--seconds", default=10.0, show_default=True, help="The length of each measurement.")
def main(rounds, seconds):
    print("| Models | Period | Updates/s | With clients | Cost (range) | CPU share | Views/s |")
    print("|---|---|---|---|---|---|---|")
    for models, period in CASES:
        rows = np.random.default_rng(0).gamma(2, size=(2003, models)).tolist()
        monitor = sa.Monitor(range(models), period=period)
        updates_per_second(monitor, rows, seconds / 2)  # the cost of a close settles as log t
        results = [
            (
                updates_per_second(monitor, rows, seconds),
                *while_watched(monitor, rows, period, seconds),
            )
            for _ in range(rounds)
        ]
        alone, watched, share, views = map(statistics.median, zip(*results, strict=True))
        costs = [1 - with_clients / without for without, with_clients, *_ in results]
        cost = f"{statistics.median(costs):.1%} ({min(costs):.1%} to {max(costs):.1%})"
        speeds = f"{alone:,.0f} | {watched:,.0f}"
        print(f"| {models} | {period} | {speeds} | {cost} | {share:.1%} | {views:.2f} |")


if __name__ == "__main__":
    main()
