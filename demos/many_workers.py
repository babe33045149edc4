"""Four uvicorn workers predict, another process labels, and one service scores it all once.

This needs the `dashboard` extra. `app` is what you would deploy. The rest starts it beside
`stream-assess serve`, and plays the customers and the system that learns the truth.
"""

import contextlib
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from stream_assess.client import Client

MODELS = {"by road": lambda km: 2 + km / 60, "by rail": lambda km: 5 + km / 140}


@contextlib.asynccontextmanager
async def lifespan(app):
    with Client(os.environ["SERVICE_URL"]) as client:  # its close sends the last rows
        yield {"client": client}


async def quote(request):
    order, client = await request.json(), request.state.client
    hours = {name: model(order["km"]) for name, model in MODELS.items()}
    client.record(order["id"], hours)
    return JSONResponse({"hours": hours[client.champion or "by road"], "worker": os.getpid()})


app = Starlette(routes=[Route("/quote", quote, methods=["POST"])], lifespan=lifespan)


@contextlib.contextmanager
def running(*arguments, until, **environment):
    """Start a server, wait until it says so, and give its address."""
    command = [sys.executable, "-m", *arguments, "--port", "0"]
    options = {"stderr": subprocess.PIPE, "text": True, "env": os.environ | environment}
    with subprocess.Popen(command, **options) as server:
        try:
            said = ""
            while not re.search(until, said, re.DOTALL):
                said += server.stderr.readline() or sys.exit(said)
            yield re.search(r"http://[\d.:]+", said)[0]
        finally:
            server.terminate()


if __name__ == "__main__":
    random.seed(0)
    uvicorn = ["uvicorn", "many_workers:app", "--app-dir", str(Path(__file__).parent)]
    uvicorn += ["--workers", "4", "--no-access-log"]
    with (
        tempfile.TemporaryDirectory() as folder,
        running(
            "stream_assess", "serve", f"{folder}/models.db", "--period", "20", until="http"
        ) as service,
        Client(service) as warehouse,
        httpx.Client(headers={"Connection": "close"}, trust_env=False) as http,
    ):
        workers = set()
        with running(*uvicorn, until="(startup complete.*){4}", SERVICE_URL=service) as shop:
            for order in range(1200):
                km = random.uniform(50, 900)
                reply = http.post(f"{shop}/quote", json={"id": order, "km": km})
                workers.add(reply.json()["worker"])
                truth = MODELS["by road" if order < 600 else "by rail"]  # the depot moves to rail
                warehouse.label(order, truth(km) + random.gauss(0, 1))
        warehouse.flush()
        counts = http.get(f"{service}/api/ledger").json()["default"]
        print(f"{len(workers)} workers answered, and {counts['scored']:,} of 1,200 were scored.")
        print(http.get(f"{service}/api/snapshot").json()["default"]["verdict"])
