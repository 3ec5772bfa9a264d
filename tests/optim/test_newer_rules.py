"""What is particular to Lion, Adafactor and Muon, to a shared step count, and to the state files of ours."""

import io
import struct

import numpy as np
import pytest

from support import ROOT
from tapelaws.engine import Parameter
from tapelaws.engine.optim import SGD, Adadelta, Adafactor, Adam, Adamax, Lion, MultiOptimizer, Muon, RMSprop
from tapelaws.model import (
    Call,
    InvalidArgument,
    InvalidState,
    OptimizerCase,
    RankMismatch,
    RuleSpec,
    StateMismatch,
    Unsupported,
)

STORED = ROOT / "tests/stored/tlos-1"
BUILT = {
    "adadelta": Adadelta,
    "adamax": Adamax,
    "lion": Lion,
    "adafactor": lambda params: Adafactor(params, momentum=0.5),
    "muon": lambda params: Muon(params, any_rank=True),
    "rmsprop": lambda params: RMSprop(params, bias_correction=True),
}


def path_of(backend, spec, start, *grads):
    steps = tuple(Call("grads", (np.float32(grad),)) for grad in grads)
    return [p for [p] in backend.run(OptimizerCase(spec, (np.float32(start),), steps)).params]


def test_muon_follows_the_momentum_and_not_the_gradient(backend):
    first, second = path_of(
        backend, RuleSpec("muon", {"lr": 1.0, "weight_decay": 0.0}), [[0]], [[10]], [[-1]]
    )
    assert (first.item(), second.item()) == pytest.approx((-0.69644, -1.39287), abs=1e-4)


def test_lion_stays_where_it_has_had_no_gradient(backend):
    [p] = path_of(backend, RuleSpec("lion", {"lr": 0.5}), [1, 1, 1, 1], [0, -0.0, 1e-30, -3])
    assert p.tolist() == [1, 1, 0.5, 1.5]


@pytest.mark.parametrize("dialect", ["torch", "keras", "mlx"])
def test_adafactor_stays_finite_where_a_row_and_a_column_are_dead(backend, dialect):
    [p] = path_of(backend, RuleSpec("adafactor", {"lr": 0.01}, dialect), [[1, 1], [1, 1]], [[3, 0], [0, 0]])
    assert p == pytest.approx(np.array([[0.99, 1], [1, 1]]))


def test_a_shared_count_corrects_a_late_parameter_as_a_second_step(backend):
    steps = (Call("grads", (np.float32(1), None)), Call("grads", (np.float32(1), np.float32(1))))
    ends = [
        backend.run(OptimizerCase(RuleSpec("adam", options), (np.float32(0),) * 2, steps)).params[-1][1]
        for options in ({"lr": 0.1}, {"lr": 0.1, "shared_step_count": True})
    ]
    assert ends == pytest.approx([-0.1, -0.074414], abs=1e-6)


def test_muon_refuses_what_is_no_matrix(backend):
    with pytest.raises(RankMismatch, match=r"'0' has shape \[2\].*MultiOptimizer"):
        path_of(backend, RuleSpec("muon"), [1, 2], [1, 2])


def test_a_vector_that_is_routed_to_muon_stops_the_whole_step():
    params = {"w": Parameter(np.ones((2, 2), np.float32)), "b": Parameter(np.zeros(2, np.float32))}
    optimizer = MultiOptimizer([Muon(), SGD()], [lambda _, g: g.flat[0] > 0], params)
    with pytest.raises(RankMismatch):
        optimizer.apply_gradients({"w": np.ones((2, 2), np.float32), "b": np.ones(2, np.float32)})
    assert (params["w"].value == 1).all()
    assert (optimizer.step_count, list(optimizer.optimizers[0].parameters)) == (0, ["w"])


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (Muon, {"ns_steps": 2.5}, "ns_steps must be a whole number"),
        (Muon, {"ns_steps": 100}, "at most 99"),
        (Muon, {"adjust_lr_fn": "match_rms"}, "'match_rms_adamw'"),
        (Muon, {"ns_coefficients": (1, 2)}, "must be three numbers"),
        (Muon, {"momentum": 1}, "below 1"),
        (Adafactor, {"eps": 1e-3}, "eps must be two numbers"),
        (Adafactor, {"beta2_decay": 0.8}, "at most 0"),
        (Adafactor, {"d": 0.5}, "1 or more"),
        (Adadelta, {"rho": 1.5}, "at most 1"),
        (Lion, {"eps": 1e-8}, "option of Lion"),
    ],
)
def test_a_bad_option_is_named(make, options, cause):
    with pytest.raises(InvalidArgument, match=cause):
        make(**options)


def test_a_dialect_has_only_its_own_optimizers():
    with pytest.raises(Unsupported, match="flodl has no Lion"):
        Lion(dialect="flodl")


def after(make, steps):
    params = [Parameter(np.full(shape, 0.5, np.float32)) for shape in ((2, 3), (2,))]
    optimizer = make(params)
    for step in range(steps):
        optimizer.apply_gradients(
            {
                str(k): np.arange(p.value.size, dtype=np.float32).reshape(p.shape) - step
                for k, p in enumerate(params)
            }
        )
    return optimizer


def saved(optimizer):
    optimizer.save(stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize("name", BUILT)
def test_version_1_is_what_is_written_and_read(name, cli):
    content, fresh = (STORED / f"{name}.optim").read_bytes(), after(BUILT[name], 0)
    assert content.startswith(b"TLOS" + struct.pack("<IH", 1, len(name)) + name.encode())
    fresh.load(STORED / f"{name}.optim")
    assert saved(fresh) == saved(after(BUILT[name], 2)) == content
    assert cli("state", "show", STORED / f"{name}.optim")[1].startswith("TLOS version 1\n")


LION = (STORED / "lion.optim").read_bytes()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (LION[:4] + b"\2" + LION[5:], "version 2 is newer"),
        (LION.replace(b"lion", b"li\xffn"), "optimizer"),
        (LION + b"\0", "trailing bytes"),
        (LION[4:], "not a state file of this optimizer"),
        *((LION[:length], "truncated") for length in (5, 12, 20, len(LION) - 1)),
    ],
)
def test_damage_is_refused(content, cause):
    with pytest.raises(InvalidState, match=cause):
        after(Lion, 0).load(io.BytesIO(content))


@pytest.mark.parametrize(
    ("writer", "reader", "cause"),
    [
        (Lion, Adam, "written by Lion"),
        (Adam, Adamax, "written by Adam"),
        (Adafactor, lambda params: Adafactor(params, dialect="optax"), "not the v that these options keep"),
        (RMSprop, BUILT["rmsprop"], "saved without bias_correction"),
        (BUILT["rmsprop"], RMSprop, "saved with bias_correction"),
    ],
)
def test_state_that_does_not_fit_changes_nothing(writer, reader, cause):
    optimizer = after(reader, 1)
    before = saved(optimizer)
    with pytest.raises(StateMismatch, match=cause):
        optimizer.load(io.BytesIO(saved(after(writer, 2))))
    assert saved(optimizer) == before
