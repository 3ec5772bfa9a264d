"""That a certificate catches the known faults, and fails nothing that is right."""

from contextlib import closing

import numpy as np
import pytest
from detection import is_caught, piped, subject_with
from false_alarms import alarms, laws_on, subject_of

from support import leaf
from tapelaws.certify.catalogue import chosen, law_of_certify
from tapelaws.certify.probes import conventions
from tapelaws.certify.sum_tree import summation_order
from tapelaws.certify.tape_levels import correct
from tapelaws.checking.examining import Plan
from tapelaws.checking.runner import run_law
from tapelaws.checking.subject import Subject
from tapelaws.laws.enclosures import enclosure
from tapelaws.model import Backward, Node, TapeCase
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.tensors import DTYPES
from tapelaws.mutants import mutant_backend
from tapelaws.mutants.derivatives import slightly_off_with
from tapelaws.mutants.known import KINDS, PLANTED
from tapelaws.mutants.registry import backend_with
from tapelaws.mutants.variants import VARIANTS
from tapelaws.ops.registry import computed
from tapelaws.reference.arithmetic import Arithmetic, fold, tree
from tapelaws.reference.backend import ReferenceBackend
from tapelaws.strategies.covering.placements import Placements

OTHER_MUTANTS = {"tape.graphs": "overwritten_contribution", "tape.order": "dropped_contribution"}
OTHER_MUTANTS |= {
    f"op.{name}": f"{name}_passes_g_on" for name in (op.name for op in computed() if not op.is_differentiable)
}
OF_DERIVATIVES = [law.id for law in chosen("jvp.*", "hvp.*")]


def is_not_correct(backend, law):
    plan = Plan(0, effort=0, most_findings=1)
    return bool(run_law(law_of_certify(law).at_level("correct"), Subject(backend), plan).findings)


def in_turn():
    """Each op has every eighth of the kinds that sit in most ops, and each optimizer every third of its own.
    `ci/detection.py` tries them all."""
    for number, kind in KINDS.items():
        places = [one for one in PLANTED.values() if one.kind is kind]
        if number == 32:  # Its cases are the largest.
            yield PLANTED["fault-32-matmul"]
        elif number in (44, 45):  # They come last in a run. tests/half tries a few in their own dtypes.
            yield from (pytest.param(one, marks=pytest.mark.slow) for one in places[::4])
        elif places[0].place in OPTIMIZERS and len(places) > 3:
            yield from places[number % 3 :: 3]
        else:
            yield from places[number % 8 :: 8] if len(places) > 30 else places


@pytest.mark.parametrize("planted", list(in_turn()), ids=lambda planted: planted.name)
def test_a_default_run_catches(planted):
    assert is_caught(planted, subject_with(planted), seed=0)


@pytest.mark.parametrize(
    "kind", [KINDS[n] for n in (3, 5, 13, 14, 17, 19, 23, 27, 29, 30)], ids=lambda kind: kind.title
)
def test_each_way_to_fail_is_caught_through_the_pipe(kind):
    planted = next(one for one in PLANTED.values() if one.kind is kind)
    with closing(piped(planted)) as pipe:
        assert is_caught(planted, Subject(pipe), seed=1)


def test_there_are_46_kinds_and_every_law_has_a_mutant():
    assert sorted(KINDS) == [*range(1, 46), 47]  # Kind 46 is a kernel's: see tests/testing.
    assert {one.law for one in PLANTED.values()} | {*OTHER_MUTANTS, *OF_DERIVATIVES} == {
        law.id for law in chosen()
    }
    for law, name in OTHER_MUTANTS.items():
        assert is_not_correct(mutant_backend(name), law)


@pytest.mark.parametrize("law", OF_DERIVATIVES)
def test_a_derivative_that_is_a_little_off_is_caught(law):
    assert is_not_correct(slightly_off_with(law.partition(".")[2])(), law)


@pytest.mark.parametrize(
    "variant", [pytest.param(name, marks=[pytest.mark.slow] * name.endswith("-ops")) for name in VARIANTS]
)
def test_no_false_alarm(variant):
    """The variants take the laws in turn. `ci/false_alarms.py` tries them all."""
    laws, turn = laws_on(variant), list(VARIANTS).index(variant)
    laws = laws[turn::4] if turn < 4 else laws[turn % 3 :: 3] if variant.endswith("-rules") else laws
    # In a smaller sample of the optimizers, the retries of one family would outweigh the rest.
    plan = Plan(0, scale=0.25 if variant.endswith("-rules") else 0.05, size="small")
    outcomes = [run_law(law, subject_of(variant, DTYPES), plan) for law in laws]
    assert [text for outcome in outcomes for text in alarms(outcome, variant)] == []
    assert sum(one.first.inconclusive for one in outcomes) < 0.1 * sum(one.first.passed for one in outcomes)


