"""Keras 3's optimizers. Its gradients are those of the framework under it, so it has no ops here."""

from tapelaws.backends.frameworks.adapter import Adapter
from tapelaws.backends.frameworks.spelling import keywords, listed, spelled, spelling, with_eps_written_out
from tapelaws.model.backend import Hello
from tapelaws.model.optimizer_cases import OptimizerCase, RuleSpec
from tapelaws.model.optimizers import OPTIMIZERS

IMPORTS = """import os
from importlib.util import find_spec

os.environ.setdefault("KERAS_BACKEND", next(filter(find_spec, ("tensorflow", "jax", "torch")), "tensorflow"))
import keras
"""
FEATURES = ("set_lr", "reload")
STEPS = """
params = [keras.Variable(p) for p in params]
spare = keras.Variable(keras.ops.ones((1, 1)))  # Keras refuses a step with no gradient, so this has one.
read = lambda: [np.array(keras.ops.convert_to_numpy(p)) for p in params]

def build():
    optimizer = {maker}({options})
    optimizer.build([*params, spare])
    return optimizer

optimizer = build()

def step(grads):
    grads = [g if g is None else keras.ops.convert_to_tensor(g) for g in grads]
    optimizer.apply([*grads, keras.ops.ones((1, 1))], [*params, spare])

def set_lr(lr):
    optimizer.learning_rate = lr

def reload():
    global optimizer
    optimizer.save_own_variables(store := {{}})
    optimizer = build()
    optimizer.load_own_variables(store)
"""
_BETAS = ("beta_1", "beta_2")
_OWN = {
    "sgd": spelling("momentum", "nesterov"),
    "adam": spelling("amsgrad", betas=_BETAS, eps="epsilon"),
    "adamw": spelling("amsgrad", betas=_BETAS, eps="epsilon"),
    "rmsprop": spelling("momentum", "centered", alpha="rho", eps="epsilon"),
    "adagrad": spelling("initial_accumulator_value", eps="epsilon"),
    "nadam": spelling(betas=_BETAS, eps="epsilon"),
    "adadelta": spelling("rho", eps="epsilon"),
    "adamax": spelling(betas=_BETAS, eps="epsilon"),
    "lion": spelling(betas=_BETAS),
    "adafactor": spelling(beta2_decay="beta_2_decay", eps=("epsilon_1", "epsilon_2"), d="clip_threshold"),
    "muon": spelling("momentum", "nesterov", "ns_steps", ns_coefficients=("muon_a", "muon_b", "muon_c")),
}
OPTIONS = {rule: {**own, "lr": "learning_rate", "weight_decay": "weight_decay"} for rule, own in _OWN.items()}


def _optimizer(case: OptimizerCase) -> str:
    assert isinstance(case.spec, RuleSpec)
    rule, options = case.spec.rule, with_eps_written_out(case.spec.options, case.dtype)
    title = "Nadam" if rule == "nadam" else OPTIMIZERS[rule].title
    return STEPS.format(maker=f"keras.optimizers.{title}", options=keywords(spelled(options, OPTIONS[rule])))


def _framework() -> tuple[str, ...]:
    import keras

    return (keras.backend.backend(),)


def adapter(name: str, *_: str) -> Adapter:
    """Only in float32, since by default Keras's own ops narrow float64 to that."""
    hello = Hello(name, features=FEATURES, dialect="keras", rules=listed(OPTIONS))
    return Adapter(hello, ("keras",), IMPORTS, optimizer=_optimizer, beneath=_framework)
