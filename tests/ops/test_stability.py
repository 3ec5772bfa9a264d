"""Where the plain formula fails."""

import math
from dataclasses import replace

import mpmath
import numpy as np
import pytest

from support import leaf
from tapelaws import ops
from tapelaws.engine import Tape
from tapelaws.laws import select
from tapelaws.model import Node, TapeCase
from tapelaws.model.balls import Precision
from tapelaws.ops.bounds import bounded
from tapelaws.ops.registry import computed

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
    x = Tape(device=device).leaf(np.float32(x))
    (y := function(x)).backward()
    np.testing.assert_allclose(y.value, value, rtol=2e-7)
    np.testing.assert_allclose(x.grad, gradient, rtol=2e-7)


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


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("sin", "0x1.33333p+13 -0x1.33333p+13"),
        ("cos", "0x1.3170fp+63 -0x1.2b9622p+67"),
        ("log1p", "0x1.800006p-21 -0x1.7ffffap-21 0x1.200036p-17 0x1.fb035ap-2 0x1.0f1fd6p+3 -0x1.1d9188p-9"),
        ("log1p", "0x1.b121a6p+76 0x1.6351d8p+95 -0x1.1fffcap-17"),
    ],
)
def test_a_float32_result_beside_a_tie_is_rounded_correctly(name, inputs, backend):
    x = [float.fromhex(one) for one in inputs.split()]
    [law] = select(f"value.{name}")
    law.check(backend, TapeCase((leaf(x), Node(name, (0,)))))


@pytest.mark.parametrize(
    "op",
    [
        op
        for op in computed()
        if op.on_balls and op.vjp and op.arity == 1 and op.samples.group == "elements" and not op.required
    ],
    ids=lambda op: op.name,
)
def test_a_stated_bound_takes_in_the_ops_own_derivative(op):
    """As g * exp(x) does for expm1, with an exp that is a few ulps off. Balls overstate a long formula's
    error a little, by 4% for gelu."""
    rng, precision = np.random.default_rng(0), Precision.rounding("float32", rescaled=True)
    x = precision.given(np.float32(rng.choice([-1, 1], 1000) * 2 ** rng.uniform(-12, 3, 1000)))
    g = precision.given(np.float32(rng.uniform(1, 2, 1000)))
    with np.errstate(all="ignore"):
        y, vjp = bounded(op, [x], {})
        by_its_derivative = bounded(replace(op, on_balls=lambda *_, **__: y), [x], {})[1]
        for (_, stated), (_, own) in zip(vjp(g), by_its_derivative(g), strict=True):
            assert not (own.is_bounded & (own.rad > 1.05 * stated.rad)).any()
