"""Another library can switch the process's floating-point mode, and NumPy then changes with it."""

import sys

from tapelaws.model.refusals import Unavailable


def require_ieee_arithmetic() -> None:
    """Refuse to compute an expected value unless subnormals are kept and rounding is to nearest."""
    smallest_normal, nudge = sys.float_info.min, 0.75 * sys.float_info.epsilon
    if smallest_normal / 2 * 2 != smallest_normal:
        raise Unavailable(
            "this process flushes subnormals to zero, so the reference would be wrong; a library has "
            "switched that on (torch.set_flush_denormal, or one built with -ffast-math)"
        )
    if 1 + nudge == 1 or -1 - nudge == -1:
        raise Unavailable("this process does not round to nearest, so the reference would be wrong")
