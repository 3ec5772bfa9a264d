"""Where every correct result must lie. docs/error-bounds.md derives the bounds, and lists what they
assume."""
