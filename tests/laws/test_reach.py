"""That the strategies reach what the laws rely on them to reach."""

import pytest

from tapelaws.checking.reach import cases_of, shares
from tapelaws.engine import _native
from tapelaws.engine.devices import GRAIN
from tapelaws.laws import calculus, select
from tapelaws.ops.registry import OPS
from tapelaws.strategies.single_ops import LONG_EDGES, TILE_EDGES, around

COMPUTED = [name for name, op in OPS.items() if op.arity]
FLOORS = {
    0.6: ["finite non-zero leaf gradient", "random cotangent"],
    0.25: [
        *("one operand used twice", "diamond", "fan-out of three or more", "dead branch"),
        *(
            "output that is not last",
            "repeated backward",
            "left operand broadcast",
            "right operand broadcast",
        ),
        *("0-d tensor", "+0.0", "-0.0", "float32", "float64", "strict", "fast"),
    ],
    0.15: ["strided input", "constant operand"],
    0.05: ["cancellation", "subnormal", "inf", "NaN", "empty tensor", "repeated index", "tie in a maximum"],
    0.03: ["rank 8"],
}


def default_run(name):
    [law] = select(name)
    return shares(law, law.examples, seed=0)


@pytest.mark.slow
def test_tapes_have_every_trait_and_are_seldom_all_nan():
    measured = default_run("backward.chain_rule")
    assert {
        t: measured.get(t, 0)
        for floor, traits in FLOORS.items()
        for t in traits
        if measured.get(t, 0) < floor
    } == {}
    assert measured["leaf gradients all NaN"] < 0.07
    [law] = select("backward.chain_rule")
    assert {
        op: tapes
        for op in COMPUTED
        if (tapes := measured[op] * law.examples) < (90 if OPS[op].has_kernel else 20)
    } == {}


def test_sweeps_start_from_any_slots_and_count():
    measured = default_run("sweep.chain_rule")
    assert measured["several starting slots"] > 0.5
    assert measured["count below the tape's length"] > 0.2
    assert measured["fewer entries than count"] > 0.1
    assert measured["leaf gradients all NaN"] < 0.07


def test_chains_are_deep_and_stay_finite():
    measured = default_run("backward.deep_tape")
    assert measured["chain of 5,000 nodes"] >= 0.4
    assert measured["finite non-zero leaf gradient"] == 1


def test_the_strategies_know_every_edge_of_the_kernels():
    assert {*_native.kernel_edges(), 2 * GRAIN} <= {*TILE_EDGES, *LONG_EDGES}


@pytest.mark.parametrize(
    ("name", "edges"),
    [
        ("edges.products", TILE_EDGES),
        ("edges.cells", TILE_EDGES + LONG_EDGES),
        ("edges.sums", TILE_EDGES + LONG_EDGES),
    ],
)
def test_extents_fall_on_both_sides_of_every_edge(name, edges):
    [law] = select(name)
    sources = [
        node.fields["value"]
        for case in cases_of(law, 3 * law.examples, 0)
        for node in case.nodes
        if not node.args
    ]
    assert set(around(edges)) <= {extent for value in sources for extent in value.shape}


def test_every_op_has_its_value_vjp_and_calculus_law():
    ids = {law.id for law in select()}
    assert {f"{family}.{name}" for family in ("value", "vjp") for name in COMPUTED} <= ids
    differentiable = {name for name in COMPUTED if OPS[name].is_differentiable}
    by_meaning = {name for name in differentiable if OPS[name].body and f"meaning.{name}" in ids}
    assert {*calculus.POLYNOMIAL, *calculus.LOSSES, *calculus.SMOOTH, *by_meaning} == differentiable
