"""A counterexample as a graph, and a histogram of errors, in SVG."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from tapelaws.certify.reports.markup import tag
from tapelaws.certify.running import ULP_BUCKETS
from tapelaws.checking.notation import Notation
from tapelaws.checking.run_notation import run_statements
from tapelaws.model.backend import Case
from tapelaws.model.cases import Backward, TapeCase
from tapelaws.model.optimizer_cases import OptimizerCase
from tapelaws.model.shard_cases import ShardCase
from tapelaws.playback.tapes import shapes_of

MAX_BOXES = 40
LABEL_CHARACTERS = 26
BOX_WIDTH, BOX_HEIGHT, GAP_ACROSS, GAP_DOWN = 200, 42, 24, 34
BAR_WIDTH, BAR_HEIGHT = 14, 22


@dataclass(frozen=True)
class Box:
    title: str
    note: str
    inputs: tuple[int, ...] = ()


def _boxes(case: Case) -> list[Box]:
    if isinstance(case, TapeCase):
        notation, outputs = Notation(case), {step.output for step in case.steps if isinstance(step, Backward)}
        return [
            Box(
                f"{notation.name(k)} = {notation.expression(node)}",
                f"{list(shape)}" + ", backward" * (k in outputs),
                node.args,
            )
            for k, (node, shape) in enumerate(zip(case.nodes, shapes_of(case), strict=True))
        ]
    if isinstance(case, OptimizerCase):
        calls = [
            Box(f"call {k}", "step" if call.name == "grads" else call.name, (k,))
            for k, call in enumerate(case.calls)
        ]
        return [Box(run_statements(case)[0], f"parameters: {len(case.params)}"), *calls]
    assert isinstance(case, ShardCase)
    assert not isinstance(case.source, str)
    shards = [Box(f"shard {name}", f"{len(tokens)} tokens") for name, tokens in sorted(case.source.items())]
    return [
        *shards,
        Box(
            "reader",
            f"{case.batches} batches of {case.batch_size} x {case.seq_length}",
            tuple(range(len(shards))),
        ),
    ]


def graph(case: Case, marked: int | None) -> Element:
    """Each box lies one row below its lowest input. `marked` is the node or the call that differs."""
    boxes, in_row = _boxes(case), Counter[int]()
    marked = marked + 1 if marked is not None and isinstance(case, OptimizerCase) else marked
    rows: list[int] = []
    corners, lines, shapes = [], [], []
    for k, box in enumerate(boxes[:MAX_BOXES]):
        rows.append(row := 1 + max((rows[source] for source in box.inputs), default=-1))
        corners.append(
            (x := 2 + in_row[row] * (BOX_WIDTH + GAP_ACROSS), y := 2 + row * (BOX_HEIGHT + GAP_DOWN))
        )
        in_row[row] += 1
        for place, source in enumerate(box.inputs, 1):
            x0, y0 = corners[source][0] + BOX_WIDTH / 2, corners[source][1] + BOX_HEIGHT
            x1 = x + BOX_WIDTH * place / (len(box.inputs) + 1)
            bow = (
                BOX_WIDTH * 0.8 * (row - rows[source] > 1 and corners[source][0] == x)
            )  # Around the boxes between.
            lines.append(
                tag(
                    "path",
                    d=f"M{x0},{y0} C{x0 + bow},{y0 + 24} {x1 + bow},{y - 24} {x1},{y} l-4,-7 m4,7 l4,-7",
                )
            )
        texts = [
            tag("text", _cut(text), x=x + 8, y=y + drop) for text, drop in ((box.title, 17), (box.note, 34))
        ]
        frame = tag(
            "rect", x=x, y=y, width=BOX_WIDTH, height=BOX_HEIGHT, rx=6, class_="marked" * (k == marked)
        )
        shapes.append(tag("g", tag("title", box.title), frame, *texts))
    width, height = max(x for x, _ in corners) + 1.5 * BOX_WIDTH, max(y for _, y in corners) + BOX_HEIGHT + 22
    if len(boxes) > MAX_BOXES:
        shapes.append(tag("text", f"and {len(boxes) - MAX_BOXES} more", x=8, y=height - 4))
    return tag(
        "svg",
        *lines,
        *shapes,
        width=width,
        height=height,
        class_="graph",
        role="img",
        aria_label="the case as a graph",
    )


def _cut(text: str) -> str:
    return text if len(text) <= LABEL_CHARACTERS else text[: LABEL_CHARACTERS - 1] + "…"


def histogram(counts: Mapping[float, int]) -> Element:
    bars, most = [], max(counts.values(), default=0) or 1
    for place, bucket in enumerate(ULP_BUCKETS):
        count = counts.get(bucket, 0)
        height = max(BAR_HEIGHT * count / most, 2 if count else 0.5)
        bar = {"x": place * (BAR_WIDTH + 2), "y": BAR_HEIGHT - height, "width": BAR_WIDTH, "height": height}
        bars.append(tag("rect", tag("title", f"{count} cases up to {bucket:g} ulps"), **bar))
    return tag(
        "svg",
        *bars,
        width=len(bars) * (BAR_WIDTH + 2),
        height=BAR_HEIGHT,
        class_="bars",
        role="img",
        aria_label="histogram of errors",
    )
