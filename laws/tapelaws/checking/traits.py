"""Facts about a case, in which findings, waivers and limits are all stated. docs/findings.md lists them.

A trait is about the whole case, like `float32`, or about one op or optimizer in it, like `add: broadcast`.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from tapelaws.checking.reshaping import sources_of
from tapelaws.laws.chain import constants
from tapelaws.laws.twins import passes, with_steps
from tapelaws.model.backend import FEATURES, Case
from tapelaws.model.cases import Node, TapeCase
from tapelaws.model.features import features_of
from tapelaws.model.ops import OPS
from tapelaws.model.optimizer_cases import OptimizerCase, RuleSpec, leaf_specs
from tapelaws.model.refusals import InvalidArgument, no_such
from tapelaws.model.rules import RULES, full_options
from tapelaws.model.shapes import MAX_RANK
from tapelaws.model.shard_cases import LAYOUTS, ShardCase
from tapelaws.model.tensors import DTYPES, Array, Shape, same_bits
from tapelaws.reference.backend import ReferenceBackend

Traits: TypeAlias = frozenset[str]
Sites: TypeAlias = Mapping[int | str, Traits]
"""The traits of each node by its number, those of each optimizer, and under "" those of the whole case."""

# A case has the trait of every rung that it reaches. Few rungs keep a finding the same from seed to seed.
LADDERS: Mapping[str, Sequence[int]] = {
    "rank >= {}": range(2, MAX_RANK + 1),
    "extent > {}": (16, 256, 1024),
    "magnitude >= 2^{}": (4, 6, 10, 20, 40, 80, 200, 600),
    "magnitude <= 2^-{}": (10, 20, 40, 80, 200, 600),
    "depth > {}": (100,),
    "steps >= {}": (2, 5),
    "parameters >= {}": (2, 16),
    "id >= 2^{}": (15,),
}
OF_SHAPES = ("0-d", "empty", "rank >= {}", "extent > {}")
OF_WIRING = (
    "broadcast",
    "strided",
    "constant operand",
    "same operand twice",
    "shared operand",
    "fan-out",
    "unused",
)
# The whole case has these too, so that a finding keeps them where any op can take that place.
_OF_SHARING = ("shared operand", "fan-out", "unused")
_OF_LISTS = ("negative axis", "repeated index")
_OF_GRADIENTS = ("absent gradient", "zero gradient", "repeated gradient", "overflow")
_OF_LAYOUTS = ("transposed", "gaps")
_OF_CASES = (
    *DTYPES,
    *FEATURES,
    *LAYOUTS,
    *OF_SHAPES,
    *_OF_GRADIENTS,
    *_OF_LAYOUTS,
    *_OF_SHARING,
    "no ops",
    "several ops",
    "wrap",
)
_COUNTED = ("depth > {}", "steps >= {}", "parameters >= {}", "id >= 2^{}")
_RUNGS = {ladder.format(rung): (ladder, rung) for ladder, rungs in LADDERS.items() for rung in rungs}


def _is_at_least(exponent: int, x: Array) -> Array:
    return np.asarray(np.isfinite(x) & (abs(x) >= np.float64(2) ** exponent))


def _is_at_most(exponent: int, x: Array) -> Array:
    return np.asarray((x != 0) & (abs(x) <= np.float64(2) ** -exponent))


OF_CELLS: Mapping[str, Callable[[Array], Array]] = {
    "zero": lambda x: x == 0,
    "negative": lambda x: x < 0,
    "not finite": lambda x: ~np.isfinite(x),
    **{
        ladder.format(rung): partial(holds, rung)
        for ladder, holds in (("magnitude >= 2^{}", _is_at_least), ("magnitude <= 2^-{}", _is_at_most))
        for rung in LADDERS[ladder]
    },
}
"""An op has one of these if any cell of an operand does."""


def split(trait: str) -> tuple[str, str]:
    """The op or optimizer that it is about, if any, and what it says of that."""
    owner, _, fact = trait.partition(": ")
    return (owner, fact) if owner in OPS or owner in RULES else ("", trait)


def stem(fact: str) -> str:
    """The same for all rungs of a ladder."""
    return _RUNGS.get(fact, (fact,))[0]


def in_brief(traits: Traits) -> list[str]:
    """In order, and without those that follow from the others."""

    def follows(trait: str, other: str) -> bool:
        (owner, fact), (others_owner, others_fact) = split(trait), split(other)
        if owner != others_owner or fact == others_fact:
            return bool(others_owner and not owner and fact == others_fact and fact in _OF_SHARING)
        return not fact or (stem(fact) == stem(others_fact) and _RUNGS[fact] < _RUNGS[others_fact])

    kept = (trait for trait in traits if not any(follows(trait, other) for other in traits))
    return sorted(kept, key=lambda trait: (not split(trait)[0], trait))


def in_full(traits: Iterable[str]) -> Traits:
    """The opposite of `in_brief`. It refuses a misspelt trait."""
    full = set[str]()
    for trait in traits:
        owner, fact = split(trait)
        if (fact.partition("=")[0] + "=") not in (known := _facts_about(owner)) and fact not in known:
            names = [f"{owner}: {one}" for one in known] if owner else [*known, *OPS, *RULES]
            raise InvalidArgument(no_such("trait", trait, names))
        ladder, top = _RUNGS.get(fact, ("", 0))
        full |= _about(
            owner, [fact, *(ladder.format(rung) for rung in LADDERS.get(ladder, ()) if rung < top)]
        )
        full |= {fact} & set(_OF_SHARING)
    return frozenset(full)


def _facts_about(owner: str) -> list[str]:
    if owner in RULES:
        return ["", *(name + ending for name in RULES[owner].defaults for ending in ("", "="))]
    facts = [*_OF_CASES, *_COUNTED]
    if owner:
        names = [*OPS[owner].required, *OPS[owner].optional]
        fields = [name + ending for name in names for ending in ("", "=", " < 0", " > 1")]
        facts = ["", *OF_SHAPES, *OF_WIRING, *OF_CELLS, "tie", *_OF_LISTS, *fields]
    return [fact.format(rung) for fact in facts for rung in LADDERS.get(fact, [0])]


def by_owner(traits: Traits) -> dict[str, Traits]:
    groups = defaultdict[str, set[str]](set)
    for trait in sorted(traits):
        groups[split(trait)[0]].add(trait)
    return {owner: frozenset(group) for owner, group in groups.items()}


def are_among(traits: Traits, sites: Sites) -> bool:
    """What is said of one op must hold of a single node."""
    return all(any(group <= site for site in sites.values()) for group in by_owner(traits).values())


def common(traits: Traits, sites: Sites) -> Traits:
    """Those that the sites have too, by the node that has the most of each op's."""
    best = (max((group & site for site in sites.values()), key=len) for group in by_owner(traits).values())
    return frozenset().union(*best)


