"""The hello's `arithmetic`: what each allows, and which the adapters pick."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from false_alarms import alarms, subject_of

from support import ROOT, leaf, output_of
from tapelaws.backends import from_ops
from tapelaws.backends.frameworks.arithmetics import jax_arithmetic
from tapelaws.certify.accumulators import operands_of_products
from tapelaws.certify.catalogue import law_of_certify
from tapelaws.checking.examining import Plan
from tapelaws.checking.judging import Failure, judged
from tapelaws.checking.runner import run_law
from tapelaws.checking.subject import Subject
from tapelaws.formats.answer_json import decode_hello, encode_hello
from tapelaws.model import Backward, Hello, Node, Refusal, TapeCase, Unsupported
from tapelaws.model.cases import Direction
from tapelaws.model.optimizer_cases import Call, OptimizerCase, OptimizerResult, RuleSpec
from tapelaws.reference.backend import ReferenceBackend

BACKEND = """
import numpy as np
from tapelaws.backends import from_ops

def gradients(forward, leaves, cotangents):
    [(y, slope)] = forward(*leaves)
    return [y], [np.asarray(cotangents[0] * slope) if x is source else None for x in leaves]

def leaf(array):
    global source
    source = array, np.float32(1)
    return source

ops = {"leaf": leaf, "log": lambda x: (np.log(x[0]) + np.float32(2**-22), x[1] / x[0])}
wgsl, ieee = (from_ops("mine", ops, gradients, features=["seed"], arithmetic=one) for one in ("wgsl", "ieee"))
"""


def test_the_hello_has_the_key_only_where_it_says_something():
    assert "arithmetic" not in encode_hello(Hello("mine"))
    assert decode_hello({"name": "mine"}).arithmetic == "ieee"
    assert encode_hello(decode_hello({"name": "mine", "arithmetic": "tf32"}))["arithmetic"] == "tf32"


def test_a_misspelt_arithmetic_is_refused():
    with pytest.raises(Refusal, match="tensor-core"):
        decode_hello({"name": "mine", "arithmetic": "tensorcore"})
    with pytest.raises(Refusal, match="wgsl"):
        from_ops("mine", {}, None, arithmetic="wsgl")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_command_judges_under_it_and_the_certificate_names_it(cli):
    Path("mine.py").write_text(BACKEND)
    options = ("--law=op.log", "--seed=0", "--scale=0.2", "--json=r.json", "--html=r.html")
    assert cli("certify", "mine:ieee", *options)[0] == 1
    status, output, _ = cli("certify", "mine:wgsl", *options)
    assert (status, json.loads(Path("r.json").read_text())["arithmetic"]) == (0, "wgsl")
    assert "mine is certified correct under wgsl" in output
    assert "wgsl" in Path("r.html").read_text()
    for name, status in (("ieee", 1), ("wgsl", 0)):
        backend = ("--backend", f"mine:{name}")
        assert cli("run", "failures/op.log.correct.json", "--judge=op.log.correct", *backend)[0] == status
        assert cli("hunt", *backend, "--law=op.log", "--trials=1", "--cases=30", "--out", name)[0] == status


def test_the_certificate_has_every_key_of_the_stored_one(cli):
    cli("certify", "reference", "--law=op.neg", "--scale=0.05", "--seed=0", "--json=r.json")
    now, stored = (
        json.loads(path.read_text()) for path in (Path("r.json"), ROOT / "tests/stored/certificate-3.json")
    )
    assert now.keys() >= stored.keys()
    assert now["left_out"].keys() >= stored["left_out"].keys()


def fails(subject, law, case):
    return isinstance(judged(law_of_certify(law), "correct", subject, case), Failure)


def under(arithmetic, backend):
    hello = replace(backend.hello(), arithmetic=arithmetic)
    return Subject(SimpleNamespace(hello=lambda: hello, run=backend.run))


def test_tf32_is_correct_only_under_its_own_name():
    cores = subject_of("A100-tf32")
    a, b, tangent = np.random.default_rng(0).uniform(1, 2, (3, 4, 4)).astype(np.float32)
    nodes = (leaf(a), leaf(b), Node("matmul", (0, 1)))
    cases = {
        "op.matmul": TapeCase(nodes, (Backward(2),)),
        "jvp.matmul": TapeCase(nodes, jvp=Direction(2, (tangent, None, None))),
    }
    for law, case in cases.items():
        assert [fails(under(name, cores), law, case) for name in ("ieee", "tensor-core", "tf32")] == [1, 1, 0]
    assert [operands_of_products(one) for one in (cores, Subject(ReferenceBackend()))] == [
        "cut to 11 bits",
        "kept whole",
    ]


def test_an_optimizer_may_round_either_way_under_wgsl():
    class Up(ReferenceBackend):
        def run_optimizer(self, case):
            return OptimizerResult([[np.nextafter(case.params[0], np.float32(2))]])

    step = Call("grads", (np.float32([-(2**-30)]),))
    case = OptimizerCase(RuleSpec("sgd", {"lr": 1.0}), (np.float32([1]),), (step,))
    assert [fails(under(name, Up()), "rule.sgd", case) for name in ("ieee", "wgsl")] == [True, False]


@pytest.mark.parametrize("variant", ["V100", "A100-tf32"])
def test_no_false_alarm_on_a_model_of_tensor_cores(variant):
    law = law_of_certify("op.matmul").at_level("correct")
    assert alarms(run_law(law, subject_of(variant), Plan(0, scale=0.15, size="small")), variant) == []


def test_pytorchs_follows_its_settings():
    pytest.importorskip("torch")
    code = """
import torch
from tapelaws.backends.frameworks.arithmetics import arithmetic_of
asked = [("cuda", True, False), ("cuda", False, True), ("cpu",)]
show = lambda: print(*(arithmetic_of(*one) for one in asked))
torch.cpu.get_capabilities = lambda: {"amx_fp16": True}
show()
torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = True, False
show()
torch.backends.cuda.matmul.fp32_precision, torch.backends.mkldnn.conv.fp32_precision = "ieee", "tf32"
show()
"""
    assert output_of(code).split("\n") == [
        "tensor-core tf32 ieee",
        "tf32 tensor-core ieee",
        "tensor-core tensor-core tf32",
    ]


def test_jaxs_follows_its_settings():
    jax = pytest.importorskip("jax")
    cpu, gpu, tpu = (SimpleNamespace(platform=name) for name in ("cpu", "gpu", "tpu"))
    assert [jax_arithmetic(cpu), jax_arithmetic(gpu)] == ["ieee", "tf32"]
    with pytest.raises(Unsupported, match="highest"):
        jax_arithmetic(tpu)
    with jax.default_matmul_precision("highest"):
        assert jax_arithmetic(gpu) == "tensor-core"


@pytest.mark.parametrize(
    ("arithmetic", "law"), [("wgsl", "op.sin"), pytest.param("tf32", "op.attention", marks=pytest.mark.slow)]
)
def test_a_right_backend_in_float32_alone_can_pass(arithmetic, law):
    subject = Subject(under(arithmetic, ReferenceBackend()).backend, ["float32"])
    outcome = run_law(law_of_certify(law).at_level("correct"), subject, Plan(0, scale=0.15, size="small"))
    assert alarms(outcome, arithmetic) == []
