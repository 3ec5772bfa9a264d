"""Fifty steps of each optimizer beside the real frameworks, each in its dialect."""

from operator import attrgetter

import numpy as np
import pytest

from tapelaws.engine import Parameter, optim

STEPS, SHAPE = 50, (8, 5)
RNG = np.random.default_rng(0)
START = RNG.uniform(-2, 2, SHAPE)
LR = [0.05] * 25 + [0.02] * 25
# Some are as small as eps, where its place in the formula matters.
SPREAD = RNG.standard_normal((STEPS, *SHAPE)) * 10.0 ** RNG.integers(-8, 2, SHAPE)
WELL_CONDITIONED = RNG.standard_normal((STEPS, *SHAPE))


def grads_for(rule):
    return WELL_CONDITIONED if rule == "Muon" else SPREAD


def ours(rule, dialect, options, dtype=np.float64):
    w = Parameter(START.astype(dtype))
    optimizer, path = getattr(optim, rule)([w], dialect=dialect, **options), []
    for lr, grad in zip(LR, grads_for(rule), strict=True):
        w.grad = grad.astype(dtype)
        optimizer.set_lr(lr)
        optimizer.step()
        path.append(w.value)
    return np.array(path)


def assert_within(got, expected, bound):
    error = np.abs(got - expected) / np.maximum(1, np.abs(expected))
    print(f"largest error: {error.max():.1e}")
    assert (error <= bound).all()


DECAY = {"weight_decay": 0.1}
IN_BOTH = ("SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "RAdam", "NAdam", "Adadelta", "Adamax")
TORCH = [
    *((rule, options) for rule in (*IN_BOTH, "Adafactor") for options in ({}, DECAY | {"maximize": True})),
    ("SGD", {"momentum": 0.9, "dampening": 0.3} | DECAY),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adam", {"amsgrad": True, "betas": (0.4, 0.9), "eps": 1e-3}),
    ("AdamW", {"amsgrad": True}),
    ("RMSprop", {"centered": True, "momentum": 0.5, "alpha": 0.9}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5}),
    *((rule, DECAY | {"decoupled_weight_decay": True}) for rule in ("Adam", "RAdam", "NAdam")),
    ("NAdam", {"momentum_decay": 0.5}),
    ("Adadelta", {"rho": 0.5, "eps": 0.01}),
    ("Adamax", {"betas": (0.4, 0.9), "eps": 1e-3}),
    ("Adafactor", {"eps": (0.1, 1.5), "d": 1.5, "beta2_decay": -0.5}),
]


def in_torch(rule, options, request):
    torch = pytest.importorskip("torch")
    torch.set_default_dtype(torch.float64)  # Or NAdam keeps its momentum product in float32.
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    w = torch.tensor(START, requires_grad=True)
    optimizer, path = getattr(torch.optim, rule)([w], **options), []
    assert getattr(optim, rule)().lr == optimizer.defaults["lr"]
    for lr, grad in zip(LR, grads_for(rule), strict=True):
        w.grad, optimizer.param_groups[0]["lr"] = torch.tensor(grad), lr
        optimizer.step()
        path.append(w.detach().numpy().copy())
    return np.array(path)


@pytest.mark.parametrize(("rule", "options"), TORCH, ids=str)
def test_torch(rule, options, request):
    assert_within(ours(rule, "torch", options), in_torch(rule, options, request), 1e-9)


@pytest.mark.parametrize("options", [{}, {"nesterov": False, "adjust_lr_fn": "match_rms_adamw"}], ids=str)
def test_torchs_muon_to_its_bfloat16(options, request):
    """Each step by itself, as a share of the learning rate. An element of a step is about a third of that."""
    mine, theirs = (
        np.diff(path, axis=0, prepend=START[None]) / np.reshape(LR, (-1, 1, 1))
        for path in (ours("Muon", "torch", options), in_torch("Muon", options, request))
    )
    assert_within(mine, theirs, 16 * 2.0**-8)


# Or optax has these in float32.
WIDE = {"decay_rate": np.float64(0.8), "dtype_momentum": np.float64}
FACTORED = {"min_dim_size_to_factor": 2, "momentum": 0.5}
RMSPROP = {"nesterov": True, "momentum": 0.5, "initial_scale": 1.0, "bias_correction": True, "centered": True}
OPTAX = [
    *((rule, {}, rule.lower(), {}) for rule in (*IN_BOTH, "Lion")),
    ("SGD", {"momentum": 0.9}, "sgd", {"momentum": 0.9}),
    ("SGD", {"momentum": 0.9, "nesterov": True}, "sgd", {"momentum": 0.9, "nesterov": True}),
    ("Adam", {"amsgrad": True}, "amsgrad", {}),
    ("AdamW", DECAY | {"betas": (0.5, 0.9)}, "adamw", DECAY | {"b1": 0.5, "b2": 0.9}),
    ("RMSprop", {"centered": True, "momentum": 0.5}, "rmsprop", {"centered": True, "momentum": 0.5}),
    ("RMSprop", RMSPROP, "rmsprop", RMSPROP),
    *((rule, {"eps_root": 1e-4}, rule.lower(), {"eps_root": 1e-4}) for rule in ("Adam", "RAdam", "NAdam")),
    ("RAdam", {"threshold": 9.0}, "radam", {"threshold": 9.0}),
    ("Adadelta", DECAY, "adadelta", DECAY),
    ("Adamax", DECAY | {"decoupled_weight_decay": True}, "adamaxw", DECAY),
    ("Adafactor", {}, "adafactor", WIDE),
    (
        "Adafactor",
        FACTORED | {"weight_decay": 0.01},
        "adafactor",
        WIDE | FACTORED | {"weight_decay_rate": 0.01},
    ),
    ("Muon", {}, "contrib.muon", {}),
    ("Muon", DECAY | {"nesterov": False}, "contrib.muon", DECAY | {"nesterov": False}),
    ("Muon", {"adjust_lr_fn": "match_rms_adamw"}, "contrib.muon", {"consistent_rms": 0.2}),
]


