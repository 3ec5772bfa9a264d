"""How cases and results are stored."""
