"""Reads from an optimizer's signature which of our options it takes, and under which keywords."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from tapelaws.backends.frameworks.spelling import Spelling
from tapelaws.model.optimizers import OptimizerRecord

_OTHER_NAMES: Mapping[str, tuple[str | tuple[str, ...], ...]] = {
    "lr": ("learning_rate",),
    "betas": (("b1", "b2"), ("beta_1", "beta_2"), ("beta1", "beta2")),
    "eps": ("epsilon", ("epsilon_1", "epsilon_2"), ("eps1", "eps2")),
    "alpha": ("decay", "rho"),
    "momentum": ("beta",),
    "weight_decay": ("weight_decay_rate",),
    "decoupled_weight_decay": ("weight_decouple",),
    "decay_without_lr": ("fixed_decay",),
    "eps_inside_root": ("eps_in_sqrt",),
    "beta2_decay": ("beta_2_decay", "decay_rate"),
    "d": ("clip_threshold", "clipping_threshold"),
    "scale_parameter": ("multiply_by_parameter_scale",),
    "ns_coefficients": ("ns_coeffs", ("muon_a", "muon_b", "muon_c")),
}
_Parameter = inspect.Parameter


def keywords_of(maker: Any) -> dict[str, Any]:
    """Each with its default. A class that takes `**keywords` is taken to pass them to its base."""
    found: dict[str, Any] = {}
    for one in [base.__init__ for base in maker.__mro__] if isinstance(maker, type) else [maker]:  # type: ignore[misc]
        parameters = inspect.signature(one).parameters.values()
        named = (
            p for p in parameters if p.kind in (_Parameter.POSITIONAL_OR_KEYWORD, _Parameter.KEYWORD_ONLY)
        )
        found |= {p.name: p.default for p in named if p.name not in (*found, "self")}
        if all(p.kind is not _Parameter.VAR_KEYWORD for p in parameters):
            break
    return found


def spelling_of(rule: OptimizerRecord, usual: Mapping[str, Any], theirs: Mapping[str, Any]) -> Spelling:
    """`usual` has our defaults in the dialect, and `theirs` the keywords with their defaults."""
    found = {
        name: _keyword(rule, name, default, theirs) for name, default in {"lr": rule.lr, **usual}.items()
    }
    return {name: keyword for name, keyword in found.items() if keyword}


def _keyword(rule: OptimizerRecord, name: str, default: Any, theirs: Mapping[str, Any]) -> Any:
    others = (one for one in _OTHER_NAMES.get(name, ()) if one not in rule.defaults)
    # Nobody has settled what our own names mean, so a namesake with another default may mean another thing.
    is_namesake = name in rule.ours and name != "maximize" and (theirs.get(name) or 0) != (default or 0)
    for keyword in others if is_namesake else (name, *others):
        if isinstance(keyword, tuple):
            if theirs.keys() >= set(keyword) and np.shape(default) == (len(keyword),):
                return keyword
        elif keyword in theirs and not (isinstance(default, tuple) and isinstance(theirs[keyword], float)):
            is_negated = name == "beta2_decay" and isinstance(theirs[keyword], float) and theirs[keyword] > 0
            return "-" * is_negated + keyword
    return None