@pytest.mark.parametrize("law", ["op.sum", "op.matmul", "op.softmax", "op.layer_norm"])
def test_a_half_precision_accumulator_is_not_correct(law):
    class Half(Arithmetic):
        def total(self, terms):
            return fold(terms.astype(np.float16)).astype(terms.dtype)

        def multiply_add(self, a, b, total):
            return (total + a * b).astype(np.float16).astype(total.dtype)

    assert is_not_correct(backend_with(Half, None, "half"), law)


def test_half_precision_in_large_products_alone_is_not_correct():
    class TensorCores(Arithmetic):
        def matmul(self, a, b):
            is_large = min(*a.shape[-2:], b.shape[-1]) >= 32
            return super().matmul(*(x.astype(np.float16).astype(x.dtype) if is_large else x for x in (a, b)))

    assert is_not_correct(backend_with(TensorCores, None, "tensor cores"), "op.matmul")


def tape(values, *nodes):
    return TapeCase((*map(leaf, values), *nodes), (Backward(len(values) + len(nodes) - 1),))


def test_integers_are_exact_only_while_no_order_can_round():
    assert enclosure(tape([[2**23, -(2**23), 1 - 2]], Node("sum", (0,)))).values[-1].rad > 0
    assert enclosure(tape([[2**22, -(2**22), 1]], Node("sum", (0,)))).values[-1].rad == 0


def test_a_chain_of_additions_is_bounded_as_one_sum():
    total = enclosure(tape([2**24, -(2**24), 0.5], Node("add", (0, 1)), Node("add", (2, 3)))).values[-1]
    assert total.mid == 0.5
    assert total.rad == pytest.approx(2 * 2**-24 * 2**25)


def test_the_shift_of_a_cross_entropy_is_not():
    loss = enclosure(tape([[[1e8, 1e8]]], Node("cross_entropy", (0,), {"targets": (0,)}))).values[-1]
    assert loss.mid == pytest.approx(np.log(2))
    assert loss.rad < 1e-5


def test_the_slope_of_a_loss_on_logits_may_come_from_the_softplus_of_either_sign():
    for x in np.linspace(8, 16, 50):
        case = tape([[x, -x], [0, 1]], Node("bce_with_logits", (0, 1)))
        assert correct(Subject(VARIANTS["jax-ops"]), case).conclusive


@pytest.mark.parametrize(
    "op", [op for op in computed() if op.samples.group == "elements"], ids=lambda op: op.name
)
def test_the_reference_is_within_bounds_on_any_special_numbers(op):
    specials = [np.nan, np.inf, -np.inf, 0, -0.0, 1e-45, 1, -1, 3e38, -3e38]
    operands = np.meshgrid(*[specials] * op.arity)
    for placement in Placements(op, Subject(ReferenceBackend()).scope).usual[:4]:
        with np.errstate(all="ignore"):
            case = tape(operands, Node(op.name, tuple(range(op.arity)), placement.fields))
            assert correct(Subject(ReferenceBackend()), case).error_ratio <= 1


def test_a_nan_is_not_at_most_infinity():
    case = tape([[-np.inf, np.nan, 1], [np.nan, np.inf, np.inf]], Node("less_equal", (0, 1)))
    assert enclosure(case).values[-1].low.tolist() == [0, 0, 1]


def test_a_bound_that_tells_nothing_is_no_pass():
    cancelled = tape([[1e8, 0.3, -1e8]], Node("sum", (0,)))
    assert not correct(Subject(ReferenceBackend()), cancelled).conclusive


@pytest.mark.parametrize(
    ("total", "order"),
    [
        (fold, "one fold, ascending"),
        (lambda terms: fold(terms[::-1]), "one fold, descending"),
        (tree, "32 lanes, combined by halving"),
        (lambda terms: fold(fold(terms.reshape(-1, 4))), "0+1+2+3+(4+5+6+7)+(8+9+10+11)"),
        (lambda terms: (terms == 1).sum(), "no one tree"),
    ],
)
def test_the_tree_of_a_sum_is_recovered(total, order):
    assert summation_order(total).startswith(order)


@pytest.mark.parametrize(
    ("backend", "probe", "finding"),
    [
        (ReferenceBackend(), "traversal order", "newest consumer first"),
        (mutant_backend("consumers_reversed"), "traversal order", "oldest consumer first"),
        (ReferenceBackend(), "fma in matmul", "each product is rounded"),
        (mutant_backend("fused_multiply_add"), "fma in matmul", "fused"),
        (VARIANTS["wide"], "fma across ops", "fused"),
        (ReferenceBackend(), "subnormals", "kept"),
        (mutant_backend("relu_passes_at_zero"), "relu", "slope 1 at 0"),
        (mutant_backend("absent_reads_zeros"), "unreached leaves", "zeros"),
    ],
)
def test_conventions(backend, probe, finding):
    assert finding in conventions(Subject(backend))[probe]
