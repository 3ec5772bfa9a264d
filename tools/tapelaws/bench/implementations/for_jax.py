"""JAX with optax. Each workload is one jitted function, and a step donates its buffers."""

from collections.abc import Callable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp

from tapelaws.bench.implementations.base import Implementation, Trial
from tapelaws.bench.workloads import Formula, Gpt, Mlp, Update
from tapelaws.drivers.training import BETAS
from tapelaws.model.refusals import Unsupported
from tapelaws.model.training_cases import Settings

try:
    import optax
except ImportError:
    optax = None

OPS = SimpleNamespace(
    **{op: getattr(jnp, op) for op in ("exp", "log", "tanh", "transpose")},
    **{op: getattr(jax.nn, op) for op in ("relu", "gelu", "softmax")},
    sum=lambda x, axes=None: x.sum(axes),
    max=lambda x, axes: x.max(axes),
    # For `x @ weight.T` with one row, XLA would first copy the matrix.
    matmul_nt=partial(jnp.einsum, "ik,jk->ij"),
    # Matrices are stored as inputs by outputs, as in Flax.
    linear=lambda x, weight, bias: x @ weight + bias,
    repeat=lambda step, value, times: jax.lax.fori_loop(0, times, lambda _, value: step(value), value),
)
# What makes optax's optimizers PyTorch's.
AS_IN_PYTORCH: Mapping[str, Mapping[str, Any]] = {
    "rmsprop": {"decay": 0.99, "eps_in_sqrt": False},
    "adagrad": {"initial_accumulator_value": 0.0, "eps": 1e-20},
    "lion": {"weight_decay": 0.0},
    "adafactor": {"min_dim_size_to_factor": 0},
    "muon": {"weight_decay": 0.1, "consistent_rms": 0.2},
}


class JaxImplementation(Implementation):
    def __init__(self) -> None:
        jax.config.update("jax_platforms", "cpu")
        # Every call is waited for, so handing it to another thread would only add to its time.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        jax.devices()

    def versions(self) -> dict[str, str]:
        return {library.__name__: library.__version__ for library in (jax, optax) if library}

    def formula(self, workload: Formula) -> Trial:
        inputs, function = [jnp.array(array) for array in workload.inputs()], partial(workload.function, OPS)
        if workload.timed == "forward":
            forward = jax.jit(function)
            return Trial(lambda: forward(*inputs).block_until_ready())
        if workload.timed == "both":
            both = jax.jit(jax.value_and_grad(function, range(len(inputs))))
            return Trial(lambda: jax.block_until_ready(both(*inputs)), lambda returned: returned[1])
        value, pullback = jax.vjp(function, *inputs)
        backward, cotangent = jax.jit(lambda pullback, cotangent: pullback(cotangent)), jnp.ones_like(value)
        return Trial(lambda: jax.block_until_ready(backward(pullback, cotangent)), list)

    def mlp(self, workload: Mlp) -> Trial:
        def loss(weights: Any, x: Any, labels: Any) -> Any:
            return _cross_entropy(Mlp.logits(OPS, x, weights), labels)

        weights = [jnp.array(weight.T) for weight in workload.weights()]
        return _training(loss, weights, workload.batch(), _optax().adam(workload.lr))

    def gpt(self, workload: Gpt) -> Trial:
        settings = workload.settings
        weights = {
            name: jnp.array(w.T if name.endswith(".weight") else w) for name, w in workload.weights().items()
        }
        matrices = {name: weight.ndim == 2 for name, weight in weights.items()}
        optimizer = _optax().chain(
            optax.clip_by_global_norm(settings.clip),
            optax.adamw(settings.lr, *BETAS, weight_decay=settings.weight_decay, mask=matrices),
        )
        return _training(partial(_gpt_loss, settings), weights, workload.batch(), optimizer)

    def update(self, workload: Update) -> Trial:
        if workload.rule == "nadam":
            raise Unsupported("optax's NAdam is another algorithm")
        options = {**AS_IN_PYTORCH.get(workload.rule, {}), **workload.options}
        options.pop("adjust_lr_fn", None)
        optimizer = getattr(_optax().contrib if workload.rule == "muon" else _optax(), workload.rule)(
            workload.lr, **options
        )
        values, gradients = (list(map(jnp.array, rows)) for rows in (workload.values(), workload.gradients()))
        carried = values, optimizer.init(values)
        update = jax.jit(partial(_updated, optimizer), donate_argnums=0)

        def step() -> Any:
            nonlocal carried
            carried = update(carried, gradients)
            carried[0][0].block_until_ready()  # The results of one call are ready together.
            return carried[0]

        return Trial(step, list)


def _optax() -> Any:
    if optax is None:
        raise Unsupported("optax is not installed")
    return optax


def _updated(optimizer: Any, carried: Any, gradients: Any) -> Any:
    weights, state = carried
    changes, state = optimizer.update(gradients, state, weights)
    return optax.apply_updates(weights, changes), state


def _training(loss: Callable[..., Any], weights: Any, batch: Any, optimizer: Any) -> Trial:
    carried, batch = (weights, optimizer.init(weights)), [jnp.array(part) for part in batch]

    def whole_step(carried: Any, *batch: Any) -> Any:
        value, gradients = jax.value_and_grad(loss)(carried[0], *batch)
        return _updated(optimizer, carried, gradients), value

    compiled = jax.jit(whole_step, donate_argnums=0)

    def step() -> float:
        nonlocal carried
        carried, value = compiled(carried, *batch)
        return float(value)

    return Trial(step)


def _cross_entropy(logits: Any, targets: Any) -> Any:
    return optax.softmax_cross_entropy_with_integer_labels(logits, targets).mean()


def _gpt_loss(settings: Settings, w: Mapping[str, Any], ids: Any, targets: Any) -> Any:
    def linear(name: str, x: Any) -> Any:
        return OPS.linear(x, w[f"{name}.weight"], w[f"{name}.bias"])

    def norm(name: str, x: Any) -> Any:
        return jax.nn.standardize(x, epsilon=1e-5) * w[f"{name}.weight"] + w[f"{name}.bias"]

    def attention(block: int, x: Any) -> Any:
        by_head = [
            linear(f"{block}.{name}", x).reshape(*ids.shape, settings.heads, -1)
            for name in ("query", "key", "value")
        ]
        return linear(f"{block}.mix", jax.nn.dot_product_attention(*by_head, is_causal=True).reshape(x.shape))

    x = (w["tokens"][ids] + w["positions"]).reshape(ids.size, -1)
    for block in range(settings.layers):
        x = x + attention(block, norm(f"{block}.attention_norm", x))
        x = x + linear(f"{block}.down", jax.nn.gelu(linear(f"{block}.up", norm(f"{block}.mlp_norm", x))))
    return _cross_entropy(linear("head", norm("norm", x)), targets.ravel())
