import io
import sys

import numpy as np
import pytest

from support import f32
from tapelaws import model
from tapelaws.engine import Parameter, Tape
from tapelaws.engine.optim import (
    SGD,
    Adam,
    AdamW,
    GradScaler,
    MultiOptimizer,
    NAdam,
    RAdam,
    clip_grad_norm,
    schedules,
)
from tapelaws.formats import extras
from tapelaws.model.tensors import same_bits


@pytest.fixture
def parameter(device):
    def on_device(value, grad=None):
        w = Parameter(value)
        Tape(device=device).leaf(w)
        w.grad = grad
        return w

    return on_device


def everything(optimizer):
    values = {name: w.value.tobytes() for name, w in optimizer.parameters.items()}
    return extras.encode(optimizer.snapshot()), values, optimizer.step_count, optimizer.lr


def test_a_scaled_and_clipped_training_loop_learns(device):
    x, labels = f32([[1, 0], [0, 1], [1, 1]]), [0, 1, 1]
    params = {"w": Parameter(np.zeros((2, 2), np.float32)), "b": Parameter([0, 0])}
    rate = schedules.warmup(schedules.cosine_decay(0.3, 40), 0.3, 5)
    optimizer = MultiOptimizer([AdamW(lr=rate), Adam(lr=rate)], [lambda name, g: g.ndim >= 2], params)
    scaler = GradScaler(scale=2.0**129)
    taken = []
    for _ in range(40):
        tape = Tape("fast", device)
        loss = tape.constant(x).linear(tape.leaf(params["w"]), tape.leaf(params["b"])).cross_entropy(labels)
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        taken.append(scaler.step(optimizer, lambda: (clip_grad_norm(params, 1), optimizer.step())))
        scaler.update()
    assert (taken[:3], optimizer.step_count) == ([False, False, True], 38)
    assert [list(child.parameters) for child in optimizer.optimizers] == [["w"], ["b"]]
    assert loss.value < 0.1


def test_a_step_leaves_an_old_tape_as_it_was_recorded(device):
    w = Parameter([3.0])
    x = Tape(device=device).leaf(w)
    square = x * x
    square.backward()
    SGD([w], lr=0.25).step()
    square.backward()
    assert (w.value, x.value, x.grad) == (1.5, 3, 12)


def test_a_strided_gradient_meets_the_right_elements(parameter):
    w = parameter(np.zeros((2, 2), np.float32), np.asfortranarray(f32([[1, 1], [-1, 1]])))
    Adam([w], lr=1).step()
    assert w.value == pytest.approx(f32([[-1, -1], [1, -1]]))


def test_a_snapshot_shares_no_buffer(parameter):
    a, b = parameter([0.0], [1]), parameter([-1.0], [1])
    first, second = SGD([a], lr=1, momentum=0.5), SGD([b], lr=1, momentum=0.5)
    first.step()
    snapshot = first.snapshot()
    second.restore(snapshot)
    snapshot.kept[0].buffers[0][...] = 100
    first.step(), second.step()
    assert a.value == b.value == -2.5


def test_mixed_dtypes_and_devices_step_together(parameter):
    params = [parameter(f32([1]), [3]), parameter(np.ones(1), [4]), Parameter([1.0])]
    params[2].grad = [12]
    assert clip_grad_norm(params, 100) == 13
    SGD(params, lr=0.5).step()
    assert [(w.value[0], w.dtype.name) for w in params] == [
        (-0.5, "float32"),
        (-1, "float64"),
        (-5, "float32"),
    ]


