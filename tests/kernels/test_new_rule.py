"""A new rule is one kernel file and one registration, as docs/architecture.md shows."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import stream_assess

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"
PROGRAM = """
import pickle, stream_assess as sa
from stream_assess._values.rules import Lagged
monitor = sa.Monitor(["a", "b"], rule=Lagged(2))
monitor.update_many([[1, 5], [7, 2], [3, 9]])
monitor.save("state")
for each in (sa.Monitor.load("state"), pickle.loads(pickle.dumps(monitor))):
    print(each.best, each.gap("a", "b").value, sa.assess([1, 7, 3], rule=Lagged(2)).value)
"""


def test_the_manuals_rule_works_everywhere(tmp_path):
    kernel, registration = re.findall(r"```py\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    source, ignore = Path(stream_assess.__file__).parent, shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(source, tmp_path / "stream_assess", ignore=ignore)
    (package / "_kernels" / "rules" / "lagged.py").write_text(kernel, "utf-8")
    with (package / "_values" / "rules.py").open("a", encoding="utf-8") as rules:
        rules.write(registration)

    def run(*arguments, **options):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True, **options)

    assert run("-c", PROGRAM).split() == ["b", "5.0", "7.0"] * 2
    flags = ["--rule", "lagged:3", "--json"]
    report = run("-m", "stream_assess", "report", *flags, input="a,b\n1,5\n7,2\n3,9\n")
    assert json.loads(report)["models"]["b"]["value"] == 5
