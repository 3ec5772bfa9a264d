"""The source that takes an optax transformation through an optimizer case."""

from itertools import accumulate, pairwise

from tapelaws.model.optimizer_cases import OptimizerCase, RuleSpec

IMPORTS = "import jax\nimport jax.numpy as jnp\nimport optax\n\ntensor = jnp.asarray"
CONTEXTS = {"float32": "jax.enable_x64(False)", "float64": "jax.enable_x64(True)"}
FEATURES = ("groups", "set_lr", "reset", "reload")
STEPS = """
params = [jnp.asarray(p) for p in params]
build = lambda lr: {maker}(lr, {options})
read = lambda: [np.array(p) for p in params]
trees, rates = {trees}, {rates}  # The parameters that share a state, and their learning rate.
fresh = lambda: [build(lr).init([params[k] for k in tree]) for tree, lr in zip(trees, rates)]
states = fresh()

def update(grads, state, values, lr):
    changes, state = build(lr).update(grads, state, values)
    return optax.apply_updates(values, changes), state
{jit}
def step(grads):
    for i, tree in enumerate(trees):
        if grads[tree[0]] is not None:
            own, values = [jnp.asarray(grads[k]) for k in tree], [params[k] for k in tree]
            values, states[i] = update(own, states[i], values, rates[i])
            for k, value in zip(tree, values):
                params[k] = value
"""
CALLS = {
    "set_lr": """
def set_lr(lr):
    rates[:] = [lr] * len(rates)
""",
    "reset": """
def reset():
    states[:] = fresh()
""",
    "reload": """
def reload():
    saved = [np.array(leaf) for leaf in jax.tree.leaves(states)]
    states[:] = jax.tree.unflatten(jax.tree.structure(fresh()), map(jnp.asarray, saved))
""",
}


def source(case: OptimizerCase, maker: str, lr: object, options: str, jit: bool = False) -> str:
    """optax has no absent gradient, so in a case with one, each parameter has a state of its own. So it has
    under `jit`, which then compiles once for each shape."""
    assert isinstance(case.spec, RuleSpec)
    groups = case.spec.groups or [(len(case.params), lr)]
    bounds = pairwise(accumulate((size for size, _ in groups), initial=0))
    sets = [(list(range(*ends)), rate) for ends, (size, rate) in zip(bounds, groups, strict=True) if size]
    if jit or any(g is None for call in case.calls if call.name == "grads" for g in call.argument):
        sets = [([k], rate) for tree, rate in sets for k in tree]
    text = STEPS.format(
        maker=maker,
        options=options,
        trees=[tree for tree, _ in sets],
        rates=[rate for _, rate in sets],
        jit="update = jax.jit(update)\n" * jit,
    )
    used = {call.name for call in case.calls}
    return text + "".join(code for name, code in CALLS.items() if name in used)
