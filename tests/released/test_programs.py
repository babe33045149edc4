"""Ways of using a release that no fixture holds, and that must keep working."""

import pickle
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

import stream_assess as sa
from tests.released.recorded import DATA
from tests.released.subjects import opened


def test_a_pickled_function_opens():
    assert pickle.loads(b"cstream_assess._batch\nassess\n.") is sa.assess


def test_old_paths_import_nothing_when_pickle_searches_every_module():
    program = """
import pickle, sys, stream_assess
pickle.whichmodule(object(), "anything")
print("river" in sys.modules, "sklearn" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"False"] * 2


def test_on_event_may_be_a_method_or_be_patched():
    class Alerting(sa.Monitor):
        def __init__(self):
            super().__init__(["a", "b", "c"], on_event=self.on_event)

        def on_event(self, event):
            heard.append(event.previous)

    heard, monitor = [], Alerting()
    monitor.remove("a")
    with mock.patch.object(monitor, "on_event") as patched:
        monitor.remove("b")
    assert (heard, patched.call_count) == (["a"], 1)


def test_a_subclass_keeps_its_attributes_apart_from_an_old_ledgers():
    plain, ledger = (opened(DATA / "format1" / "ledger_squared.pickle") for _ in range(2))
    vars(ledger).update(max_age="30d", counts="mine", prompt="hello")
    assert (repr(ledger), ledger.max_age, ledger.counts) == (repr(plain), "30d", "mine")


@pytest.mark.parametrize("attribute", ["columns", "column_names"])
def test_what_merely_looks_like_a_frame_is_matched_by_name(attribute):
    columns = {"b": [1.0], "a": [2.0]}
    members = {attribute: ["b", "a"], "__getitem__": lambda _, name: columns[name]}
    table = type("Table", (), members | {"__array__": lambda *_, **__: np.array([[1.0, 2.0]])})
    monitor = sa.Monitor(["a", "b"])
    monitor.update_many(table())
    assert monitor.estimate("a").value == 2
