import os
import re
import signal
import socket
import subprocess
import sys
from unittest.mock import Mock, patch

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from river.datasets import TrumpApproval
from sklearn.linear_model import LinearRegression

from stream_assess._cli import main
from tests.dashboard.support import PATIENCE, client_of, eventually


def test_the_demo_tells_of_a_promotion_and_what_it_saved():
    result = CliRunner().invoke(main, ["demo"])
    assert result.exit_code == 0, result.output
    assert "118 periods, 821 samples, up to 2019-11-26" in result.output
    assert re.search(r"^one pollster .* 0$", result.output, re.M)  # not tied
    leads = re.findall(r"^  \D+ (\d+)$", result.output, re.M)
    assert sum(map(int, leads)) == 118 > max(map(int, leads))
    promoted = re.search(r"^  (\S+)  refitted daily replaced fitted once", result.output, re.M)[1]

    def cost(label):
        return float(re.search(rf"^  {re.escape(label)} +([\d.]+)$", result.output, re.M)[1])

    x, y = pd.DataFrame(x for x, _ in TrumpApproval()), np.array([y for _, y in TrumpApproval()])
    before = x.pop("ordinal_date") <= pd.Timestamp(promoted).toordinal()
    once, x = abs(LinearRegression().fit(x[:180], y[:180]).predict(x) - y), x.to_numpy()
    served = [
        once[day]
        if before[day]
        else abs(
            LinearRegression().fit(x[day - 30 : day], y[day - 30 : day]).predict(x)[day] - y[day]
        )
        for day in range(185, 1001)
    ]
    assert cost("always fitted once") == pytest.approx(once[185:].mean(), rel=1e-2)
    assert cost("the champion") == pytest.approx(np.mean(served), rel=1e-2)
    assert f"saved {1 - cost('the champion') / cost('always fitted once'):.0%}" in result.output


def test_the_served_demo_replays_every_day_and_stops_cleanly():
    command = [sys.executable, "-m", "stream_assess", "demo", "--serve", "--port=0", "--speed=2000"]
    with subprocess.Popen(
        command,
        env=os.environ | {"STREAM_ASSESS_TOKEN": "secret"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as demo:
        try:
            url = re.fullmatch(r"Dashboard at (.*)/\?token=YOUR_TOKEN\n", demo.stderr.readline())[1]
            with client_of(url) as client:
                assert client.get("/").status_code == 401
                route = "/api/snapshot?monitor=TrumpApproval&token=secret"
                eventually(lambda: client.get(route).json()["samples"] == 821)
                with client.stream("GET", "/api/stream?token=secret"):
                    demo.send_signal(signal.SIGTERM)
                    assert demo.wait(PATIENCE) == 0
            assert demo.stderr.read() == ""
        finally:
            demo.kill()


def test_ctrl_c_stops_the_served_demo_cleanly():
    interrupted = Mock(sleep=lambda seconds: signal.raise_signal(signal.SIGINT))
    handlers = {stop: signal.getsignal(stop) for stop in (signal.SIGINT, signal.SIGTERM)}
    with patch("stream_assess._cli.demo.time", interrupted):
        result = CliRunner().invoke(main, ["demo", "--serve", "--port=0"])
    for stop, handler in handlers.items():
        signal.signal(stop, handler)
    assert (result.exit_code, result.stdout.endswith("Ctrl-C stops.\n")) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--port 0", "--port needs --serve"),
        ("--speed 5", "--speed needs --serve"),
        ("--serve --port 70000", "not in the range"),
        ("--serve --token=", "token must be one or more"),
        ("--serve --host 0.0.0.0", "set --token, or --allow-unauthenticated"),
    ],
)
def test_bad_options_are_named_before_anything_listens(monkeypatch, arguments, message):
    monkeypatch.delattr(socket, "create_server")
    result = CliRunner().invoke(main, ["demo", *arguments.split()])
    assert result.exit_code != 0
    assert message in result.output


def test_a_taken_port_is_a_plain_error():
    handler = signal.getsignal(signal.SIGTERM)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = CliRunner().invoke(main, ["demo", "--serve", f"--port={port}"])
    assert result.exit_code == 1
    assert f"Error: cannot listen on 127.0.0.1 port {port}" in result.output
    assert signal.getsignal(signal.SIGTERM) == handler
