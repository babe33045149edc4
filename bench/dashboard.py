"""What the dashboard costs the program that it watches, and the browser that shows it.

python -m bench.dashboard server
python -m bench.dashboard browser
"""

import asyncio
import json
import multiprocessing
import shutil
import statistics
import time

import click
import numpy as np

import stream_assess as sa

CLIENTS = 20
CASES = [(5, 1), (5, 100), (70, 100)]  # models, and samples a period
PAGES = [(5, 0), (70, 0), (5, 1000)]  # models and segments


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


def while_watched(monitor, rows, seconds):
    """Updates a second, the other threads' share of the CPU time, and views a client and second."""
    processes = multiprocessing.get_context("spawn")
    views = processes.Value("q", lock=False)
    with sa.serve(monitor, port=0) as server:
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


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.option("--rounds", default=5, show_default=True)
@click.option("--seconds", default=10.0, show_default=True, help="The length of each measurement.")
def server(rounds, seconds):
    """A loop that only updates, alone and with 20 clients in another process, in turns.

    The cost is the median loss of throughput. "CPU share" is the part of the process's CPU time
    that the dashboard's threads took, which other work on the machine disturbs less.
    """
    print("| Models | Period | Updates/s | With clients | Cost (range) | CPU share | Views/s |")
    print("|---|---|---|---|---|---|---|")
    for models, period in CASES:
        rows = np.random.default_rng(0).gamma(2, size=(2003, models)).tolist()
        monitor = sa.Monitor(range(models), period=period)
        updates_per_second(monitor, rows, seconds / 2)  # the cost of a close settles as log t
        results = [
            (
                updates_per_second(monitor, rows, seconds),
                *while_watched(monitor, rows, seconds),
            )
            for _ in range(rounds)
        ]
        alone, watched, share, views = map(statistics.median, zip(*results, strict=True))
        costs = [1 - with_clients / without for without, with_clients, *_ in results]
        cost = f"{statistics.median(costs):.1%} ({min(costs):.1%} to {max(costs):.1%})"
        speeds = f"{alone:,.0f} | {watched:,.0f}"
        print(f"| {models} | {period} | {speeds} | {cost} | {share:.1%} | {views:.2f} |")


def refreshes(chromium, models, segments, rounds):
    """For each refresh, the longest task of the page's thread and all of them, in ms of CPU."""
    rng = np.random.default_rng(0)
    monitor = sa.Monitor([f"model {i}" for i in range(models)], period="1h")

    def add(hours, each):
        start, samples = monitor.snapshot().periods + 1, hours * each
        t = 1.7e9 + 3600 * (start + np.arange(samples) // each)
        losses = rng.gamma(2, size=(samples, models)) + np.sin(t[:, None] / 1e6 + np.arange(models))
        named = {"segment": rng.integers(segments, size=samples)} if segments else {}
        monitor.update_many(losses, t=t, **named)
        monitor.close_period()

    add(2000, 20)
    page = chromium.new_page(viewport={"width": 1400, "height": 900})
    with sa.serve(monitor, port=0) as served:
        page.goto(served.url)
        for measured in [False] * 2 + [True] * rounds:
            chromium.start_tracing(page=page, categories=["disabled-by-default-devtools.timeline"])
            add(1, max(20, segments))
            shown = page.locator("#tiles", has_text=f"in {monitor.snapshot().periods:,} periods")
            shown.wait_for(timeout=120_000)
            page.wait_for_timeout(1000)
            events = json.loads(chromium.stop_tracing())["traceEvents"]
            threads = {
                (e["pid"], e["tid"])
                for e in events
                if e["name"] == "thread_name" and e["args"]["name"] == "CrRendererMain"
            }
            tasks = [
                e for e in events if e["name"] == "RunTask" and (e["pid"], e["tid"]) in threads
            ]
            costs = [task.get("tdur", 0) / 1000 for task in tasks]
            if measured:
                yield max(costs), sum(costs)
        page.close()


@main.command()
@click.option("--rounds", default=10, show_default=True)
def browser(rounds):
    """How long a refresh keeps Chromium from answering the reader, after 2,000 hourly periods."""
    from playwright.sync_api import sync_playwright

    print("| Models | Segments | Longest task, ms (worst) | All tasks, ms |\n|---|---|---|---|")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        for models, segments in PAGES:
            longest, total = zip(*refreshes(chromium, models, segments, rounds), strict=True)
            blocked = f"{statistics.median(longest):.0f} ({max(longest):.0f})"
            print(f"| {models} | {segments:,} | {blocked} | {statistics.median(total):.0f} |")


if __name__ == "__main__":
    main()
