"""Faults that show in a whole training run."""

from tapelaws.model.states import State
from tapelaws.model.tensors import Array
from tapelaws.mutants.registry import mutant
from tapelaws.reference.arithmetic import Arithmetic
from tapelaws.reference.elementary import exp
from tapelaws.reference.ops import layers
from tapelaws.reference.ops.rule import Recorded
from tapelaws.reference.routing import MultiOptimizer


@mutant("attention_by_reciprocal", caught_by="training.one_digest", op="softmax")
def attention_by_reciprocal(ar: Arithmetic, x: Array) -> Recorded:
    """`softmax` multiplies by the reciprocal of its sum, which moves some cells by one ulp."""
    e = exp(layers.shifted(x))
    return e * (1 / layers.row_sums(ar, e)), layers.softmax(ar, x)[1]


@mutant("last_child_not_loaded", caught_by="training.resume")
class LastChildNotLoaded(MultiOptimizer):
    """A load leaves the last optimizer with fresh state."""

    def load(self, state: State) -> None:
        super().load(state)
        self.children[-1].bind(self.children[-1].parameters)
