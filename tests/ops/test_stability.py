"""Where the plain formula fails."""

import math

import mpmath
import numpy as np
import pytest

from tapelaws import ops
from tapelaws.engine import Tape

INF, NAN = math.inf, math.nan


@pytest.mark.parametrize(
    ("function", "x", "value", "gradient"),
    [
        (ops.sigmoid, [-1000, -100, 0, 100], [0, 0, 0.5, 1], [0, 0, 0.25, 0]),
        (ops.silu, [-100, 100], [0, 100], [0, 1]),
        (ops.softplus, [-200, 0, 200], [0, math.log(2), 200], [0, 0.5, 1]),
        (ops.elu, [-200, 200], [-1, 200], [0, 1]),
        (lambda x: x.log_softmax()[0], [1e8, 1e8], -math.log(2), [0.5, -0.5]),
        (lambda x: x.log_softmax()[1], [-INF, 0, 0], -math.log(2), [0, 0.5, -0.5]),
        (ops.logsumexp, [1e8, 1e8], 1e8, [0.5, 0.5]),
        (ops.prod, [2, 0, 3], 0, [0, 6, 0]),
        (ops.prod, [2, 0, 0], 0, [0, 0, 0]),
        (lambda x: ops.where([1, 0, 0], x, 7), [1, INF, NAN], [1, 7, 7], [1, 0, 0]),
        (lambda x: x[0] ** x[1], [0, 0], 1, [0, 0]),
        (lambda x: x[0] ** x[1], [0, 2], 0, [0, 0]),
        (
            lambda x: x.bce_with_logits([0, 1, 1]),
            [-200, 0, -200],
            (math.log(2) + 200) / 3,
            [0, -1 / 6, -1 / 3],
        ),
        (lambda x: x.kl_div([0, 1]), [-INF, -1], 0.5, [0, -0.5]),
        (lambda x: x.sort(0)[1:].sum(), [3, 1, 2], 5, [1, 0, 1]),
        (lambda x: x[None, None].max_pool(2), [5, 5], [[[5]]], [1, 0]),
        (lambda x: x[0].maximum(x[1]), [5, 5], 5, [0.5, 0.5]),
    ],
)
def test_a_value_and_its_gradient(function, x, value, gradient, device):
    leaf = Tape(device=device).leaf(np.float32(x))
    (y := function(leaf)).backward()
    np.testing.assert_allclose(y.value, value, rtol=2e-7)
    np.testing.assert_allclose(leaf.grad, gradient, rtol=2e-7)


def test_a_row_of_attention_that_sees_no_key_gives_zeros(device):
    tape = Tape(device=device)
    q, k, v = (tape.leaf(np.ones((1, 1, 2, 1))) for _ in range(3))
    (y := q.attention(k, v, np.array([[-INF, 0], [0, 0]]), causal=True)).backward()
    assert [x.ravel().tolist() for x in (y.value, q.grad, k.grad, v.grad)] == [
        [0, 1],
        [0, 0],
        [0, 0],
        [0.5, 0.5],
    ]


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_the_hardest_argument_is_reduced_exactly(name, device):
    """No float64 is nearer to a multiple of π/2 than the first."""
    x = np.array([6381956970095103 * 2.0**797, np.finfo(np.float64).max, 1e22, math.pi])
    with mpmath.workprec(1200):
        true = [float(getattr(mpmath, name)(one)) for one in x]
    np.testing.assert_array_max_ulp(getattr(Tape(device=device).leaf(x), name)().value, np.array(true), 1)


def test_whole_powers_are_exact(device):
    base, exponent = np.meshgrid(np.arange(-30, 31), np.arange(10))
    powers = Tape(device=device).leaf(base.astype(float)).power(exponent.astype(float))
    assert (powers.value == base**exponent).all()
