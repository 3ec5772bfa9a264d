"""Checks a kernel and its gradients against a plain statement of it. docs/kernels.md is the guide."""

from tapelaws.testing.entry import assert_correct
from tapelaws.testing.report import Report

__all__ = ["Report", "assert_correct"]
