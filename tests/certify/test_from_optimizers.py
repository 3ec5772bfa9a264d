"""The short adapter on other people's optimizers, and a rule of a user's own."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from support import ROOT, python
from tapelaws.backends import from_optimizers, load
from tapelaws.model import Call, InvalidArgument, OptimizerCase, RuleSpec, optimizer
from tapelaws.model.optimizers import OPTIMIZERS

torch = pytest.importorskip("torch")
WITHOUT_US = "import sys; sys.modules['tapelaws'] = None; exec(open(sys.argv[1]).read())"
BRIEFLY = ("--seed", 0, "--scale", 0.3)
_, RULES, LAMB = re.findall(
    r"^```python\n(.*?)^```", (ROOT / "docs/certifying-optimizers.md").read_text(), re.M | re.S
)


def adapter(name, imports, arguments):
    lines = [
        "from tapelaws.backends import from_optimizers",
        imports,
        f"backend = from_optimizers('mine', {arguments})",
    ]
    Path(f"{name}.py").write_text("\n".join(lines))
    return f"{name}:backend"


def test_lion_pytorch_is_correct(cli):
    pytest.importorskip("lion_pytorch")
    status, output, _ = cli(
        "certify", adapter("a", "from lion_pytorch import Lion", "{'lion': Lion}"), *BRIEFLY
    )
    assert status == 0, output
    assert re.search(r"optimizer.resume +ok", output)


def test_pytorch_optimizer_shares_a_count_and_the_script_shows_that_alone(cli):
    pytest.importorskip("pytorch_optimizer")
    given = ("from pytorch_optimizer import AdaMax", "{'adamax': AdaMax}")
    status, output, _ = cli("certify", adapter("a", *given), "--law", "rule.*", *BRIEFLY)
    assert status == 1
    run = python("-c", WITHOUT_US, "failures/rule.adamax.correct.py")
    expected, bound, got = map(
        float, re.fullmatch(r"expected (\S+) \+- (\S+), got (\S+)\n", run.stdout).groups()
    )
    assert abs(got - expected) > bound
    [line] = set(re.findall(r"hello: (.*)", output))
    assert cli("certify", adapter("b", given[0], f"{given[1]}, {line}"), "--law", "rule.*", *BRIEFLY)[0] == 0


def test_state_that_a_reload_loses_is_found(cli):
    forgetful = "import torch\nclass Mine(torch.optim.Adamax):\n    def load_state_dict(self, state): pass"
    status, output, _ = cli(
        "certify", adapter("a", forgetful, "{'adamax': Mine}"), "--law", "*.resume", *BRIEFLY
    )
    assert status == 1
    assert "optimizer.resume is not correct" in output


def one_case(rule, dialect, **options):
    x = np.float32([[1, -2], [3, 0.5]])
    steps = (Call("grads", (x, x)), Call("set_lr", 0.25), Call("reload"), Call("grads", (None, -x)))
    return OptimizerCase(RuleSpec(rule, options, dialect), (x, x), steps)


@pytest.mark.parametrize("library", ["torch", "optax", "keras"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_each_library_takes_the_steps_of_its_dialect(library):
    module = pytest.importorskip(library)
    maker = {
        "torch": lambda: module.optim.Adamax,
        "optax": lambda: module.adamax,
        "keras": lambda: module.optimizers.Adamax,
    }
    backend = from_optimizers("mine", {"adamax": maker[library]()})
    assert {"lr", "betas", "eps"} <= set(backend.hello().rules["adamax"])
    case = one_case("adamax", library, lr=0.5, betas=(0.5, 0.75))
    assert np.array(backend.run(case).params) == pytest.approx(
        np.array(load("reference").run(case).params), abs=1e-5
    )


class Renamed(torch.optim.Adam):
    def __init__(self, params, rate=1.0, tiny=0.5, **others):
        super().__init__(params, **{"lr": rate, "eps": tiny, **others})


def test_options_are_read_from_the_signature_and_a_partial_pins():
    maker, names = partial(Renamed, amsgrad=True), {"lr": "rate", "eps": "tiny", "maximize": None}
    hello = from_optimizers("mine", {"adam": maker}, names=names).hello()
    assert set(hello.rules["adam"]) == {"lr", "eps", "betas", "weight_decay", "decoupled_weight_decay"}
    assert hello.pinned == {"adam": {"amsgrad": True}}


@pytest.mark.parametrize(
    ("optimizers", "more", "cause"),
    [
        ({}, {}, "expected optimizers by their names"),
        (torch.optim.Adam, {}, "expected optimizers by their names"),
        ({"adan": torch.optim.Adam}, {}, "did you mean 'adam'"),
        ({"adam": ("init", "update")}, {}, "the class or the function"),
        ({"adam": torch.optim.Adam, "sgd": lambda learning_rate: None}, {}, "share a library"),
        ({"adam": partial(torch.optim.Adam, lr=0.1)}, {}, "must take a learning rate"),
        ({"adam": torch.optim.Adam}, {"names": {"epz": "eps"}}, "did you mean 'eps'"),
        ({"adam": torch.optim.Adam}, {"names": {"eps": "tiny"}}, "takes the keyword 'tiny'"),
        ({"adam": torch.optim.Adam}, {"pinned": {"adam": {"eps": -1}}}, "adam: eps must be"),
        ({"adam": torch.optim.Adam}, {"dialect": "kerass"}, "did you mean 'keras'"),
    ],
)
def test_a_bad_table_is_named(optimizers, more, cause):
    with pytest.raises(InvalidArgument, match=cause):
        from_optimizers("mine", optimizers, **more)


IN_TORCH = """
import torch
from tapelaws.backends import from_optimizers

