"""The main laws: whatever the tape, a backend's gradients are the chained ones."""

from tapelaws.laws.chain import by_the_chain_rule
from tapelaws.laws.expect import expect_same_bits
from tapelaws.laws.registry import law
from tapelaws.model.backend import Backend
from tapelaws.model.cases import TapeCase
from tapelaws.model.ops import Operands
from tapelaws.strategies.magnitudes import every_magnitude
from tapelaws.strategies.single_ops import at_edges, names_of
from tapelaws.strategies.tapes import chains, tapes, tapes_with_slots


@law("sweep.chain_rule", given=tapes_with_slots(), examples=400)
def sweep_is_the_chain_rule(backend: Backend, case: TapeCase) -> None:
    """For any entries, starting slots and count, the sweep leaves the chained gradient at each node."""
    expect_same_bits(backend.run(case), by_the_chain_rule(case))


@law("backward.chain_rule", given=tapes(), examples=600)
def backward_is_the_chain_rule(backend: Backend, case: TapeCase) -> None:
    """A backward pass from any output, newer entries or not, adds to each node the gradient chained from
    the seeds."""
    expect_same_bits(backend.run(case), by_the_chain_rule(case))


@law("backward.deep_tape", given=chains(), examples=12)
def depth_changes_nothing(backend: Backend, case: TapeCase) -> None:
    """The chain rule holds on chains of 5,000 nodes."""
    expect_same_bits(backend.run(case), by_the_chain_rule(case))


@law("edges.cells", given=at_edges(*names_of(Operands.BROADCAST, Operands.ANY)), examples=120)
def cells_at_edges(backend: Backend, case: TapeCase) -> None:
    """However its work is split between vectors and threads, a cell-by-cell op keeps its inputs and gives
    the same bits."""
    expect_same_bits(backend.run(case), by_the_chain_rule(case))


@law("edges.functions", given=every_magnitude("exp", "log", "tanh", "gelu", "sqrt"), examples=100)
def functions_at_every_magnitude(backend: Backend, case: TapeCase) -> None:
    """The elementary functions and their VJPs keep their bits on inputs of every size, from subnormals up."""
    expect_same_bits(backend.run(case), by_the_chain_rule(case))


@law("edges.sums", given=at_edges(*names_of(Operands.AXES, Operands.LOGITS)), examples=120)
def sums_at_edges(backend: Backend, case: TapeCase) -> None:
    """Sums over any axes, and over rows of logits, keep their order on both sides of every lane and block
    edge."""
    expect_same_bits(backend.run(case), by_the_chain_rule(case))


@law("edges.rows", given=at_edges(*names_of(Operands.ROWS, Operands.ROWS_AND_AFFINE)), examples=60)
def rows_at_edges(backend: Backend, case: TapeCase) -> None:
    """`softmax` and `layer_norm` keep the order of their sums, along rows and across them, on both sides of
    every lane and block edge."""
    expect_same_bits(backend.run(case), by_the_chain_rule(case))


@law("edges.movement", given=at_edges(*names_of(Operands.REARRANGED, Operands.ALONG_AXIS, Operands.JOINED)))
def movement_at_edges(backend: Backend, case: TapeCase) -> None:
    """However their work is split between vectors and threads, the ops that move cells lose none."""
    expect_same_bits(backend.run(case), by_the_chain_rule(case))


@law("edges.products", given=at_edges(*names_of(Operands.PRODUCT, Operands.PRODUCT_TRANSPOSED)), examples=120)
def products_at_edges(backend: Backend, case: TapeCase) -> None:
    """Matrix products keep their order on both sides of every tile and panel edge."""
    expect_same_bits(backend.run(case), by_the_chain_rule(case))
