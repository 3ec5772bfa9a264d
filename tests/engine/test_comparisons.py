"""Truth, `==` and `in` go by value, and hashes by identity."""

import operator
from itertools import product

import numpy as np
import pytest

from support import f32
from tapelaws.engine import Parameter, Tape
from tapelaws.model import DtypeMismatch, InvalidArgument, ShapeMismatch

COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
ELEMENTS = f32([-1, -0.0, 0.1, np.nan])


@pytest.fixture(params=["tensor", "parameter"])
def make(request):
    return Tape().leaf if request.param == "tensor" else Parameter


def test_comparisons_are_numpys_from_either_side(make):
    others = [0, 0.1, np.float32(0.1), f32([[0], [-1]]), [-1, 0, 1, 2]]
    pairs = [*zip(others, others, strict=True), (make(ELEMENTS[::-1]), ELEMENTS[::-1])]
    x = make(ELEMENTS)
    for compare, (other, plain) in product(COMPARISONS, pairs):
        assert np.array_equal(compare(x, other), compare(ELEMENTS, plain))
        assert np.array_equal(compare(other, x), compare(plain, ELEMENTS))


def test_truth_is_that_of_the_one_element(make):
    assert [bool(make(x)) for x in (0.0, -0.0, [[0.0]], 1e-45, np.nan)] == [False, False, False, True, True]
    assert [bool(make(0.0) == 0), bool(make(0.0) != 0)] == [True, False]
    for elements in ([], [1.0, 1.0]):
        with pytest.raises(ShapeMismatch, match="one element"):
            bool(make(elements))


def test_in_looks_among_the_elements(make):
    assert [x in make(ELEMENTS) for x in (0, 0.1, 5, np.nan, None)] == [True, True, False, False, False]


def test_what_has_no_elements_is_unequal_and_has_no_order(make):
    x = make(ELEMENTS)
    for other in (None, "x", object()):
        assert (x == other, other == x, x != other) == (False, False, True)
        with pytest.raises((TypeError, InvalidArgument, DtypeMismatch)):
            operator.lt(x, other)


def test_equal_values_are_different_keys(make):
    a, b = make([1.0, 2.0]), make([1.0, 2.0])
    assert ({a: 1, b: 2}[b], len({a, b, a}), b in {a}) == (2, 2, False)


def test_a_list_finds_a_parameter_among_equal_ones():
    parameters = [Parameter(np.zeros(shape)) for shape in (2, 3, (2, 2), 2, 1, 1)]
    assert [parameters.index(one) for one in parameters] == [0, 1, 2, 3, 4, 5]
    assert parameters[3] not in parameters[:3]
    assert (parameters[0] == parameters[3]).all()


def test_a_list_of_tensors_says_how_to_look_for_one():
    tape = Tape()
    with pytest.raises(ShapeMismatch, match="`is` or a set"):
        operator.contains([tape.leaf(ELEMENTS)], tape.leaf(ELEMENTS))


def test_an_equality_is_a_mask_that_sends_no_gradient():
    x = Tape().leaf([0.0, 2.0])
    (x * (x != 0) + (x == 0)).backward()
    assert x.grad.tolist() == [0, 1]
