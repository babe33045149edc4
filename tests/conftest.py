import compileall
import os
import subprocess
import sys

import hypothesis

import stream_assess as sa

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=25
)
hypothesis.settings.load_profile("seeded")


def pytest_sessionstart(session):
    """Compile once, before the workers start, so that they find the cache warm."""
    if getattr(session.config.option, "numprocesses", 0):
        # The workers keep the cores busy, so their libraries' own threads would only spin.
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        compileall.compile_dir(sa.__path__[0], quiet=1)  # for the many processes that tests start
        trackers = "import stream_assess as sa; sa.Quantile(0.5).update(1)"
        with subprocess.Popen([sys.executable, "-c", trackers]):  # on the other core
            sa.Monitor(["a"]).update(1)
        sa.warm_up()
