"""The ops on inputs whose right values are known, and the ways in which Python may call them."""

import math

import numpy as np
import pytest

from support import f32
from tapelaws.engine import Parameter, Tape
from tapelaws.engine.optim import SGD
from tapelaws.model import InvalidArgument, Refusal, ValueCountMismatch
from tapelaws.model.tensors import same_bits


@pytest.fixture(params=["strict", "fast"])
def tape(request, device):
    return Tape(request.param, device)


def test_a_tensor_times_its_transpose(tape):
    x = tape.leaf([[3.0]])
    (x @ x.transpose()).backward()
    assert x.grad == 6


def test_an_unused_division_by_zero_does_no_harm(tape):
    x, w = tape.leaf(2.0), tape.leaf(0.0)
    x / w
    (3 * x).backward()
    assert (x.grad, w.grad) == (3, None)


def test_layer_norm_counts_the_rows_past_a_block(tape):
    weight, bias = tape.leaf([1.0, 1.0]), tape.leaf([0.0, 0.0])
    tape.leaf(np.tile(f32([1, -1]), (1025, 1))).layer_norm(weight, bias, eps=0).backward()
    assert (weight.grad.tolist(), bias.grad.tolist()) == ([1025, -1025], [1025, 1025])


def test_ties_share_the_gradient(tape):
    x, y = tape.leaf([1.0, 1.0, 0.0]), tape.leaf([5.0])
    (x.max() + y.concat(y).max()).backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([0.5, 0.5, 0], [1])


def test_repeated_indices_add_up_in_order(tape):
    x = tape.leaf([1.0, 1.0, 1.0])
    x.index_select(0, [0, 1, 0, 1, 1]).backward(f32([2, 1e8, 3, 1, -1e8]))
    assert x.grad.tolist() == [5, 0, 0]


@pytest.mark.parametrize(("exponent", "slope"), [(0, 0), (1, 1), (2, 0), (3, 0)])
def test_powers_of_zero(tape, exponent, slope):
    x = tape.leaf(0.0)
    (x**exponent).backward()
    assert x.grad == slope


def test_the_root_of_a_dead_relu_sends_zero(tape):
    x = tape.leaf(-1.0)
    x.relu().sqrt().backward()
    assert x.grad == 0


def test_gelu_far_from_zero(tape):
    x = tape.leaf([-3e38, -20, 20, 3e38])
    (y := x.gelu()).backward()
    assert same_bits(y.value, f32([-0.0, -0.0, 20, 3e38]))
    assert x.grad.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("offset", [0, 1e4, 1e8, -1e8, 3e38])
def test_huge_offsets_and_masks(tape, offset):
    x, z = (tape.leaf([[offset, -math.inf, offset]]) for _ in range(2))
    (y := x.softmax()).backward(f32([[1, 7, 3]]))
    (loss := z.cross_entropy([0])).backward()
    assert (y.value.tolist(), x.grad.tolist()) == ([[0.5, 0, 0.5]], [[-0.5, 0, 0.5]])
    assert (loss.value, z.grad.tolist()) == (f32(math.log(2)), [[-0.5, 0, 0.5]])


def test_uneven_micro_batches_weighted_by_their_tokens_equal_the_whole(device):
    w = Parameter(f32(1))
    for tokens in ([4.0], [0.0, 0.0, 0.0]):
        ((Tape(device=device).leaf(w) * tokens).mean() * (len(tokens) / 4)).backward()
    assert w.grad == 1


def test_operators_and_shorthands(tape):
    x = tape.leaf([[1.0, 2.0, 4.0]])
    assert (-(8 / x) / 2).value.tolist() == [[-4, -2, -1]]
    assert [y.shape for y in (x.reshape(3), x.reshape(-1, 1), x.reshape([1, -1]), x.transpose(1, 0))] == [
        (3,),
        (3, 1),
        (1, 3),
        (3, 1),
    ]
    assert x.concat([[8.0]], x, axis=-1).slice(1, 1, 7, step=2).value.tolist() == [[2, 8, 2]]
    assert x.index_select(np.int32(1), np.array([2, 0], np.uint16)).value.tolist() == [[4, 1]]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: x.pow(0.5), InvalidArgument),
        (lambda x: x**2**64, InvalidArgument),
        (lambda x: x.reshape(-1, 2), ValueCountMismatch),
        (lambda x: x.reshape(-1, 0), ValueCountMismatch),
        (lambda x: x.reshape(-1, -1), InvalidArgument),
        (lambda x: x.slice(0, None, 1), InvalidArgument),
        (lambda x: x.index_select(0, [0.0]), InvalidArgument),
        (lambda x: x.index_select(0, np.zeros((1, 1), int)), InvalidArgument),
        (lambda x: x.index_select(0, np.array([True, False])), InvalidArgument),
        (lambda x: x.index_select(0, np.ma.array([0, 1], mask=[0, 1])), InvalidArgument),
        (lambda x: x.concat([x, x]), InvalidArgument),
        (lambda x: x * [[Parameter(f32(1))]], InvalidArgument),
        (lambda x: x.concat([1.0], axis=[0]), InvalidArgument),
        (lambda x: x.concat([1.0], np.ones(1)), Refusal),
        (lambda x: x.layer_norm([1.0] * 3, [1.0] * 3, eps="small"), InvalidArgument),
    ],
)
def test_a_bad_call_is_refused_and_records_nothing(tape, call, error):
    x = tape.leaf([1.0, 2.0, 3.0])
    with pytest.raises(error):
        call(x)
    assert len(tape) == 1


def test_a_reshaped_value_outlives_its_source_and_is_never_written(device):
    w = Parameter(f32([1, 2, 3, 4]))
    y = Tape(device=device).leaf(w).reshape(2, 2).reshape(4, 1)
    y.backward()
    y.backward()
    view = y.value
    del y
    SGD({"w": w}, lr=1).step()
    assert (view.ravel().tolist(), w.value.tolist()) == ([1, 2, 3, 4], [-1, 0, 1, 2])
