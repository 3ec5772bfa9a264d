"""Checks that only compare a backend with the reference, on the cases where a kernel could stray from it.

That the reference is right is said elsewhere: by each op's laws, and by the two `textbook` laws.
"""

from collections.abc import Callable, Mapping
from typing import Any

from hypothesis.strategies import SearchStrategy

from tapelaws.laws import expect, readings, training
from tapelaws.laws.registry import add_law
from tapelaws.model.backend import Backend, Case
from tapelaws.model.cases import TapeCase
from tapelaws.model.optimizer_cases import OptimizerCase
from tapelaws.model.optimizers import BUILT_IN, OPTIMIZERS
from tapelaws.model.training_cases import TrainingCase
from tapelaws.reference.backend import ReferenceBackend
from tapelaws.strategies import runs
from tapelaws.strategies import training as trainings
from tapelaws.strategies.directions import along_tangents
from tapelaws.strategies.single_ops import at_edges, every_magnitude

_EXPECT_SAME: Mapping[type, Callable[[Any, Any], None]] = {
    TapeCase: expect.expect_same_bits,
    OptimizerCase: readings.expect_same_run,
    TrainingCase: training.expect_same_run,
}


def has_the_bits_of_the_reference(backend: Backend, case: Case) -> None:
    _EXPECT_SAME[type(case)](backend.run(case), ReferenceBackend().run(case))


def _compare(name: str, given: SearchStrategy[Any], examples: int, statement: str) -> None:
    add_law(name, statement, given, has_the_bits_of_the_reference, examples)


_compare("edges.cells", at_edges("elements"), 150, "An elementwise op, however vectors and threads split it.")
_compare("edges.functions", every_magnitude(), 100, "An elementary function and its VJP, at every magnitude.")
_compare("edges.sums", at_edges("sums", "losses"), 120, "A sum, on both sides of every lane and block edge.")
_compare("edges.rows", at_edges("rows"), 60, "The sums inside an op on rows, along the rows and across them.")
_compare("edges.movement", at_edges("movement"), 100, "An op that moves elements, however it is split.")
_compare("edges.products", at_edges("products"), 120, "A product, at every edge of a tile or a panel.")
for _name in ("jvp", "hvp"):
    _compare(
        f"derivatives.{_name}_bits", along_tangents(_name), 100, f"The `{_name}` of a tape, on any numbers."
    )
for _name in BUILT_IN:
    _compare(f"rule.{_name}", runs.runs(_name), 100, OPTIMIZERS[_name].statement)
_compare(
    "rule.matrix_edges",
    runs.matrices_at_edges(),
    24,
    "A step that takes in a whole matrix, however it is split.",
)
_compare("rule.edges", runs.at_edges(), 60, "A step, however it is split, and beside empty parameters.")
_compare("routing.any_calls", runs.routed_runs(), 60, "A tree of optimizers, under any calls.")
_compare("schedule.bits", runs.schedules(), 100, "A schedule, whatever the platform's maths library.")
_compare("training.one_digest", trainings.runs(), 8, "Every loss and the digest of a small GPT, from shards.")
