"""Hypothesis strategies. They build valid cases and never filter."""
