from functools import partial

import numpy as np
import pytest

from support import assert_as_in_pytorch
from tapelaws import ops
from tapelaws.engine import Tape
from tapelaws.model import InvalidArgument, ShapeMismatch


@pytest.mark.parametrize(
    ("shapes", "fields"),
    [
        ([(2, 3, 7, 6), (4, 3, 3, 2), (4,)], {}),
        (
            [(2, 4, 8, 7), (6, 2, 3, 2)],
            {"stride": (2, 3), "padding": (1, 2), "dilation": (2, 1), "groups": 2},
        ),
        ([(1, 3, 9), (3, 1, 4), (3,)], {"stride": 2, "padding": 3, "groups": 3}),
    ],
)
def test_it_is_pytorchs(shapes, fields, device):
    theirs = getattr(pytest.importorskip("torch"), f"conv{len(shapes[0]) - 2}d")
    assert_as_in_pytorch(partial(ops.conv, **fields), partial(theirs, **fields), *shapes, device=device)


@pytest.mark.parametrize(
    ("weight", "fields", "error", "words"),
    [
        ((2, 3, 2, 2), {}, ShapeMismatch, "does not fit"),
        ((2, 2, 3, 3), {"dilation": 2}, ShapeMismatch, "larger than the padded input"),
        ((2, 2, 2, 2), {"stride": [1]}, InvalidArgument, "for each of the 2 spatial axes"),
    ],
)
def test_what_does_not_fit_is_named(weight, fields, error, words):
    tape = Tape()
    with pytest.raises(error, match=words):
        tape.leaf(np.ones((1, 2, 4, 4))).conv(np.ones(weight), **fields)
