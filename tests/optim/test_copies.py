"""A deep copy or a pickle of parameters and their optimizer goes on as the originals do."""

import copy
import pickle

import numpy as np
import pytest

from support import ROOT, f32
from tapelaws.engine import Parameter, Tape, optim, pickling
from tapelaws.engine.optim import schedules
from tapelaws.model import InvalidState, Unavailable
from tapelaws.model.optimizers import BUILT_IN, OPTIMIZERS

STORED = ROOT / "tests/stored/pickle-1"


def through_pickle(value):
    return pickle.loads(pickle.dumps(value))


either_way = pytest.mark.parametrize("duplicate", [copy.deepcopy, through_pickle])


def parameters(device="cpu"):
    rng, tape = np.random.default_rng(0), Tape(device=device)
    named = {"a": Parameter(f32(rng.normal(size=(2, 3)))), "b": Parameter(rng.normal(size=(3, 2)))}
    for parameter in named.values():
        tape.leaf(parameter)
    return named


def trained(named, optimizer, steps=2):
    """The bits of the parameters after some more steps."""
    for _ in range(steps):
        for parameter in named.values():
            parameter.grad = parameter.value * parameter.value - 0.5
        optimizer.step()
    return {name: one.value.tobytes() for name, one in named.items()}, optimizer.lr, optimizer.step_count


def every_schedule():
    phases = [
        schedules.warmup(schedules.cosine_decay(0.1, 3, 0.01), 0.1, 1),
        schedules.exponential_decay(0.2, 0.5),
        schedules.multi_step(0.3, 0.5, iter([1])),
        schedules.linear_schedule(0.1, 0.2, 3),
        schedules.one_cycle(0.1, 4, 0.5),
        schedules.cyclic(0.1, 0.2, 2, 1),
    ]
    return schedules.join_schedules(phases, [3, 5, 7, 9, 11])


def grouped(named):
    groups = [{"params": {"a": named["a"]}, "lr": every_schedule()}, {"params": {"b": named["b"]}}]
    optimizer = optim.Adam(groups, 0.01, amsgrad=True, dialect="optax")
    optimizer.scale_lr(0.5)
    return optimizer


def is_a(name, gradient):
    return name == "a"


def tree(named):
    inner = optim.MultiOptimizer([optim.SGD(lr=every_schedule(), momentum=0.9)])
    return optim.MultiOptimizer([optim.RMSprop(centered=True), inner], [is_a], named)


class Falling:
    """A schedule that would show a second call for one step."""

    def __init__(self):
        self.calls = 0

    def __call__(self, step):
        self.calls += 1
        return 0.1 / self.calls


class Tagged(Parameter):
    pass


class Owned(optim.SGD):
    pass


@either_way
@pytest.mark.parametrize(
    "build",
    [
        *(getattr(optim, OPTIMIZERS[name].title) for name in BUILT_IN),
        grouped,
        tree,
        lambda named: optim.SGD(named, Falling()),
    ],
)
def test_a_copy_goes_on_with_the_same_bits_and_apart(device, build, duplicate):
    optimizer = build(named := parameters(device))
    for _ in range(2):  # Before the first step, and after some.
        twins, twin = duplicate((named, optimizer))
        assert all(twin.parameters[name] is twins[name] is not named[name] for name in named)
        assert (type(twin), twins["a"].device) == (type(optimizer), device)
        assert trained(twins, twin) == trained(named, optimizer)


@either_way
def test_a_schedule_keeps_every_rate(duplicate):
    assert list(map(duplicate(every_schedule()), range(16))) == list(map(every_schedule(), range(16)))


@either_way
def test_a_scaler_keeps_its_settings_its_calm_steps_and_an_overflow(duplicate):
    def scales(scaler):
        return [scaler.update() or scaler.loss_scale for _ in range(7)]

    scaler, w = optim.GradScaler(8, growth=3, backoff=0.25, interval=3, min_scale=7), Parameter([1])
    scaler.update()
    assert scales(duplicate(scaler)) == scales(scaler)
    w.grad = [np.inf]
    scaler.step(optim.SGD([w]))
    assert scales(duplicate(scaler)) == scales(scaler) == [18, 18, 18, 54, 54, 54, 162]


@either_way
def test_subclasses_their_attributes_and_cycles_are_kept(duplicate):
    w = Tagged([1])
    w.grad, w.owner = [0.25], Owned([w], lr=1)
    w.owner.root = optim.MultiOptimizer([w.owner])
    twin = duplicate(w)
    assert (type(twin), type(twin.owner), twin.owner.root.optimizers) == (Tagged, Owned, (twin.owner,))
    twin.owner.root.step()
    assert (twin.value, w.value) == (0.75, 1)


def test_a_shallow_copy_of_an_optimizer_shares_its_parameters_and_buffers():
    optimizer = optim.SGD([w := Parameter([0])], lr=1, momentum=0.5)
    w.grad = [1]
    before = copy.copy(w)
    copy.copy(optimizer).step()
    optimizer.step()
    assert (w.value, before.value, before.grad, optimizer.step_count) == (-2.5, 0, 1, 2)


def test_a_parameter_from_a_missing_gpu_opens_on_the_cpu(monkeypatch):
    def no_gpu(device):
        raise Unavailable("there is no GPU")

    monkeypatch.setattr(pickling, "Tape", no_gpu)
    with pytest.warns(UserWarning, match="loaded on the cpu: there is no GPU"):
        assert through_pickle(Parameter([3])).value == 3


@pytest.mark.parametrize("build", [lambda: Parameter([1]), optim.SGD, optim.GradScaler])
def test_a_newer_pickle_asks_for_an_upgrade(monkeypatch, build):
    with monkeypatch.context() as later:
        later.setattr(pickling, "FORMAT", pickling.FORMAT + 1)
        content = pickle.dumps(build())
    with pytest.raises(InvalidState, match=r"the pickle: .*upgrade"):
        pickle.loads(content)


def test_stored_pickles_go_on_as_their_runs_did():
    stored = pickle.loads((STORED / "runs.pkl").read_bytes())
    assert len(stored["runs"]) == 14
    for named, optimizer, later in stored["runs"]:
        assert trained(named, optimizer, 12) == later
    for scaler in (stored["scaler"], pickle.loads((STORED / "unversioned-scaler.pkl").read_bytes())):
        scaler.update()
        assert scaler.loss_scale == 24
