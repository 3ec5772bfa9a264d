"""The definitions, on examples small enough to check by eye."""

from fractions import Fraction

import numpy as np
import pytest

from support import f32
from tapelaws.laws.chain import chained, starting_slots
from tapelaws.laws.log import Sent, gather, take
from tapelaws.laws.sums import fold, nearest, tree

ZERO = np.float32(0)


def test_take_adds_oldest_first_and_keeps_the_rest_in_order():
    newest_first = [Sent(0, f32(1)), Sent(7, f32(70)), Sent(0, f32(-1e8)), Sent(8, f32(80)), Sent(0, f32(1))]
    slot, rest = take(newest_first, 0, f32(1e8))
    assert slot == 1
    assert [sent.target for sent in rest] == [7, 8]


def test_take_leaves_an_empty_slot_empty_and_moves_a_first_contribution_in():
    assert take([Sent(1, f32(5))], 0, None)[0] is None
    assert np.signbit(take([Sent(0, f32(-0.0))], 0, None)[0])


def test_gather_keeps_the_slots_past_count():
    log = [Sent(k, f32(10)) for k in range(3)]
    assert gather([None, f32(1), f32(2)], 2, log) == [10, 11, 2]


def test_chained_pulls_through_the_entries_and_gathers_below_them():
    def thrice_to(target):
        return lambda g: [(target, 3 * g)]

    assert chained([thrice_to(0), thrice_to(1)], [f32(1), None, f32(1), f32(5)], 3) == [10, 3, 1, 5]
    assert chained([thrice_to(1)], starting_slots(2, f32(1), 0), 3) == [None, 3, 1]


def test_the_two_orders_differ_where_they_should():
    terms = list(f32([2**24, 1, 1, 1]))
    assert fold(terms, ZERO) == 2**24
    assert tree(terms, ZERO) == 2**24 + 2  # (2^24 + 1) + (1 + 1)
    assert not np.signbit([fold([-ZERO], ZERO), tree([-ZERO], ZERO), tree([], ZERO)]).any()


@pytest.mark.parametrize(
    ("exact", "rounded"),
    [
        (Fraction(2**24 + 1), 2**24),
        (Fraction(2**24 + 3), 2**24 + 4),
        (Fraction(1, 3), np.float32(1 / 3)),
        (Fraction(3, 2**150), 2.0**-148),
        (Fraction(-1, 2**150), -0.0),
        (Fraction(2**128 - 2**103), np.inf),
        (Fraction(2**128 - 2**103 - 1), np.finfo(np.float32).max),
    ],
)
def test_nearest(exact, rounded):
    assert nearest(exact, "float32").tobytes() == np.float32(rounded).tobytes()
