"""What `certify` and `run --judge` make of bfloat16 and float16."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from detection import is_caught
from false_alarms import alarms, subject_of

from support import leaf, python
from tapelaws.backends import from_ops, load
from tapelaws.backends.foreign import InProcess
from tapelaws.certify.accumulators import accumulators
from tapelaws.certify.catalogue import law_of_certify
from tapelaws.certify.step_levels import correct
from tapelaws.checking.examining import Plan
from tapelaws.checking.graded import Verdict
from tapelaws.checking.judging import Failure, judged
from tapelaws.checking.runner import run_law, sampler_of
from tapelaws.checking.subject import Subject
from tapelaws.formats.case_json import encode_case
from tapelaws.model import Backward, Node, TapeCase
from tapelaws.model.cases import Direction
from tapelaws.model.optimizer_cases import Call, OptimizerCase, RuleSpec
from tapelaws.model.tensors import HALF_DTYPES
from tapelaws.mutants import mutant_backend
from tapelaws.mutants.known import PLANTED
from tapelaws.mutants.known.in_half_precision import SUMMING
from tapelaws.mutants.variants import VARIANTS
from tapelaws.ops.registry import computed
from tapelaws.reference.backend import ReferenceBackend
from tapelaws.strategies.covering import LONG_SUMS

each_dtype = pytest.mark.parametrize("dtype", HALF_DTYPES)


class Scaled(ReferenceBackend):
    """The last leaf's gradient is off by a factor, and so is each step."""

    factor = 1

    def run_tape(self, case):
        result = super().run_tape(case)
        grads, k = list(result.grads), max(k for k, node in enumerate(case.nodes) if node.op == "leaf")
        grads[k] = None if grads[k] is None else np.asarray(grads[k] * self.factor, grads[k].dtype)
        return replace(result, grads=grads)

    def run_optimizer(self, case):
        def scaled(p, start):
            start = start.astype(float)
            return np.asarray(start + (p.astype(float) - start) * self.factor, p.dtype)

        result = super().run_optimizer(case)
        return replace(result, params=[list(map(scaled, row, case.params)) for row in result.params])


def cases_of(law, subject):
    families = (one for one in law.supported_families(subject) if not one.topic)
    return [sampler_of(one, law, subject, 0).drawn(0).case for one in families]


@each_dtype
@pytest.mark.parametrize(
    "name", ["op.mul", "op.gelu", "op.softmax", "op.rms_norm", "op.attention", "rule.adam"]
)
def test_no_case_passes_with_zeros_or_a_wrong_factor(dtype, name):
    law, failures = law_of_certify(name), 0
    for case in cases_of(law, Subject(ReferenceBackend(), [dtype])):
        for factor in (0, 0.5, 2):
            backend = type("Wrong", (Scaled,), {"factor": factor})()
            outcome = judged(law, "correct", Subject(backend), case)
            failures += isinstance(outcome, Failure)
            if isinstance(outcome, Verdict) and outcome.conclusive:  # Only if the truth is zero too.
                assert isinstance(judged(law, "bitwise", Subject(backend), case), Verdict)
    assert failures


def lone(op, dtype, *values, **fields):
    leaves = [leaf(value, dtype) for value in values]
    return TapeCase((*leaves, Node(op, tuple(range(len(leaves))), fields)), (Backward(len(leaves)),), dtype)


def verdict(law, case, backend=None):
    return judged(law_of_certify(law), "correct", Subject(backend or ReferenceBackend()), case)


def test_a_result_that_underflows_is_no_pass_and_a_subnormal_one_is():
    assert not verdict("op.mul", lone("mul", "float16", [2**-14], [2**-14])).conclusive
    assert verdict("op.mul", lone("mul", "float16", [1.5 * 2**-9], [2**-8])).conclusive


