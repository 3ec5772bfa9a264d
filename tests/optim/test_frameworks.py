"""Fifty steps of each optimizer beside the real frameworks, each in its dialect."""

import numpy as np
import pytest

from tapelaws.engine import Parameter, optim

STEPS, ELEMENTS = 50, 40
RNG = np.random.default_rng(0)
START = RNG.uniform(-2, 2, ELEMENTS)
# Some are as small as eps, where its place in the formula matters.
GRADS = RNG.standard_normal((STEPS, ELEMENTS)) * 10.0 ** RNG.integers(-8, 2, ELEMENTS)
LR = [0.05] * 25 + [0.02] * 25


def ours(rule, dialect, options, dtype=np.float64):
    w = Parameter(START.astype(dtype))
    optimizer, path = getattr(optim, rule)([w], dialect=dialect, **options), []
    for lr, grad in zip(LR, GRADS, strict=True):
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
TORCH = [
    *(
        (rule, options)
        for rule in ("SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "RAdam", "NAdam")
        for options in ({}, DECAY | {"maximize": True})
    ),
    ("SGD", {"momentum": 0.9, "dampening": 0.3} | DECAY),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adam", {"amsgrad": True, "betas": (0.4, 0.9), "eps": 1e-3}),
    ("AdamW", {"amsgrad": True}),
    ("RMSprop", {"centered": True, "momentum": 0.5, "alpha": 0.9}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5}),
    *((rule, DECAY | {"decoupled_weight_decay": True}) for rule in ("Adam", "RAdam", "NAdam")),
    ("NAdam", {"momentum_decay": 0.5}),
]


@pytest.mark.parametrize(("rule", "options"), TORCH, ids=str)
def test_torch(rule, options, request):
    torch = pytest.importorskip("torch")
    torch.set_default_dtype(torch.float64)  # Or NAdam keeps its momentum product in float32.
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    w = torch.tensor(START, requires_grad=True)
    optimizer, path = getattr(torch.optim, rule)([w], **options), []
    assert getattr(optim, rule)().lr == optimizer.defaults["lr"]
    for lr, grad in zip(LR, GRADS, strict=True):
        w.grad, optimizer.param_groups[0]["lr"] = torch.tensor(grad), lr
        optimizer.step()
        path.append(w.detach().numpy().copy())
    assert_within(ours(rule, "torch", options), np.array(path), 1e-9)


OPTAX = [
    *(
        (rule, {}, rule.lower(), {})
        for rule in ("SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "RAdam", "NAdam")
    ),
    ("SGD", {"momentum": 0.9}, "sgd", {"momentum": 0.9}),
    ("SGD", {"momentum": 0.9, "nesterov": True}, "sgd", {"momentum": 0.9, "nesterov": True}),
    ("Adam", {"amsgrad": True}, "amsgrad", {}),
    ("AdamW", DECAY | {"betas": (0.5, 0.9)}, "adamw", DECAY | {"b1": 0.5, "b2": 0.9}),
    ("RMSprop", {"centered": True, "momentum": 0.5}, "rmsprop", {"centered": True, "momentum": 0.5}),
]


@pytest.mark.parametrize(("rule", "options", "name", "their_options"), OPTAX, ids=str)
def test_optax(rule, options, name, their_options):
    jax, optax = pytest.importorskip("jax"), pytest.importorskip("optax")
    with jax.enable_x64():
        rates, w, path = jax.numpy.array(LR), jax.numpy.array(START), []
        optimizer = getattr(optax, name)(lambda step: rates[step], **their_options)
        state = optimizer.init(w)
        for grad in GRADS:
            updates, state = optimizer.update(jax.numpy.array(grad), state, w)
            w = optax.apply_updates(w, updates)
            path.append(np.array(w))
    assert_within(ours(rule, "optax", options), np.array(path), 1e-9)


MLX = [
    *((rule, {}) for rule in ("SGD", "Adam", "AdamW", "RMSprop", "Adagrad")),
    ("SGD", {"momentum": 0.9, "dampening": 0.3} | DECAY),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adam", {"bias_correction": True}),
    ("AdamW", {"bias_correction": True, "betas": (0.5, 0.9)} | DECAY),
]


@pytest.mark.parametrize(("rule", "options"), MLX, ids=str)
def test_mlx(rule, options):
    mx, optimizers = pytest.importorskip("mlx.core"), pytest.importorskip("mlx.optimizers")
    optimizer = getattr(optimizers, rule)(LR[0], **options)
    w, path = {"w": mx.array(START.astype(np.float32))}, []
    for lr, grad in zip(LR, GRADS, strict=True):
        optimizer.learning_rate = lr
        w = optimizer.apply_gradients({"w": mx.array(grad.astype(np.float32))}, w)
        path.append(np.array(w["w"]))
    # Each side rounds the parameter twice a step. MLX also takes 1 - beta2^t in float32, which is wrong by
    # up to 2^-24 / (1 - beta2) of a step, and the steps add up to less than 2.
    corrections = 2 / (1 - options.get("betas", (0.9, 0.999))[1]) if options.get("bias_correction") else 0
    assert_within(
        ours(rule, "mlx", options, np.float32), np.array(path), (4 * STEPS + corrections) * 2.0**-24
    )