class Lamb(torch.optim.Optimizer):
    def __init__(self, params, lr, betas, eps, weight_decay):
        super().__init__(params, dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay))

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            b1, b2 = group["betas"]
            for p in (p for p in group["params"] if p.grad is not None):
                s = self.state[p]
                s["t"] = s.get("t", 0) + 1
                s["m"] = s.get("m", torch.zeros_like(p)).lerp(p.grad, 1 - b1)
                s["v"] = s.get("v", torch.zeros_like(p)).lerp(p.grad**2, 1 - b2)
                u = s["m"] / (1 - b1 ** s["t"]) / ((s["v"] / (1 - b2 ** s["t"])).sqrt() + group["eps"])
                u = u + group["weight_decay"] * p
                ratio = p.norm() / u.norm() if p.norm() > 0 and u.norm() > 0 else 1
                p.sub_(group["lr"] * ratio * u)

right = from_optimizers("right", {"lamb": Lamb})
exec(open(__file__).read().split("\\nright =")[0].replace("else 1", "else 1; ratio = min(ratio, 1.5)"))
clipped = from_optimizers("clipped", {"lamb": Lamb})
"""


def tapelaws(*arguments):
    """In a process of its own, since what is loaded stays."""
    return python("-c", "import tapelaws.cli.__main__", *map(str, arguments))


def test_an_implementation_is_certified_against_a_users_rule(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my_rules.py").write_text(RULES)
    Path("mine.py").write_text(IN_TORCH)
    options = ("--load", "my_rules.py", "--law", "rule.lamb", "--in-process", *BRIEFLY)
    right, clipped = (tapelaws("certify", f"mine:{name}", *options) for name in ("right", "clipped"))
    assert (right.returncode, clipped.returncode) == (0, 1), right.stdout + right.stderr
    replay = ("run", "failures/rule.lamb.correct.json", "--load", "my_rules.py", "--in-process", "--backend")
    assert tapelaws(*replay, "reference", "--judge", "rule.lamb.correct").returncode == 0
    assert "no kernel for LAMB" in tapelaws(*replay, "cpu").stdout


@pytest.mark.slow
def test_the_guides_example_on_optax(tmp_path, monkeypatch):
    pytest.importorskip("optax")
    monkeypatch.chdir(tmp_path)
    Path("my_rules.py").write_text(RULES)
    Path("my_lamb.py").write_text(LAMB)
    run = tapelaws("certify", "my_lamb:backend", "--load", "my_rules.py", "--law", "rule.lamb", *BRIEFLY)
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.fixture
def own_rule():
    yield partial(optimizer, "Mine")
    OPTIMIZERS.pop("mine", None)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda p, g, kept, t, lr, o: p - np.sin(g), "no bound can be derived through np.sin"),
        (lambda p, g, kept, t, lr, o: p - g * float(lr), "float()"),
        (lambda p, g, kept, t, lr, o: p.__isub__(g), "in place"),
        (lambda p, g, kept, t, lr, o: p - kept.setdefault("m", g), "not among its buffers"),
        (lambda p, g, kept, t, lr, o: None, "the result must be an array"),
        (lambda p, g, kept, t, lr, o: p - g * o.gamma, "AttributeError"),
    ],
)
def test_a_mistake_in_a_step_is_the_users_and_not_the_backends(cli, own_rule, step, cause):
    own_rule()(step)
    status, _, errors = cli("certify", "reference", "--law", "rule.mine", *BRIEFLY)
    assert status == 2
    assert "the step of Mine" in errors
    assert cause in errors


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"options": {"lr": 0.1}}, "cannot be named 'lr'"),
        ({"buffers": "m"}, "a list of names"),
        ({"values_to_try": {"gamma": [1]}}, "option of Mine"),
        ({"options": {"gamma": 0.5}, "values_to_try": {"gamma": ["big"]}}, "gamma must be a number"),
    ],
)
def test_a_bad_record_is_named(own_rule, given, cause):
    with pytest.raises(InvalidArgument, match=cause):
        own_rule(**given)(lambda p, *_: p)