def test_a_step_that_is_lost_in_its_parameter_is_no_pass():
    def stepped(lr):
        ones = np.ones(3, "bfloat16")
        case = OptimizerCase(RuleSpec("sgd", {"lr": lr}), (ones,), (Call("grads", (ones,)),), "bfloat16")
        return verdict("rule.sgd", case).conclusive

    assert (stepped(1e-3), stepped(0.25)) == (False, True)


def altering(dtype, change):
    """`mul`, whose float32 product is brought to the dtype by `change`."""

    def gradients(forward, leaves, cotangents):
        return forward(*leaves), [np.asarray(x) for x in leaves[::-1]]

    def mul(a, b):
        return change(a.astype(np.float32) * b.astype(np.float32)).astype(dtype)

    return InProcess(from_ops("mine", {"leaf": np.array, "mul": mul}, gradients, dtypes=[dtype]))


def test_flushed_subnormals_fail_in_float16_alone():
    for dtype, x, outcome in (("float16", 2**-8, Failure), ("bfloat16", 2**-65, Verdict)):
        flushing = altering(dtype, lambda y: np.where(y < 2**-14, 0, y))
        assert isinstance(verdict("op.mul", lone("mul", dtype, [x], [x]), flushing), outcome)


def test_a_product_that_is_cut_and_not_rounded_fails():
    case = lone("mul", "bfloat16", *np.random.default_rng(0).uniform(1, 2, (2, 50)))
    cutting = altering("bfloat16", lambda y: (y.view(np.uint32) & 0xFFFF0000).view(np.float32))
    assert isinstance(verdict("op.mul", case, cutting), Failure)
    assert verdict("op.mul", case, altering("bfloat16", np.asarray)).conclusive


def test_a_long_sum_of_integers_is_exact():
    class Short(ReferenceBackend):
        def run_tape(self, case):
            result = super().run_tape(case)
            return replace(result, values=[result.values[0], result.values[1] - result.values[0][-1]])

    case = lone("sum", "bfloat16", np.resize([3, -3], 8193))
    assert verdict("op.sum", case).conclusive
    assert isinstance(verdict("op.sum", case, Short()), Failure)


@pytest.mark.slow
def test_every_op_with_a_long_sum_has_the_planted_fault():
    subject = Subject(ReferenceBackend(), ["bfloat16"])
    laws = {op.name: law_of_certify(f"op.{op.name}") for op in computed()}
    assert [
        op for op, law in laws.items() if any(f.topic == LONG_SUMS for f in law.families(subject))
    ] == SUMMING


@pytest.mark.parametrize(
    ("name", "dtype"), [("44-max", "float16"), ("44-mean", "float16"), ("45-layer_norm", "bfloat16")]
)
def test_the_long_sums_catch(name, dtype):
    planted = PLANTED[f"fault-{name}"]
    law, subject = law_of_certify(planted.law).at_level("correct"), Subject(planted.backend, [dtype])
    own = [family for family in law.families(subject) if family.topic == LONG_SUMS]
    assert run_law(replace(law, families=lambda _: own), subject, Plan(0, effort=0, most_findings=1)).findings


@pytest.mark.slow
@each_dtype
@pytest.mark.parametrize("op", SUMMING)
def test_a_sum_that_stalls_is_caught_in_each_dtype(op, dtype):
    planted = PLANTED[f"fault-45-{op}"]
    assert is_caught(planted, Subject(planted.backend, [dtype]), seed=1)


@pytest.mark.parametrize(
    ("variant", "laws"),
    [
        (
            "through-its-steps",
            ["op.div", "op.pow", "op.silu", "op.softmax", "op.var", "jvp.tanh", "tape.order"],
        ),
        ("step-by-step-pytorch-rules", ["rule.nadam", "rule.rmsprop", "optimizer.scaler"]),
    ],
)
@each_dtype
def test_no_false_alarm(variant, laws, dtype):
    plan, subject = Plan(0, scale=0.1, size="small"), subject_of(variant, [dtype])
    outcomes = [run_law(law_of_certify(law).at_level("correct"), subject, plan) for law in laws]
    assert [text for outcome in outcomes for text in alarms(outcome, variant)] == []


