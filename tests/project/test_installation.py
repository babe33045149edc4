"""Compiling, caching and importing, each in a process of its own."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numba.core.event
import numpy as np
from packaging.requirements import Requirement

import stream_assess as sa


def test_nothing_compiles_after_warming_up():
    sa.warm_up()
    losses = np.random.default_rng(0).random((60, 4))
    with numba.core.event.install_recorder("numba:compile") as compilations:
        for rule in (None, sa.PaperRule(), sa.FixedWindow(3)):
            for table in (losses[:, ::2], losses.astype("f4")[:, :2], losses.T[:2].T):
                monitor = sa.Monitor(["a", "b"], period="9s", rule=rule, tolerance=1)
                monitor.update_many(table, t=np.arange(60)[::-1], w=table[:, 0])
                monitor.update_summary(sa.Summary.of(table, models=["b", "a"], t=99))
                monitor.remove("a")
                repr(monitor)
                sa.replay(table, 2, rule=rule)
                sa.assess(table[:, 0], 2, rule=rule)
    assert compilations.buffer == []


def test_no_installer_may_choose_the_rewrite_of_httpx():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    allowed = {r.name: r.specifier for r in map(Requirement, project["project"]["dependencies"])}
    chosen = allowed["httpx"].filter(["0.28.1", "1.0.dev3", "1.0"], prereleases=True)
    assert list(chosen) == ["0.28.1"]


def run(program, **options):
    return subprocess.check_output([sys.executable, "-c", program], text=True, **options).split()


def test_the_core_imports_no_optional_library():
    loaded = run("import sys; from stream_assess import *; print(*sys.modules)")
    assert "numba" in loaded
    heavy = {"river", "narwhals", "pandas", "duckdb", "pyarrow", "plotly", "starlette", "click"}
    assert heavy.isdisjoint(loaded)


def test_the_client_loads_no_engine():
    loaded = run("import sys; from stream_assess import client; print(*sys.modules)")
    assert "httpx" in loaded
    assert {"numba", "duckdb", "pyarrow", "starlette"}.isdisjoint(loaded)


def test_lists_dicts_and_arrays_load_no_frame_library():
    program = """
import sys, numpy, stream_assess
monitor = stream_assess.Monitor(["a", "b"], period="1h")
for row in ([1, 2], (1, 2), {"a": 1}, numpy.ones(2, "f4")):
    monitor.update(row, t=0)
    monitor.update_many([row], t=[0])
monitor.update_many(numpy.ones((2, 2)), t=numpy.arange(2))
print(*sys.modules)
"""
    assert "narwhals" not in run(program)


def test_it_compiles_with_nowhere_to_cache(tmp_path):
    """Every kernel is compiled by one function, so a small one stands in for them."""
    (tmp_path / "small.py").write_text("def doubled(number):\n    return 2 * number\n")
    # Permissions do not stop root, but a file where each folder should be stops anyone.
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked / "none"))
    program = """
import numba, small
from stream_assess._kernels.jit import compile_entry
print(compile_entry(small.doubled, numba.int64)(21))
"""
    assert run(program, cwd=tmp_path, env=os.environ | folders) == ["42"]
    assert not list(tmp_path.rglob("*.nbi"))
