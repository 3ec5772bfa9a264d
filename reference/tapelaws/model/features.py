"""Which features an optimizer case uses."""

from tapelaws.model.optimizer_cases import OptimizerCase, RoutedSpec, Schedule, Spec

_OF_CALLS = {
    **dict.fromkeys(("scale_lr", "set_group_lr"), "rates"),
    **dict.fromkeys(("snapshot", "restore"), "snapshots"),
    **dict.fromkeys(("apply", "apply_mistyped", "preflight", "init"), "routing"),
    "observe": "schedules",
    "try": "refusals",
}


def features_of(case: OptimizerCase) -> set[str]:
    keys = {
        "scaler": case.scaler,
        "schedules": case.plateau,
        "inspect": case.inspect,
        "hold": case.hold,
        "strided_params": case.layouts,
    }
    calls = {_OF_CALLS.get(call.name, call.name) for call in case.calls if call.name != "grads"}
    return {feature for feature, value in keys.items() if value} | calls | _of_spec(case.spec)


def _of_spec(spec: Spec) -> set[str]:
    if isinstance(spec, RoutedSpec):
        return {"routing"}.union(*map(_of_spec, spec.children))
    rates = [spec.options.get("lr"), *(group.lr for group in spec.groups or ())]
    used = {"groups": spec.groups is not None, "schedules": any(isinstance(rate, Schedule) for rate in rates)}
    return {feature for feature, is_used in used.items() if is_used}