def test_the_wider_dtypes_have_the_same_cases_either_way():
    def cases(dtypes):
        backend = type("Listing", (ReferenceBackend,), {"dtypes": dtypes})()
        law, subject = law_of_certify("op.cast"), Subject(backend)
        families = (one for one in law.families(subject) if not one.half and not one.topic)
        return [encode_case(sampler_of(one, law, subject, 0).drawn(0).case) for one in families]

    assert cases(("float32", "float64")) == cases(ReferenceBackend.dtypes)


def certified(cli, *options):
    status, output, _ = cli("certify", *options, "--seed", 0, "--json", "r.json")
    return status, output, json.loads(Path("r.json").read_text())


def test_a_default_run_says_that_it_samples_and_dtype_gives_the_whole(cli):
    runs = [
        certified(cli, "reference", "--law=op.neg", "--scale=0.5", *more)
        for more in ([], ["--dtype=float16"])
    ]
    assert [status for status, _, _ in runs] == [0, 0]
    assert "most cases in bfloat16 and float16, without --dtype" in runs[0][1].splitlines()[-1]
    assert "float32, float64, bfloat16 by --dtype" in runs[1][1].splitlines()[-1]
    assert [report["left_out"]["sampled"] for _, _, report in runs] == [list(HALF_DTYPES), []]
    sampled, whole = (
        {
            name
            for own in report["laws"][0]["situations"].values()
            for name in own
            if name.endswith(" float16")
        }
        for _, _, report in runs
    )
    assert set() < sampled < whole


@pytest.mark.parametrize(
    ("dtype", "complaint"), [("bfloat16", "cpu has no bfloat16"), ("half", "unknown dtype")]
)
def test_a_dtype_that_cannot_be_run_is_an_error(cli, dtype, complaint):
    status, _, errors = cli("certify", "cpu", "--dtype", dtype)
    assert status == 2
    assert complaint in errors


def test_a_law_whose_bounds_are_too_wide_is_named_and_has_not_passed(cli):
    laws = ("--law=hvp.gelu", "--law=hvp.neg", "--law=jvp.neg")
    status, output, report = certified(cli, "reference", "--dtype=bfloat16", "--scale=0.5", *laws)
    assert (status, report["left_out"]["too_wide"]) == (0, ["hvp.gelu"])
    assert [law["levels"]["correct"]["status"] for law in report["laws"]] == [
        "passed",
        "passed",
        "inconclusive",
    ]
    assert "1 law whose bounds are too wide" in output.splitlines()[-1]
    assert certified(cli, "reference", "--dtype=bfloat16", "--scale=0.5", laws[0])[0] == 1


@pytest.mark.slow
def test_a_stall_is_shrunk_named_replayed_and_waived_in_its_dtype_alone(cli):
    command = ("certify", "mutant:fault-45-pad", "--law=op.pad", "--scale=0.2", "--seed=4")
    status, output, _ = cli(*command, "--dtype=bfloat16", "--write-waivers", "w.toml")
    assert status == 1
    assert "looks like: a sum is kept in bfloat16, and stalls at 256" in output
    replay = ("run", "failures/op.pad.correct.json", "--judge", "op.pad.correct", "--backend")
    assert [cli(*replay, name)[0] for name in ("mutant:fault-45-pad", "reference")] == [1, 0]
    waived = [cli(*command, "--dtype", dtype, "--waivers", "w.toml")[0] for dtype in HALF_DTYPES]
    assert waived == [0, 1]