@pytest.mark.parametrize("rule", [NAdam, RAdam])
def test_a_run_resumes_on_another_device(device, rule):
    def run(devices):
        w, stored = Parameter(np.linspace(-1, 1, 37, dtype=np.float32)), None
        for name in devices:
            optimizer = rule([w], lr=0.1)
            if stored:
                optimizer.load(io.BytesIO(stored.getvalue()))
            for _ in range(12 // len(devices) * 10):
                x = Tape(device=name).leaf(w)
                (x * x * x).backward()
                clip_grad_norm([w], 1), optimizer.step(), optimizer.zero_grad()
            optimizer.save(stored := io.BytesIO())
        return w.value.tobytes(), stored.getvalue()

    assert run(["cpu", device, "cpu", device]) == run(["cpu"])


def test_nadams_product_is_rebuilt_long_after_it_has_vanished(parameter):
    a, b = parameter([1.0], [0.3]), parameter([1.0], [0.3])
    unbroken, resumed = NAdam([a]), NAdam([b])
    for _ in range(1500):
        unbroken.step(), resumed.step(), resumed.restore(resumed.snapshot())
    assert same_bits(a.value, b.value)


def test_no_python_runs_for_each_parameter():
    def python_calls(count):
        params, events = [Parameter([1.0]) for _ in range(count)], []
        for w in params:
            w.grad = [1]
        optimizer = Adam(params)
        sys.setprofile(lambda *event: events.append(event))
        optimizer.step(), optimizer.zero_grad()
        sys.setprofile(None)
        assert params[-1].value < 1
        return len(events)

    assert python_calls(1) == python_calls(100)


def test_a_schedule_that_children_share_is_called_once_a_step():
    calls = []

    def schedule(step):
        calls.append(step)
        return 0.1

    multi = MultiOptimizer(
        [SGD(lr=schedule), SGD([{"params": []}] * 2, lr=schedule)], [lambda name, g: 1 / g[0].item()]
    )
    calls.clear()
    w = {"w": Parameter([0.0])}
    for grad in (1, 0, 0, 1, 1):
        try:
            multi.apply_gradients({"w": [grad]}, w)
        except ZeroDivisionError:
            assert multi.step_count == 1
    assert calls == [1, 2]


def test_a_filter_may_look_at_a_gradient_on_any_device(parameter):
    w, seen = parameter(f32([1, 2]), [3, -4]), []

    def look(name, g):
        seen.append(
            (
                g.shape,
                g.ndim,
                g.size,
                g.dtype,
                len(g),
                g[1],
                abs(g).max(),
                g.sum(),
                np.linalg.norm(g),
                (g > 0).any(),
            )
        )

    MultiOptimizer([SGD({"w": w}), SGD()], [look]).step()
    assert seen == [((2,), 1, 2, np.float32, 2, -4, 4, -1, 5, True)]


def test_a_child_that_holds_another_parameter_under_the_name_is_refused(parameter):
    child, large, small = Adam(), parameter(np.ones(5000), np.ones(5000)), parameter(np.ones(2))
    first = MultiOptimizer([child], [], {"w": large})
    MultiOptimizer([child], [], {"w": small})
    with pytest.raises(model.DuplicateParameter, match="two parameters are named 'w'"):
        first.step()
    assert (small.value == 1).all()


def test_a_parameter_keeps_its_group_under_a_new_name(parameter):
    frozen, free = parameter([1.0], [1]), parameter([1.0], [1])
    child = SGD([{"params": [frozen], "lr": 0}, {"params": [free], "lr": 1}])
    MultiOptimizer([child], [], {"free": free, "frozen": frozen}).step()
    assert (frozen.value, free.value) == (1, 0)


def test_parameters_join_in_their_own_order_and_not_in_that_of_the_gradients(parameter):
    params, optimizer = {name: parameter([1.0]) for name in "abc"}, Adam()
    optimizer.apply_gradients({"c": [5], "a": [-1]}, params)
    assert list(optimizer.parameters) == ["a", "b", "c"]


def test_a_method_that_children_share_is_one_schedule():
    class Counting(list):
        def rate(self, step):
            self.append(step)
            return 0.1

    calls = Counting()
    multi = MultiOptimizer([SGD(lr=calls.rate), SGD(lr=calls.rate)], [raising])
    multi.step(), multi.step(), multi.step()
    assert calls == [0, 0, 1, 2]


def test_an_infinite_max_norm_only_measures(parameter):
    w = parameter([0, 0], [1e20, 1])
    assert clip_grad_norm([w], np.inf) == np.inf
    assert same_bits(w.grad, f32([1e20, 1]))


def test_the_scale_never_becomes_infinite():
    scaler = GradScaler(scale=2.0**1023, interval=1)
    scaler.update()
    assert scaler.loss_scale == 2.0**1023


def test_a_plateau_observes_a_tensor(device):
    plateau, loss = schedules.Plateau(1, patience=1, factor=0.5), Tape(device=device).leaf(2.0)
    assert [plateau.observe(loss), plateau.observe(loss)] == [1, 0.5]


def raising(name, gradient):
    if name == "new":
        raise KeyError(name)


@pytest.mark.parametrize(
    ("gradients", "error"),
    [
        ({"b": np.ones(1)}, model.DtypeMismatch),
        ({"b": [1, 2]}, model.ShapeMismatch),
        ({"bb": [1]}, model.UnknownParameter),
        ({"late": [1], "new": [1]}, KeyError),
    ],
)
def test_a_refused_step_of_a_tree_changes_nothing(parameter, gradients, error):
    params = {name: parameter([1.0], [1]) for name in ("a", "b")}
    inner = MultiOptimizer([SGD(), Adam(amsgrad=True)], [raising])
    multi = MultiOptimizer([Adam(), inner], [lambda name, g: name in ("a", "late")], params)
    multi.step()
    before = everything(multi)
    with pytest.raises(error):
        multi.apply_gradients({"a": [1], **gradients}, {"late": parameter([1.0]), "new": parameter([1.0])})
    assert everything(multi) == before


def test_a_refused_step_under_a_scaler_puts_the_gradients_back(parameter):
    w = parameter([1.0], [8])
    optimizer = SGD([w], lr=lambda step: [0.5, float("nan")][step])
    optimizer.step()
    with pytest.raises(model.InvalidLearningRate, match="for step 1 the schedule gives nan"):
        GradScaler(scale=4).step(optimizer)
    assert (w.value, w.grad) == (-3, 8)


W = Parameter([1.0])


@pytest.mark.parametrize(
    ("attempt", "error", "cause"),
    [
        (lambda: SGD([W, W]), model.DuplicateParameter, "'0' and as '1'"),
        (lambda: SGD([{"params": {"w": W}}, {"params": {"w": W}}]), model.DuplicateParameter, "listed twice"),
        (lambda: SGD([Tape().leaf(W)]), model.NotLeaf, "is a Tensor"),
        (lambda: SGD(0.1), model.InvalidArgument, "list of parameters"),
        (lambda: SGD([{"params": [W], "momentum": 0.9}]), model.InvalidArgument, "key of a group"),
        (lambda: SGD(lr=-1), model.InvalidLearningRate, "-1"),
        (lambda: SGD(lr="0.1"), model.InvalidLearningRate, "'0.1'"),
        (lambda: SGD(lr=lambda step: np.inf), model.InvalidLearningRate, "step 0"),
        (lambda: SGD(momentun=0.9), model.InvalidArgument, "did you mean 'momentum'"),
        (lambda: SGD(nesterov=True), model.InvalidArgument, "needs a momentum"),
        (lambda: Adam(betas=(0.9, 1)), model.InvalidArgument, "below 1"),
        (lambda: Adam(eps=float("nan")), model.InvalidArgument, "eps must be"),
        (lambda: Adam(amsgrad="no"), model.InvalidArgument, "true or false"),
        (lambda: Adam(dialect="jax"), model.InvalidArgument, "optax"),
        (lambda: RAdam(dialect="mlx"), model.Unsupported, "mlx has no RAdam"),
        (lambda: SGD().set_group_lr(1, 0.1), model.UnknownGroup, "0 to 0"),
        (lambda: SGD().scale_lr(-1), model.InvalidArgument, "factor"),
        (lambda: MultiOptimizer([]), model.InvalidArgument, "not 0 and 0"),
        (lambda: MultiOptimizer([SGD(), SGD()]), model.InvalidArgument, "not 2 and 0"),
        (lambda: MultiOptimizer([SGD()] * 2, [raising]), model.InvalidArgument, "appears twice"),
        (
            lambda: MultiOptimizer([SGD([W]), SGD([Parameter(1.0)])], [raising]),
            model.DuplicateParameter,
            "named '0'",
        ),
        (lambda: GradScaler(scale=0), model.InvalidArgument, "above 0"),
        (lambda: GradScaler(interval=0), model.InvalidArgument, "interval"),
        (lambda: clip_grad_norm([W], -1), model.InvalidArgument, "max_norm"),
        (lambda: schedules.cosine_decay(1, -1), model.InvalidArgument, "steps"),
        (lambda: schedules.join_schedules([], []), model.InvalidArgument, "one schedule more"),
        (lambda: schedules.warmup(0.1, 1, 1), model.InvalidArgument, "function of the step"),
    ],
)
def test_an_error_names_its_cause(attempt, error, cause):
    with pytest.raises(error, match=cause):
        attempt()
