"""Finds the traits that a case has, node by node."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from tapelaws.checking import traits
from tapelaws.checking.reshaping import sources_of
from tapelaws.checking.traits import Sites, Traits, about, split
from tapelaws.formats.kinds import features_of
from tapelaws.laws.chain import constants, needed
from tapelaws.laws.twins import outputs, with_steps
from tapelaws.model.backend import Case
from tapelaws.model.cases import Node, TapeCase
from tapelaws.model.optimizer_cases import OptimizerCase, RuleSpec, leaf_specs
from tapelaws.model.optimizers import OPTIMIZERS, full_options
from tapelaws.model.shard_cases import ShardCase
from tapelaws.model.tensors import Array, Shape, same_bits
from tapelaws.ops.registry import op_of
from tapelaws.reference.backend import ReferenceBackend


def names_in(case: Case) -> Traits:
    """Its ops, or its optimizers. These are known even of an invalid case."""
    if isinstance(case, TapeCase):
        return frozenset(node.op for node in case.nodes if node.args)
    return frozenset(spec.rule for spec in (leaf_specs(case.spec) if isinstance(case, OptimizerCase) else ()))


def ops_in(case: Case) -> int:
    return sum(bool(node.args) for node in case.nodes) if isinstance(case, TapeCase) else 0


def of_tape(case: TapeCase) -> Sites:
    values = [np.asarray(value) for value in ReferenceBackend().run(with_steps(case)).values]
    users = Counter(arg for node in case.nodes for arg in set(node.args))
    frozen, depths = constants(case), list[int]()
    used = {k for output in outputs(case) for k in needed(case, output)}
    for node in case.nodes:
        depths.append(1 + max((depths[arg] for arg in node.args), default=0))

    def facts(k: int, node: Node) -> Iterator[str]:
        operands = [values[arg] for arg in node.args]
        yield from _of_shapes([x.shape for x in operands], values[k].shape)
        yield from _of_numbers(operands)
        yield from _of_fields(node)
        wiring = (
            op_of(node).broadcasts([x.shape for x in operands]),
            any(case.nodes[arg].layout for arg in node.args),
            not frozen.isdisjoint(node.args),
            len(set(node.args)) < len(node.args),
            any(users[arg] > 1 for arg in node.args),
            users[k] > 1,
            k not in used,
        )
        yield from _those_that_hold(traits.OF_WIRING, wiring)

    sites: dict[int | str, Traits] = {
        k: about(node.op, facts(k, node)) for k, node in enumerate(case.nodes) if node.args
    }
    whole = [case.dtype, *features_of(case) - {"strided"}, *_rungs("depth > {}", max(depths, default=0) - 1)]
    whole += (fact for site in sites.values() for _, fact in map(split, site) if fact in traits.OF_SHARING)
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
        *_those_that_hold(traits.OF_LAYOUTS, of_layouts),
        *features_of(case),
        *_those_that_hold(traits.OF_GRADIENTS, of_gradients),
        *_of_shapes([param.shape for param in case.params]),
        *_rungs("steps >= {}", len(steps)),
        *_rungs("parameters >= {}", len(case.params)),
    ]
    optimizers = (about(spec.rule, _of_options(spec)) for spec in leaf_specs(case.spec))
    return dict[int | str, Traits](enumerate(optimizers)) | {"": frozenset(whole)}


def of_reading(case: ShardCase) -> Sites:
    assert not isinstance(case.source, str)
    largest = max((token for tokens in case.source.values() for token in tokens), default=0)
    sizes = _rungs("id >= 2^{}", int(largest).bit_length() - 1)
    return {"": frozenset([case.layout, *features_of(case), *["wrap"] * case.wrap, *sizes])}


def _rungs(ladder: str, height: float) -> list[str]:
    return [ladder.format(rung) for rung in traits.LADDERS[ladder] if height >= rung]


def _those_that_hold(facts: Sequence[str], holds: Sequence[object]) -> list[str]:
    return [fact for fact, is_so in zip(facts, holds, strict=True) if is_so]


def _of_shapes(given: Collection[Shape], *results: Shape) -> Iterator[str]:
    shapes = [*given, *results]
    yield from _those_that_hold(("0-d", "empty"), (() in given, any(0 in shape for shape in shapes)))
    yield from _rungs("rank >= {}", max(map(len, shapes), default=0))
    yield from _rungs("extent > {}", max((extent for shape in shapes for extent in shape), default=0) - 1)


def _of_numbers(operands: Sequence[Array]) -> Iterator[str]:
    elements = np.concatenate([x.ravel() for x in operands])
    yield from (fact for fact, holds_at in traits.OF_ELEMENTS.items() if holds_at(elements).any())
    if any(np.unique(x).size < x.size for x in operands):
        yield "tie"


def _of_fields(node: Node) -> Iterator[str]:
    fields = node.fields
    axes, indices = (*fields.get("axes", ()), fields.get("axis", 0)), fields.get("indices", ())
    yield from _those_that_hold(traits.OF_LISTS, (min(axes) < 0, len(set(indices)) < len(indices)))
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
        and value != op_of(node).defaults.get(name)
    }


def _of_options(spec: RuleSpec) -> Iterator[str]:
    usual = full_options(OPTIMIZERS[spec.rule], spec.dialect, {})
    for name, value in spec.options.items():
        if name != "lr" and value != usual[name]:
            yield f"{name}={str(value).lower()}" if isinstance(value, bool | str) else name
