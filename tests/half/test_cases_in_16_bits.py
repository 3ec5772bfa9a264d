"""bfloat16 and float16 in cases, in the reference and on the engine."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from support import ROOT, leaf, python
from tapelaws.backends import load
from tapelaws.formats.case_json import decode_case, encode_case
from tapelaws.model import Backward, InvalidCase, Node, TapeCase, Unsupported
from tapelaws.model.cases import Direction
from tapelaws.model.optimizer_cases import Call, OptimizerCase, RuleSpec
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.tensors import HALF_DTYPES, same_bits
from tapelaws.ops.registry import computed
from tapelaws.ops.tape_tracing import Gradient
from tapelaws.strategies import numbers, tape_samples
from tapelaws.strategies.recipes import Bytes
from tapelaws.strategies.scope import Scope

REFERENCE = load("reference")
each_dtype = pytest.mark.parametrize("dtype", HALF_DTYPES)


def tape(dtype, values, *nodes):
    leaves = [leaf(value, dtype) for value in values]
    return TapeCase((*leaves, *nodes), (Backward(len(leaves) + len(nodes) - 1),), dtype)


def one_leaf(dtype, **value):
    return {"kind": "tape", "dtype": dtype, "nodes": [{"op": "leaf", "value": {"shape": [4], **value}}]}


def drawn(strategy, seed):
    return Bytes(np.random.default_rng(seed).bytes(8192))(strategy)


@pytest.mark.parametrize(
    ("dtype", "words"), [("bfloat16", "3f80800040497fc0"), ("float16", "3c00800042487e00")]
)
def test_a_word_has_four_digits(dtype, words):
    for value in ({"data": [1, -0.0, 3.14159, "nan"]}, {"hex": words}):
        assert encode_case(decode_case(one_leaf(dtype, **value)))["nodes"][0]["value"]["hex"] == words
    with pytest.raises(InvalidCase, match=f"4 hex digits for each {dtype}"):
        decode_case(one_leaf(dtype, hex=words[:-2]))


def test_a_number_that_float16_cannot_hold_is_refused():
    with pytest.raises(InvalidCase, match="too large for float16"):
        decode_case(one_leaf("float16", data=[1, 2, 3, 65520]))


@pytest.mark.parametrize(("dtype", "ulp"), [("bfloat16", 2**-7), ("float16", 2**-10)])
def test_a_float64_is_rounded_once(dtype, ulp):
    past_a_tie = 1 + ulp / 2 + 2**-40
    case = tape("float64", [past_a_tie], Node("cast", (0,), {"dtype": dtype}))
    assert float(REFERENCE.run(case).values[1]) == 1 + ulp
    assert float(decode_case(one_leaf(dtype, data=[past_a_tie] * 4)).nodes[0].fields["value"][0]) == 1 + ulp


def test_stored_cases_keep_their_results(cli):
    stored = ROOT / "tests/stored/in-16-bits"
    answer = cli("run", stored / "cases.jsonl", "--backend", "reference")
    assert answer == (0, (stored / "results.jsonl").read_text(), "")


@each_dtype
def test_an_op_is_that_of_float32_with_each_result_rounded_once(dtype):
    scope = Scope((dtype,), corners=False)
    for op in (op for op in computed() if op.name != "cast"):
        case = drawn(tape_samples.filled(scope, op.name, (numbers.rough,)), 0)
        *leaves, node = case.nodes
        [step] = case.steps
        wide = [replace(one, fields={"value": one.fields["value"].astype("float32")}) for one in leaves]
        steps = (replace(step, seed=step.seed.astype("float32")),)
        got = REFERENCE.run(case)
        right = REFERENCE.run(replace(case, nodes=(*wide, node), steps=steps, dtype="float32"))
        with np.errstate(over="ignore"):
            for mine, other in zip((*got.values, *got.grads), (*right.values, *right.grads), strict=True):
                assert same_bits(mine, other if other is None else other.astype(dtype)), op.name


def test_contributions_are_added_in_the_dtype():
    """256 + 1 is 256, and the newest product sends first."""
    factors = [Node("mul", (0, k)) for k in (1, 2, 3)]
    case = tape("bfloat16", [1, 1, 1, 256], *factors, Node("add", (4, 5)), Node("add", (7, 6)))
    assert float(REFERENCE.run(case).grads[0]) == 256


@each_dtype
def test_a_traced_gradient_has_the_bits_of_the_sweep(dtype):
    scope = Scope((dtype,), features=("seed",), corners=False, casts=("float32", *HALF_DTYPES))
    for seed in range(15):
        case = drawn(tape_samples.graphs(scope, [numbers.ROUGH], passes=1), seed)
        [step] = case.steps
        gradient = Gradient(case, step.output, step.seed)
        values, grads = REFERENCE.run(gradient.case).values, REFERENCE.run(case).grads
        assert all(same_bits(values[node], grads[k]) for k, node in gradient.of_nodes.items())


def test_forward_mode_counts_in_float32():
    ones = np.ones(2**16, np.float16)
    case = replace(tape("float16", [ones], Node("mean", (0,))), jvp=Direction(1, (ones, None)))
    assert same_bits(REFERENCE.run(case).tangent, np.ones((), np.float16))


@each_dtype
@pytest.mark.parametrize("rule", OPTIMIZERS)
def test_a_first_step_is_that_of_float32_rounded_once(dtype, rule):
    p, g = (numbers.rough(np.random.default_rng(k), 9, dtype).reshape(3, 3) for k in (0, 1))

    def stepped(to):
        eps = {"eps": (1e-3, 1e-3)} if rule == "adafactor" else {}  # Or it is the dtype's.
        spec = RuleSpec(rule, {"lr": 0.3, "weight_decay": 0.1, **eps})
        case = OptimizerCase(spec, (p.astype(to),), (Call("grads", (g.astype(to),)),), to, inspect=True)
        result = REFERENCE.run(case)
        return [result.params[0][0], *result.inspections[0].state.kept[0].buffers]

    for mine, other in zip(stepped(dtype), stepped("float32"), strict=True):
        assert same_bits(mine, other if other is None else other.astype(dtype))


@each_dtype
def test_the_engine_answers_unsupported(cli, device, dtype):
    run = OptimizerCase(RuleSpec("sgd", {}), (np.ones(1, dtype),), (), dtype)
    for case in (tape(dtype, [1]), tape("float32", [1], Node("cast", (0,), {"dtype": dtype})), run):
        with pytest.raises(Unsupported, match=f"{device} has no {dtype}"):
            load(device).run(case)
        Path("case.json").write_text(json.dumps(encode_case(case)))
        status, output, _ = cli("run", "case.json", "--backend", device)
        assert (status, list(json.loads(output))) == (2, ["unsupported"])


def test_the_right_gradient_of_the_maximum_of_65536_ones():
    grad = REFERENCE.run(tape("float16", [np.ones(2**16)], Node("max", (0,)))).grads[0]
    assert set(grad.tolist()) == {2**-16}


def test_the_right_bias_gradient_over_4096_rows():
    x = np.resize([1, -1], (4096, 2))
    grads = REFERENCE.run(tape("bfloat16", [x, [1, 1], [0, 0]], Node("layer_norm", (0, 1, 2)))).grads
    assert grads[2].tolist() == [4096, 4096]


@pytest.mark.parametrize("has_bfloat16", [False, True])
def test_a_new_process_imports_ml_dtypes_only_for_bfloat16(has_bfloat16, tmp_path):
    nodes = [{"op": "leaf", "value": {"shape": [], "data": [1.1]}}]
    nodes.append({"op": "cast", "args": [0], "dtype": "bfloat16" if has_bfloat16 else "float16"})
    (tmp_path / "case.json").write_text(json.dumps({"kind": "tape", "nodes": nodes}))
    command = ["run", "case.json", "--backend", "reference", "--in-process"]
    script = (
        f"import sys; from tapelaws.cli.main import main; print(main({command}), 'ml_dtypes' in sys.modules)"
    )
    run = python("-c", script, cwd=tmp_path)
    assert run.stdout.splitlines()[-1] == f"0 {has_bfloat16}", run.stderr
