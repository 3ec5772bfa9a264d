"""What does not fit an op is named, and records nothing."""

import numpy as np
import pytest

from tapelaws.engine import Tape
from tapelaws.model import (
    AxisOutOfBounds,
    DtypeMismatch,
    IndexOutOfRange,
    InvalidArgument,
    RankMismatch,
    ShapeMismatch,
)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: x.flip([]), InvalidArgument, "at least one axis"),
        (lambda x: x.clamp(), InvalidArgument, "a min or a max"),
        (lambda x: x.pad(2, 4, 0, "reflect"), InvalidArgument, "too short"),
        (lambda x: x.pad(2, 1, 0, "edg"), InvalidArgument, "did you mean 'edge'"),
        (lambda x: x.cumsum(4), AxisOutOfBounds, "axis 4"),
        (lambda x: x.cast("float16"), InvalidArgument, "float16"),
        (lambda x: x + np.ones(4, np.float32), DtypeMismatch, "float32"),
        (lambda x: x.gather(0, [1], (1, 1, 1, 1)), IndexOutOfRange, "index 1"),
        (lambda x: x.slice_scatter(x, 2, 0, 1), ShapeMismatch, "differ"),
        (lambda x: x.conv(np.ones((2, 3, 2, 2))), ShapeMismatch, "does not fit"),
        (lambda x: x.conv(np.ones((2, 2, 3, 3)), dilation=2), ShapeMismatch, "larger than the padded input"),
        (lambda x: x.conv(np.ones((2, 2, 2, 2)), stride=[1]), InvalidArgument, "each of the 2 spatial axes"),
        (
            lambda x: x.conv_transpose(np.ones((2, 1, 2, 2)), output_padding=1),
            InvalidArgument,
            "output_padding",
        ),
        (lambda x: x.max_pool(2, padding=2), InvalidArgument, "half a kernel"),
        (lambda x: x.avg_pool(5), ShapeMismatch, "larger than"),
        (lambda x: x.resize((2, 2), align_corners=True), InvalidArgument, "bilinear"),
        (lambda x: x.group_norm(np.ones(2), np.ones(2), groups=3), InvalidArgument, "3 groups"),
        (lambda x: x.batch_norm(np.ones(4), np.ones(4)), ShapeMismatch, r"must have shape \[2\]"),
        (lambda x: x.attention(*[np.ones((1, 3, 4, 4))] * 2), ShapeMismatch, "G divides H"),
        (lambda x: x.attention(np.ones((4, 4)), x), RankMismatch, "4 axes"),
        (lambda x: x.rope(np.ones((4, 4)), np.ones((4, 4))), ShapeMismatch, "E / 2"),
        (lambda x: x.huber_loss(x, delta=0), InvalidArgument, "delta"),
        (lambda x: x[0, 2], IndexOutOfRange, "index 2"),
        (lambda x: x[:, 1, [0], [1]], InvalidArgument, "at most one array"),
        (lambda x: x[0, [True, False]], InvalidArgument, "for a mask"),
        (lambda x: x[:, :1, ::0], InvalidArgument, "zero"),
        (lambda x: x[0, 0, 0, 0, 0], InvalidArgument, "4 axes"),
    ],
)
def test_what_does_not_fit(call, error, words):
    tape = Tape()
    x = tape.leaf(np.ones((1, 2, 4, 4)))
    with pytest.raises(error, match=words):
        call(x)
    assert len(tape) == 1