@pytest.mark.parametrize(("rule", "options", "name", "their_options"), OPTAX, ids=str)
def test_optax(rule, options, name, their_options):
    jax, optax = pytest.importorskip("jax"), pytest.importorskip("optax")
    with jax.enable_x64():
        rates, w, path = jax.numpy.array(LR), jax.numpy.array(START), []
        optimizer = attrgetter(name)(optax)(lambda step: rates[step], **their_options)
        state, update = optimizer.init(w), jax.jit(optimizer.update)
        for grad in grads_for(rule):
            updates, state = update(jax.numpy.array(grad), state, w)
            w = optax.apply_updates(w, updates)
            path.append(np.array(w))
    assert_within(ours(rule, "optax", options), np.array(path), 1e-9)


MLX = [
    *(
        (rule, {})
        for rule in (
            "SGD",
            "Adam",
            "AdamW",
            "RMSprop",
            "Adagrad",
            "Adadelta",
            "Adamax",
            "Lion",
            "Adafactor",
            "Muon",
        )
    ),
    ("Lion", DECAY),
    ("Adafactor", DECAY | {"relative_step": False}),
    ("Adafactor", {"warmup_init": True, "scale_parameter": False}),
    ("Muon", {"nesterov": False}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3} | DECAY),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adam", {"bias_correction": True}),
    ("AdamW", {"bias_correction": True, "betas": (0.5, 0.9)} | DECAY),
]


@pytest.mark.parametrize(("rule", "options"), MLX, ids=str)
def test_mlx(rule, options):
    mx, optimizers = pytest.importorskip("mlx.core"), pytest.importorskip("mlx.optimizers")
    optimizer = getattr(optimizers, rule.replace("Adadelta", "AdaDelta"))(LR[0], **options)
    w, path = {"w": mx.array(START.astype(np.float32))}, []
    for lr, grad in zip(LR, grads_for(rule), strict=True):
        optimizer.learning_rate = lr
        w = optimizer.apply_gradients({"w": mx.array(grad.astype(np.float32))}, w)
        path.append(np.array(w["w"]))
    # Each side rounds the parameter twice a step. MLX also takes 1 - beta2^t in float32, which is wrong by
    # up to 2^-24 / (1 - beta2) of a step, and the steps add up to less than 2.
    corrections = 2 / (1 - options.get("betas", (0.9, 0.999))[1]) if options.get("bias_correction") else 0
    assert_within(
        ours(rule, "mlx", options, np.float32), np.array(path), (4 * STEPS + corrections) * 2.0**-24
    )


KERAS = [
    *(
        (rule, options)
        for rule in (
            "SGD",
            "Adam",
            "AdamW",
            "RMSprop",
            "Adagrad",
            "NAdam",
            "Adadelta",
            "Adamax",
            "Lion",
            "Adafactor",
            "Muon",
        )
        for options in ({}, DECAY)
    ),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adam", {"amsgrad": True}),
    ("RMSprop", {"momentum": 0.5, "centered": True}),
]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("rule", "options"), KERAS, ids=str)
def test_keras(rule, options):
    pytest.importorskip("torch")
    keras = pytest.importorskip("keras")
    optimizer = getattr(keras.optimizers, rule.replace("NAdam", "Nadam"))(**options)
    assert getattr(optim, rule)(dialect="keras").lr == pytest.approx(float(optimizer.learning_rate))
    w, path = keras.Variable(START.astype(np.float32)), []
    for lr, grad in zip(LR, grads_for(rule), strict=True):
        optimizer.learning_rate = lr
        optimizer.apply([keras.ops.convert_to_tensor(grad.astype(np.float32))], [w])
        path.append(w.value.numpy(force=True).copy())
    # As for MLX, which also takes 1 - beta2^t in float32.
    corrections = 2 / (1 - 0.999) if rule in ("Adam", "AdamW", "NAdam") else 0
    assert_within(
        ours(rule, "keras", options, np.float32), np.array(path), (4 * STEPS + corrections) * 2.0**-24
    )
