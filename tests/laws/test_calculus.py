"""Where the oracle of derivatives has nothing to say."""

import numpy as np
import pytest

from support import leaf
from tapelaws.backends import load
from tapelaws.laws import calculus
from tapelaws.laws.expect import Unjudged
from tapelaws.model import Backward, Node, TapeCase


def test_a_mean_of_nothing_has_no_derivative_to_judge():
    case = TapeCase((leaf([], "float64"), Node("mean", (0,))), (Backward(1, np.ones(())),), "float64")
    with pytest.raises(Unjudged, match="a mean of nothing"):
        calculus.expect_derivatives(load("reference"), case, lambda *_: 0)
