"""A counterexample as a graph, and a histogram of errors, in SVG."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree.ElementTree import Element

from tapelaws.certify.reports.markup import tag
from tapelaws.checking.notation import Notation
from tapelaws.checking.outcomes import ULP_BUCKETS
from tapelaws.checking.run_notation import run_statements
from tapelaws.drivers.tapes import shapes_of
from tapelaws.laws import twins
from tapelaws.model.backend import Case
from tapelaws.model.cases import TapeCase
from tapelaws.model.optimizer_cases import OptimizerCase
from tapelaws.model.shard_cases import ShardCase
from tapelaws.strategies.shards import tokens_of

MAX_BOXES = 40
LABEL_CHARACTERS = 26
BOX_WIDTH, BOX_HEIGHT, GAP_ACROSS, GAP_DOWN = 200, 42, 24, 34
BAR_WIDTH, BAR_HEIGHT, BAR_GAP = 19, 30, 3
# The room for each axis's labels, and above the highest bar.
LEFT_OF_BARS, BELOW_BARS, RIGHT_OF_BARS, ABOVE_BARS = 38, 14, 28, 6
MARGIN, INDENT, LINE_HEIGHT, FOOTER = 2, 8, 17, 22
# How far an arrow runs straight down at each end, and its head.
STEM, ARROWHEAD = 24, "l-4,-7 m4,7 l4,-7"


@dataclass(frozen=True)
class Box:
    title: str
    note: str
    inputs: tuple[int, ...] = ()


class Spot(NamedTuple):
    row: int
    column: int

    @property
    def x(self) -> int:
        return MARGIN + self.column * (BOX_WIDTH + GAP_ACROSS)

    @property
    def y(self) -> int:
        return MARGIN + self.row * (BOX_HEIGHT + GAP_DOWN)


def _boxes(case: Case) -> Iterator[Box]:
    if isinstance(case, TapeCase):
        notation, outputs = Notation(case), twins.outputs(case)
        for k, (node, shape) in enumerate(zip(case.nodes, shapes_of(case), strict=True)):
            note = f"{list(shape)}, backward" if k in outputs else f"{list(shape)}"
            yield Box(f"{notation.name(k)} = {notation.expression(node)}", note, node.args)
    elif isinstance(case, OptimizerCase):
        yield Box(run_statements(case)[0], f"parameters: {len(case.params)}")
        for k, call in enumerate(case.calls):
            yield Box(f"call {k}", "step" if call.name == "grads" else call.name, (k,))
    else:
        assert isinstance(case, ShardCase)
        shards = sorted(tokens_of(case).items())
        yield from (Box(f"shard {name}", f"{len(tokens)} tokens") for name, tokens in shards)
        batches = f"{case.batches} batches of {case.batch_size} x {case.seq_length}"
        yield Box("reader", batches, tuple(range(len(shards))))


def graph(case: Case, marked: int | None) -> Element:
    """`marked` is the node or the call that differs."""
    if marked is not None and isinstance(case, OptimizerCase):
        marked += 1  # The optimizer has the first box.
    boxes = list(_boxes(case))
    spots = _spots(boxes[:MAX_BOXES])
    width = max(spot.x for spot in spots) + 1.5 * BOX_WIDTH
    height = max(spot.y for spot in spots) + BOX_HEIGHT + FOOTER
    arrows, frames = [], []
    for k, (box, spot) in enumerate(zip(boxes, spots, strict=False)):
        for place, source in enumerate(box.inputs, 1):
            arrows.append(_arrow(spots[source], spot, BOX_WIDTH * place / (len(box.inputs) + 1)))
        frames.append(_framed(box, spot, is_marked=k == marked))
    if len(boxes) > MAX_BOXES:
        frames.append(tag("text", f"and {len(boxes) - MAX_BOXES} more", x=INDENT, y=height - 4))
    return _svg([*arrows, *frames], width, height, "graph", "the case as a graph")


def _spots(boxes: list[Box]) -> list[Spot]:
    """Each box lies one row below its lowest input."""
    spots: list[Spot] = []
    for box in boxes:
        row = 1 + max((spots[source].row for source in box.inputs), default=-1)
        spots.append(Spot(row, column=sum(spot.row == row for spot in spots)))
    return spots


def _arrow(source: Spot, target: Spot, across: float) -> Element:
    """It bows around any boxes that lie straight between."""
    x0, y0, x1, y1 = source.x + BOX_WIDTH / 2, source.y + BOX_HEIGHT, target.x + across, target.y
    bow = 0.8 * BOX_WIDTH if target.row - source.row > 1 and source.column == target.column else 0
    curve = f"C{x0 + bow},{y0 + STEM} {x1 + bow},{y1 - STEM} {x1},{y1}"
    return tag("path", d=f"M{x0},{y0} {curve} {ARROWHEAD}")


def _framed(box: Box, spot: Spot, is_marked: bool) -> Element:
    style = "marked" if is_marked else ""
    frame = tag("rect", x=spot.x, y=spot.y, width=BOX_WIDTH, height=BOX_HEIGHT, rx=6, class_=style)
    lines = [
        tag("text", _cut(text), x=spot.x + INDENT, y=spot.y + line * LINE_HEIGHT)
        for line, text in enumerate((box.title, box.note), 1)
    ]
    return tag("g", tag("title", box.title), frame, *lines)


def _svg(parts: list[Element], width: float, height: float, style: str, label: str) -> Element:
    return tag("svg", *parts, width=width, height=height, class_=style, role="img", aria_label=label)


def _cut(text: str) -> str:
    return text if len(text) <= LABEL_CHARACTERS else text[: LABEL_CHARACTERS - 1] + "…"


def histogram(counts: Mapping[float, int]) -> Element:
    most, floor = max(counts.values(), default=0) or 1, ABOVE_BARS + BAR_HEIGHT
    right, baseline = LEFT_OF_BARS + len(ULP_BUCKETS) * (BAR_WIDTH + BAR_GAP), floor + BELOW_BARS - 3
    parts = [tag("path", d=f"M{LEFT_OF_BARS},{ABOVE_BARS} V{floor} H{right}")]
    parts += [
        tag("text", text, x=LEFT_OF_BARS - 3, y=y + 3, text_anchor="end")
        for text, y in ((str(most), ABOVE_BARS), ("cases", floor - BAR_HEIGHT / 2), ("0", floor))
    ]
    for place, bucket in enumerate(ULP_BUCKETS):
        x, label = LEFT_OF_BARS + BAR_GAP + place * (BAR_WIDTH + BAR_GAP), f"{bucket:g}".replace("inf", "∞")
        parts.append(tag("text", label, x=x + BAR_WIDTH / 2, y=baseline, text_anchor="middle"))
        if count := counts.get(bucket, 0):
            height, title = max(BAR_HEIGHT * count / most, 1.5), f"{count} cases up to {label} ulps"
            parts.append(
                tag("rect", tag("title", title), x=x, y=floor - height, width=BAR_WIDTH, height=height)
            )
    parts.append(tag("text", "ulps", x=right + 3, y=baseline))
    return _svg(parts, right + RIGHT_OF_BARS, floor + BELOW_BARS, "bars", "histogram of errors")
