from decimal import Decimal

import numpy as np
import pytest

from stream_assess._scoring.classes import class_key

SPELLINGS = [
    [1, 1.0, "1", " 1.0", "+1", True, "TRUE", "t", "yes", "Y", np.True_, np.int8(1), b"1"],
    [0, -0.0, "0", False, "f", "No", "N", np.float32(0), Decimal("0.00"), Decimal("0E-18")],
    [-1, "-1.0", "−1", "1-", "1.00-"],
    [0.1, np.float32(0.1), ".10", Decimal("0.1")],
    [2**53, str(2**53), float(2**53)],
    [2**53 + 1, str(2**53 + 1), Decimal(2**53 + 1), np.int64(2**53 + 1)],
    ["big cat", " Big  CAT", np.str_("big cat")],
    ["nan", "NaN"],
    [(1, 2)],
]


def test_spellings_of_a_class_share_a_key_that_no_other_class_has():
    keys = [{class_key(value) for value in spellings} for spellings in SPELLINGS]
    assert [len(each) for each in keys] == [1] * len(SPELLINGS)
    assert len(set.union(*keys)) == len(SPELLINGS)


@pytest.mark.parametrize(("initials", "count"), [(True, 2), (False, 6)])
def test_initials_can_be_letters(initials, count):
    assert len({class_key(value, initials=initials) for value in "TYFN01"}) == count
