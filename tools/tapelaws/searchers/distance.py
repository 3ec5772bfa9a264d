"""What a hunt climbs: how far a backend is from the reference, as a share of the error bound.

A backend's distance from the true value would serve worse. Most of that is rounding that every backend
shares, whose own peaks lead a climb away from a fault that is still small.
"""

import numpy as np

from tapelaws.certify.tape_levels import owed
from tapelaws.checking.subject import REFERENCE, Subject
from tapelaws.laws.enclosures import enclosure
from tapelaws.model.cases import TapeCase


def distance(subject: Subject, case: TapeCase) -> float:
    """The largest over all elements, for a tape that the backend has passed."""
    result = subject.answer(case)
    balls, largest = enclosure(case, subject.model), 0.0
    for mine, other in zip(owed(case, result), owed(case, REFERENCE.run(case)), strict=True):
        ball = balls.values[mine.index] if mine.what == "value" else balls.grads[mine.index]
        with np.errstate(all="ignore"):
            shares = np.asarray(
                abs(mine.tensor.astype(np.float64) - other.tensor.astype(np.float64)) / ball.rad
            )
        largest = max(largest, float(shares.max(initial=0, where=ball.is_bounded & np.isfinite(shares))))
    return largest