def traits_at(sites: Sites) -> Traits:
    """For each op, those of the node that has the most."""
    richest: dict[str, Traits] = {}
    for site in filter(None, sites.values()):
        owner = split(min(site))[0]
        richest[owner] = max(richest.get(owner, site), site, key=len)
    return frozenset().union(*richest.values())


def names_in(case: Case) -> Traits:
    """Its ops, or its optimizers. These are known even of an invalid case."""
    if isinstance(case, TapeCase):
        return frozenset(node.op for node in case.nodes if node.args)
    return (
        frozenset(spec.rule for spec in leaf_specs(case.spec))
        if isinstance(case, OptimizerCase)
        else frozenset()
    )


def ops_in(case: Case) -> int:
    return sum(bool(node.args) for node in case.nodes) if isinstance(case, TapeCase) else 0


def of_tape(case: TapeCase) -> Sites:
    values = [np.asarray(value) for value in ReferenceBackend().run(with_steps(case)).values]
    users = Counter(arg for node in case.nodes for arg in set(node.args))
    frozen, used, depths = constants(case), {step.output for step in passes(case)}, list[int]()
    for k in reversed(range(len(case.nodes))):
        used.update(case.nodes[k].args if k in used else ())
    for node in case.nodes:
        depths.append(1 + max((depths[arg] for arg in node.args), default=0))

    def facts(k: int, node: Node) -> Iterator[str]:
        operands = [values[arg] for arg in node.args]
        yield from _of_shapes([x.shape for x in operands], values[k].shape)
        yield from _of_numbers(operands)
        yield from _of_fields(node)
        wiring = (
            OPS[node.op].broadcasts([x.shape for x in operands]),
            any(case.nodes[arg].layout for arg in node.args),
            not frozen.isdisjoint(node.args),
            len(set(node.args)) < len(node.args),
            any(users[arg] > 1 for arg in node.args),
            users[k] > 1,
            k not in used,
        )
        yield from _those_that_hold(OF_WIRING, wiring)

    sites: dict[int | str, Traits] = {
        k: _about(node.op, facts(k, node)) for k, node in enumerate(case.nodes) if node.args
    }
    whole = [case.dtype, *features_of(case) - {"strided"}, *_rungs("depth > {}", max(depths, default=0) - 1)]
    whole += (fact for site in sites.values() for _, fact in map(split, site) if fact in _OF_SHARING)
    if len(sites) > 1:
        whole.append("several ops")
    if not sites:
        whole += ["no ops", *_of_shapes([x.shape for x in sources_of(case).values()])]
    return {"": frozenset(whole), **sites}


