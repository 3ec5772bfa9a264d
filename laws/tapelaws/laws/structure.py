"""Which nodes send, which receive and in what order, whatever the ops compute."""

from dataclasses import replace

from tapelaws.laws.chain import as_sweep, constants, merged, needed, reached, recorded
from tapelaws.laws.expect import expect, expect_grads, expect_same_bits, expect_values
from tapelaws.laws.registry import law
from tapelaws.laws.twins import renumbered, the_backward, the_sweep, with_node, with_steps
from tapelaws.model.backend import Backend
from tapelaws.model.cases import Backward, Node, Sweep, TapeCase, ZeroGrad
from tapelaws.strategies.single_ops import distinct_leaves, linears, one_frozen_operand, self_differences
from tapelaws.strategies.tapes import one_sender, short_tapes, slots_at_sources


@law("structure.sources_send_nothing", given=slots_at_sources())
def sources_send_nothing(backend: Backend, case: TapeCase) -> None:
    """A leaf or a constant that holds a gradient sends nothing."""
    slots = the_sweep(case).slots
    expect_grads(
        backend.run(case), [slots[k] if node.op == "leaf" else None for k, node in enumerate(case.nodes)]
    )


@law("structure.constants_take_nothing", given=short_tapes(Sweep, Backward))
def constants_take_nothing(backend: Backend, case: TapeCase) -> None:
    """No gradient ever comes to a constant, or to an op on constants alone."""
    expect_grads(backend.run(case), dict.fromkeys(constants(case)))


@law("structure.frozen_operand", given=one_frozen_operand())
def freezing_spares_the_other(backend: Backend, case: TapeCase) -> None:
    """If one operand is made a constant, the op and its other operand get the same gradients as before."""
    [frozen] = constants(case)
    thawed = backend.run(with_node(case, frozen, replace(case.nodes[frozen], op="leaf")))
    expect_grads(backend.run(case), [None if k == frozen else grad for k, grad in enumerate(thawed.grads)])


@law("structure.newer_nodes_get_nothing", given=short_tapes(Backward))
def newer_nodes_get_nothing(backend: Backend, case: TapeCase) -> None:
    """A backward pass starts at its output: the nodes newer than that get nothing."""
    expect_grads(backend.run(case), dict.fromkeys(range(the_backward(case).output + 1, len(case.nodes))))


@law("structure.seeded_sweep", given=short_tapes(Backward))
def backward_is_a_seeded_sweep(backend: Backend, case: TapeCase) -> None:
    """A backward pass is the sweep that starts with the cotangent at the output (ones, by default) and with
    every other slot empty, followed by the merge."""
    sweep = as_sweep(the_backward(case), recorded(case).values())
    expect_same_bits(backend.run(case), backend.run(with_steps(case, sweep)))


@law("structure.unreached_sends_nothing", given=short_tapes(Backward))
def unreached_nodes_send_nothing(backend: Backend, case: TapeCase) -> None:
    """A node that the output does not depend on can be taken off the tape, and no other slot changes."""
    output = the_backward(case).output
    kept = sorted(needed(case, output) | constants(case))
    expect_grads(backend.run(case), dict(zip(kept, backend.run(renumbered(case, kept)).grads, strict=True)))


@law("structure.delivery_order", given=self_differences())
def contributions_arrive_in_order(backend: Backend, case: TapeCase) -> None:
    """One node's contributions are delivered in operand order: `x - x` turns a slot h into (h + g) + -g."""
    h, g = the_sweep(case).slots
    assert h is not None
    assert g is not None
    expect_grads(backend.run(case), {0: (h + g) + -g})


@law("structure.only_targets_change", given=one_sender())
def only_targets_change(backend: Backend, case: TapeCase) -> None:
    """A contribution goes into its target's slot and no other."""
    touched = {*case.nodes[-1].args, *constants(case)}
    expect_grads(
        backend.run(case), {k: slot for k, slot in enumerate(the_sweep(case).slots) if k not in touched}
    )


@law("structure.merge_accumulates", given=short_tapes(Backward, Backward))
def merge_accumulates(backend: Backend, case: TapeCase) -> None:
    """Each pass starts from fresh working slots, and then accumulates them into the lasting ones."""
    first, second = (backend.run(with_steps(case, step)).grads for step in case.steps)
    expect_grads(backend.run(case), merged(first, second))


@law("structure.merge_keeps_unreached", given=short_tapes(Sweep, Backward))
def merge_keeps_unreached(backend: Backend, case: TapeCase) -> None:
    """A node that a pass does not reach keeps its lasting slot."""
    before = backend.run(with_steps(case, case.steps[0])).grads
    changed = reached(case, the_backward(case).output)
    expect_grads(backend.run(case), {k: slot for k, slot in enumerate(before) if k not in changed})


@law("structure.zero_grad_empties", given=short_tapes(Backward, ZeroGrad))
def zero_grad_empties(backend: Backend, case: TapeCase) -> None:
    """`zero_grad` empties every slot."""
    expect_grads(backend.run(case), [None] * len(case.nodes))


@law("structure.zero_grad_keeps_nodes", given=short_tapes(Backward, ZeroGrad))
def zero_grad_keeps_nodes(backend: Backend, case: TapeCase) -> None:
    """Neither a backward pass nor `zero_grad` removes a node or changes its value."""
    expect_values(backend.run(case), backend.run(with_steps(case)).values)


@law("structure.layout_is_invisible", given=distinct_leaves(strided=True))
def layout_is_invisible(backend: Backend, case: TapeCase) -> None:
    """How an input lies in memory changes no bit."""
    contiguous = replace(case, nodes=tuple(replace(node, layout=None) for node in case.nodes))
    expect_same_bits(backend.run(case), backend.run(contiguous))


@law("structure.linear_is_two_nodes", given=linears())
def linear_is_two_nodes(backend: Backend, case: TapeCase) -> None:
    """`linear(x, W, b)` records `matmul_nt(x, W)`, and then the `add` of that and b."""
    spelt_out = replace(case, nodes=(*case.nodes, Node("matmul_nt", (0, 1)), Node("add", (3, 2))))
    result = backend.run(case)
    expect(list(result.refusals) == [None], f"linear was refused: {result.refusals}")
    expect_same_bits(result, backend.run(with_steps(spelt_out, the_backward(case))))
