import collections

import pytest

import stream_assess as sa

Row = collections.namedtuple("Row", "b a")
Unrelated = collections.namedtuple("Unrelated", "x y")


def by_ledger(row):
    ledger = sa.Ledger(monitor := sa.Monitor(["a", "b"]), loss="absolute")
    ledger.record(0, row)
    ledger.label(0, 0.0)
    return monitor


def by_update(row):
    (monitor := sa.Monitor(["a", "b"])).update(row)
    return monitor


def by_update_many(row):
    (monitor := sa.Monitor(["a", "b"])).update_many([row, row])
    return monitor


@pytest.mark.parametrize("feed", [by_ledger, by_update, by_update_many])
def test_fields_that_are_the_models_names_are_matched_by_name(feed):
    assert feed(Row(b=1.0, a=2.0)).best == "b"
    assert feed(Unrelated(1.0, 2.0)).best == "a"


def test_a_blend_matches_them_too():
    blend = sa.Blend(["a", "b"])
    for y in range(50):
        blend.update(y, Row(b=y, a=y + 5))
    assert blend.predict(Row(b=1.0, a=2.0)) == pytest.approx(1.0)
