import numpy as np
import pytest

from support import assert_as_in_pytorch
from tapelaws import ops
from tapelaws.engine import Tape
from tapelaws.model import InvalidArgument, ShapeMismatch


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[1],
        lambda x: x[-1, 1:, ::2],
        lambda x: x[..., None, -2],
        lambda x: x[0, :, [3, 3, -1]],
        lambda x: x[:, np.array([[0, 1], [2, 2]])],
        lambda x: x[:, 5:],
        lambda x: x[:, 2:1],
        lambda x: x[0].T,
        lambda x: x.mT,
        lambda x: x.softmax(0),
        lambda x: x.log_softmax(1),
        lambda x: abs(x) ** 0.5,
        lambda x: 2**x,
        lambda x: x**3,
        lambda x: x * (x > 0) + x * (x <= 0.5) * (0.2 < x) * (x >= -1),  # noqa: SIM300
    ],
)
def test_it_reads_as_in_pytorch(function):
    assert_as_in_pytorch(function, function, (2, 3, 4))


def test_a_slice_may_step_backwards():
    assert Tape().leaf([1.0, 2.0, 3.0, 4.0])[2::-2].value.tolist() == [3, 1]


def test_a_comparison_of_one_element_is_true_or_false():
    x = Tape().leaf([1.0, 2.0])
    assert [bool(x[0] > 100), bool(x[0] < 100), float(max(x[1], x[0]))] == [False, True, 2]
    with pytest.raises(ShapeMismatch, match="one element"):
        bool(x > 0)


@pytest.mark.parametrize("axis", [None, 1.0])
def test_an_axis_is_an_integer(axis):
    with pytest.raises(InvalidArgument, match="an axis is an integer"):
        Tape().leaf([[1.0]]).softmax(axis)


def test_a_tensor_is_not_iterable():
    with pytest.raises(TypeError, match="not iterable"):
        list(Tape().leaf([1.0]))


def test_operands_and_options_go_by_name():
    x = Tape().leaf([[1.0, 1.0], [1.0, 1.0]])
    assert ops.rms_norm(x, weight=[2, 3], eps=0).value.tolist() == [[2, 3]] * 2
    losses = x.cross_entropy([0, -100], ignore_index=-100, reduction="none")
    assert losses.value.tolist() == [np.float32(np.log(2)), 0]