def of_run(case: OptimizerCase) -> Sites:
    steps = [call.argument for call in case.calls if call.name == "grads"]
    grads = [grad for step in steps for grad in step]
    of_gradients = (
        any(grad is None for grad in grads),
        any(grad is not None and (grad == 0).any() for grad in grads),
        any(all(map(same_bits, one, following)) for one, following in pairwise(steps)),
        any(grad is not None and not np.isfinite(grad).all() for grad in grads),
    )
    layouts = [layout for pair in case.layouts or () for layout in pair]
    of_layouts = (any(one.is_permuted for one in layouts), any(one.has_gaps for one in layouts))
    whole = [
        case.dtype,
        *_those_that_hold(_OF_LAYOUTS, of_layouts),
        *features_of(case),
        *_those_that_hold(_OF_GRADIENTS, of_gradients),
        *_of_shapes([param.shape for param in case.params]),
        *_rungs("steps >= {}", len(steps)),
        *_rungs("parameters >= {}", len(case.params)),
    ]
    optimizers = {k: _about(spec.rule, _of_options(spec)) for k, spec in enumerate(leaf_specs(case.spec))}
    return {"": frozenset(whole), **optimizers}  # type: ignore[dict-item]


def of_reading(case: ShardCase) -> Sites:
    assert not isinstance(case.source, str)
    largest = max((token for tokens in case.source.values() for token in tokens), default=0)
    sizes = _rungs("id >= 2^{}", int(largest).bit_length() - 1)
    return {"": frozenset([case.layout, *features_of(case), *["wrap"] * case.wrap, *sizes])}


def _about(owner: str, facts: Iterable[str]) -> Traits:
    if not owner:
        return frozenset(facts)
    return frozenset([owner, *(f"{owner}: {fact}" for fact in facts if fact)])


def _rungs(ladder: str, height: float) -> list[str]:
    return [ladder.format(rung) for rung in LADDERS[ladder] if height >= rung]


def _those_that_hold(facts: Sequence[str], holds: Sequence[object]) -> list[str]:
    return [fact for fact, is_so in zip(facts, holds, strict=True) if is_so]


def _of_shapes(given: Collection[Shape], *results: Shape) -> Iterator[str]:
    shapes = [*given, *results]
    yield from _those_that_hold(("0-d", "empty"), (() in given, any(0 in shape for shape in shapes)))
    yield from _rungs("rank >= {}", max(map(len, shapes), default=0))
    yield from _rungs("extent > {}", max((extent for shape in shapes for extent in shape), default=0) - 1)


def _of_numbers(operands: Sequence[Array]) -> Iterator[str]:
    cells = np.concatenate([x.ravel() for x in operands])
    yield from (fact for fact, holds_at in OF_CELLS.items() if holds_at(cells).any())
    if any(np.unique(x).size < x.size for x in operands):
        yield "tie"


def _of_fields(node: Node) -> Iterator[str]:
    fields = node.fields
    axes, indices = (*fields.get("axes", ()), fields.get("axis", 0)), fields.get("indices", ())
    yield from _those_that_hold(_OF_LISTS, (min(axes) < 0, len(set(indices)) < len(indices)))
    for name, value in settings_of(node).items():
        yield name if isinstance(value, float) else f"{name}={str(value).lower()}"
        if type(value) is int:
            yield from _those_that_hold((f"{name} < 0", f"{name} > 1"), (value < 0, value > 1))


def settings_of(node: Node) -> dict[str, Any]:
    """The fields that choose what the op does, and not where, unless they are at their default."""
    return {
        name: value
        for name, value in node.fields.items()
        if isinstance(value, int | float)
        and name not in ("axis", "start", "stop")
        and value != OPS[node.op].defaults.get(name)
    }


def _of_options(spec: RuleSpec) -> Iterator[str]:
    usual = full_options(RULES[spec.rule], spec.dialect, {})
    for name, value in spec.options.items():
        if name != "lr" and value != usual[name]:
            yield f"{name}={str(value).lower()}" if isinstance(value, bool) else name