@pytest.mark.slow
def test_pytorchs_bias_gradient_stalls_at_256(cli):
    torch = pytest.importorskip("torch")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # Each thread has a sum of its own.
    try:
        output = cli("certify", "torch", "--dtype=bfloat16", "--law=op.layer_norm", "--seed=0")[1]
    finally:
        torch.set_num_threads(threads)
    assert "looks like: a sum is kept in bfloat16, and stalls at 256" in output
    assert re.search(
        r"bfloat16 accumulate in: float32 .*; bfloat16 \(the bias gradient of layer_norm\)", output
    )
    without_us = "import sys; sys.modules['tapelaws'] = None; exec(open(sys.argv[1]).read())"
    run = python("-c", without_us, "failures/op.layer_norm.correct.py", OMP_NUM_THREADS="1")
    assert run.stdout.endswith("got 256\n"), run.stderr


@each_dtype
def test_the_probe_finds_each_accumulator(dtype):
    def found(backend):
        return accumulators(Subject(backend), dtype)

    assert re.fullmatch(r"float32 \([^)]*\)", found(ReferenceBackend()))
    assert re.fullmatch(r"more than float32 \([^)]*\)", found(VARIANTS["wide"]))
    assert found(mutant_backend("fault-45-matmul")).endswith(f"; {dtype} (matmul)")


def test_from_ops_reads_a_frameworks_bfloat16():
    torch = pytest.importorskip("torch")

    def gradients(forward, leaves, cotangents):
        [y] = forward(*leaves)
        return [y], torch.autograd.grad(y, leaves, torch.ones_like(y))

    ops = {
        "leaf": lambda x: torch.tensor(x.tolist(), dtype=torch.bfloat16, requires_grad=True),
        "exp": torch.exp,
    }
    backend = InProcess(from_ops("mine", ops, gradients, dtypes=["bfloat16"]))
    assert verdict("op.exp", lone("exp", "bfloat16", [[1, 2]]), backend).conclusive


@pytest.mark.parametrize("name", ["torch", "mlx", pytest.param("jax", marks=pytest.mark.slow)])
@each_dtype
def test_the_adapters_take_both(name, dtype):
    pytest.importorskip(name)
    x = np.array([1, -2], dtype)
    run = OptimizerCase(
        RuleSpec("sgd", {"lr": 0.5}, load(name).hello().dialect), (x,), (Call("grads", (x,)),), dtype
    )
    assert verdict("op.div", lone("div", dtype, x, [3, 5]), load(name)).conclusive
    assert verdict("rule.sgd", run, load(name)).conclusive


@each_dtype
def test_forward_mode_asks_nothing_at_a_slight_kink(dtype):
    case = replace(lone("elu", dtype, [0], alpha=1.25), steps=(), jvp=Direction(1, (np.ones(1, dtype), None)))
    assert "kink" in verdict("jvp.elu", case).doubt


def test_eps_root_may_underflow_where_it_is_multiplied_by_the_correction():
    spec = RuleSpec("adam", {"betas": (0.95, 0.9999), "eps_root": 1e-3}, "torch")
    case = OptimizerCase(
        spec, (np.zeros(1, "float16"),), (Call("grads", (np.float16([-0.04596]),)),), "float16"
    )
    assert 0 < correct(subject_of("step-by-step-pytorch-rules"), case).error_ratio < 1


def test_a_muon_that_may_iterate_in_bfloat16_may_also_stay_in_float16():
    """There, the norm of this gradient overflows, and no step is taken."""
    iteration = {"bfloat16_iteration": "throughout", "ns_coefficients": (1.5, -0.5, 0.0)}
    spec = RuleSpec("muon", {"momentum": 0.0, "lr": 0.5, **iteration})
    gradient = np.linspace(-80, 80, 64).reshape(1, 64).astype("float16")
    case = OptimizerCase(spec, (np.ones_like(gradient),), (Call("grads", (gradient,)),), "float16")
    verdict = judged(law_of_certify("rule.muon"), "correct", subject_of("step-by-step-rules"), case)
    assert isinstance(verdict, Verdict)
    assert not verdict.conclusive
