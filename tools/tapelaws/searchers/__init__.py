"""The two searchers that ship: `hunt` and `tune`."""
