"""Which features and dtypes a case uses."""

from tapelaws.model.cases import Attempt, Backward, Node, Sweep, TapeCase, ZeroGrad
from tapelaws.model.optimizer_cases import OptimizerCase, RoutedSpec, Schedule, Spec
from tapelaws.model.shard_cases import ShardCase
from tapelaws.model.tensors import ALL_DTYPES, Dtype
from tapelaws.ops.registry import OPS

_OF_STEPS = {Sweep: "slots", ZeroGrad: "zero_grad", Attempt: "refusals"}
_OF_KEYS = {"plateau": "schedules", "layouts": "strided_params"} | {
    x: x for x in ("scaler", "inspect", "hold")
}
_OF_CALLS = {
    **dict.fromkeys(("scale_lr", "set_group_lr"), "rates"),
    **dict.fromkeys(("snapshot", "restore"), "snapshots"),
    **dict.fromkeys(("apply", "apply_mistyped", "preflight", "init"), "routing"),
    "observe": "schedules",
    "try": "refusals",
}


def dtypes_in(case: object) -> list[Dtype]:
    """The case's own, and those that it casts to."""
    if not isinstance(case, TapeCase):
        return [case.dtype] if isinstance(case, OptimizerCase) else []
    tried = [step.action for step in case.steps if isinstance(step, Attempt)]
    casts = (node for node in (*case.nodes, *tried) if isinstance(node, Node) and node.op == "cast")
    used = [case.dtype, *(node.fields.get("dtype") for node in casts)]
    return [dtype for dtype in ALL_DTYPES if dtype in used]


def of_reading(case: ShardCase) -> set[str]:
    keys = {"reload": case.reload_after, "vocab_size": case.vocab_size, "seek": case.seek}
    return {feature for feature, value in keys.items() if value is not None}


def of_tape(case: TapeCase) -> set[str]:
    passes = [step for step in case.steps if isinstance(step, Backward)]
    used = {
        "seed": any(step.seed is not None for step in passes),
        "repeat_backward": len(passes) > 1,
        "strided": any(node.layout for node in case.nodes),
        "dense_grads": case.dense_grads,
    }
    of_steps = {feature for kind, feature in _OF_STEPS.items() if kind in map(type, case.steps)}
    known = [(node, OPS[node.op].features) for node in case.nodes if node.op in OPS]
    of_fields = {features[name] for node, features in known for name in features if name in node.fields}
    return (
        of_steps
        | of_fields
        | set(case.directions)
        | {feature for feature, is_used in used.items() if is_used}
    )


def of_run(case: OptimizerCase) -> set[str]:
    calls = {_OF_CALLS.get(call.name, call.name) for call in case.calls if call.name != "grads"}
    return {feature for key, feature in _OF_KEYS.items() if getattr(case, key)} | calls | _of_spec(case.spec)


def _of_spec(spec: Spec) -> set[str]:
    if isinstance(spec, RoutedSpec):
        return {"routing"}.union(*map(_of_spec, spec.children))
    rates = [spec.options.get("lr"), *(group.lr for group in spec.groups or ())]
    used = {"groups": spec.groups is not None, "schedules": any(isinstance(rate, Schedule) for rate in rates)}
    return {feature for feature, is_used in used.items() if is_used}
